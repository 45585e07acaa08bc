package io.deepep;

import java.time.Duration;
import java.util.OptionalInt;

/**
 * What one rank has counted in normal mode and in all its lanes, graph replays included. Immutable. A lost rank's figures
 * are 0, and {@code toString} gives all of them in a table.
 */
public interface GroupStatistics {
    /** The time that these figures cover: since the group was formed, or between two snapshots. */
    Duration span();

    /**
     * The rows and scales that a rank's tokens brought here, each token once. {@link PeerPath} tells what crossed a
     * transport.
     */
    long dispatchBytes(int rank);

    /** The outputs that went back for that rank's tokens: a row for each token, or in normal mode by expert for each slot. */
    long combineBytes(int rank);

    /** The time for which this rank's waits were missing that one. A GPU's waits in normal mode count in steps of 20 µs. */
    Duration waitedFor(int rank);

    /** For each expert, the slots that it received on this rank. Adding all ranks' gives the whole load. */
    long[] expertLoad();

    /**
     * The rank waited for longest, if that took a twentieth of the span, and twice as long as the median of the other
     * peers. A slow rank does not see itself.
     */
    OptionalInt slowRank();

    /** What has been added since an earlier snapshot of the same group. */
    GroupStatistics since(GroupStatistics earlier);
}
