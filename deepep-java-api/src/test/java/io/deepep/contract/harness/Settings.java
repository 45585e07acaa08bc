package io.deepep.contract.harness;

import java.time.Duration;
import java.util.Optional;

/** The system properties that shape a run. */
public final class Settings {
    /** Back ends by name, separated by commas; {@code *} matches anything. */
    public static final Optional<String> BACKENDS = Optional.ofNullable(System.getProperty("deepep.test.backends"));

    /** Few rounds, small sizes and long deadlines, for runs under compute-sanitizer. */
    public static final boolean QUICK = Boolean.getBoolean("deepep.test.quick");

    /** Stress tests run all their rounds on every back end. */
    public static final boolean FULL = Boolean.getBoolean("deepep.test.full");

    /** With few cores, the costliest cases are cut down unless the run is a full one. */
    public static final boolean SPARING = !FULL && Runtime.getRuntime().availableProcessors() <= 4;

    /** Decides all random shapes, routings and data. */
    public static final long SEED = Long.getLong("deepep.test.seed", 1);

    /** The cycles of join, round trip and close in which nothing may leak. */
    public static final int CYCLES = Integer.getInteger("deepep.test.cycles", 10);

    /** How long the soak lasts on each back end. */
    public static final Duration SOAK = Duration.ofSeconds(Long.getLong("deepep.test.soakSeconds", 2));

    /** The soak's rest after each round, for a machine that has other work. */
    public static final Duration SOAK_PAUSE = Duration.ofMillis(Long.getLong("deepep.test.soakPauseMillis", 0));

    private Settings() {}

    /** A size, or its stand-in for quick runs. */
    public static int size(int usual, int quick) {
        return QUICK ? quick : usual;
    }
}
