package io.deepep.internal;

import io.deepep.kernels.Relay;

/** Turns what kernels have published in host memory into puts and signals. The {@link Courier} calls it. */
interface Shipper {
    /** Parcels travel on this stream. Chunks follow on one for each slot. */
    int CONTROL_STREAM = 0;

    int LANE_STREAM = CONTROL_STREAM + 1 + Relay.DEPTH;

    /** What one look found, from the least to the most pressing. */
    enum Progress {
        IDLE,
        SHIPPED,
        /** So much was shipped that the transport has work for a while. */
        SHIPPED_BULK,
        /** Something was left for later, because a link had no room. */
        BLOCKED;

        Progress and(Progress other) {
            return compareTo(other) >= 0 ? this : other;
        }
    }

    /** Never blocks, and allocates nothing. */
    Progress ship();
}
