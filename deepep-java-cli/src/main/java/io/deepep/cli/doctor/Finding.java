package io.deepep.cli.doctor;

import io.deepep.cli.support.Text;

/** A problem that a machine has; {@code summary} says what was seen. */
record Finding(Problem problem, Severity severity, String summary) {
    /** From the worst down. */
    enum Severity {
        /** Something that this machine should be able to do fails. */
        ERROR,
        /** It works, but more slowly or not in every way. */
        WARNING,
        /** It matters only for some uses. */
        NOTE;

        @Override
        public String toString() {
            return Text.spelling(this);
        }
    }
}
