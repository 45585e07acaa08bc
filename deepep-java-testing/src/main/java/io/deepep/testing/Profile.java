package io.deepep.testing;

import java.util.Locale;

/** How much of the tests a run covers. The system property {@code deepep.test.profile} chooses it. */
public enum Profile {
    /** The default. It exercises every feature, mode and transport, and reports what it leaves out as skipped. */
    QUICK,
    /** It runs every test, on every back end that the machine has. */
    FULL;

    /** The reason that is reported for whatever the quick profile leaves out. */
    public static final String SKIP_REASON = "the quick profile leaves this out; -Ddeepep.test.profile=full runs it";

    private static final String PROPERTY = "deepep.test.profile";

    /**
     * Returns the profile of this run.
     *
     * @throws IllegalArgumentException if the property names no profile
     */
    public static Profile current() {
        String name = System.getProperty(PROPERTY, QUICK.toString());
        for (Profile profile : values()) {
            if (profile.toString().equals(name)) {
                return profile;
            }
        }
        throw new IllegalArgumentException("%s is '%s', but must be quick or full".formatted(PROPERTY, name));
    }

    public static boolean isFull() {
        return current() == FULL;
    }

    /** Returns whether this run includes the tests that are marked {@link Slow}. */
    public static boolean runsSlowTests() {
        return isFull() || Boolean.getBoolean("deepep.test.slow");
    }

    /** Chooses a size or a number of rounds by the profile of this run. */
    public static int size(int quick, int full) {
        return isFull() ? full : quick;
    }

    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
