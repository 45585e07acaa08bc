package io.deepep.internal;

import java.util.Locale;

/** The calls of the sequence. Headers hold the ordinal. */
enum Operation {
    ROUTE,
    DISPATCH,
    COMBINE,
    BARRIER,
    OPEN_LANE,
    ADMIT;

    static String nameOf(long code) {
        return code == OPEN_LANE.ordinal()
                ? "openLane"
                : values()[(int) code].name().toLowerCase(Locale.ROOT);
    }
}
