package io.deepep.kernels;

/**
 * The part of a window that one peer writes. A message is published by a release store of its epoch, which only grows.
 *
 * <pre>
 *   0    the open message:    0 epoch    8 fault    40 header
 *   272  the close message:   0 epoch    8 fault
 *   544  the failure on which the peer gave up, if it has
 *   800  the latest roll call that the peer has made or answered
 * </pre>
 */
public final class Inbox {
    public static final int MESSAGE_FAULT = Long.BYTES;
    public static final int MESSAGE_HEADER = MESSAGE_FAULT + Fault.BYTES;
    public static final int MESSAGE_BYTES = MESSAGE_HEADER + Header.WORDS * Long.BYTES;
    public static final int FAILURE = 2 * MESSAGE_BYTES;
    public static final int ROLL_CALL = FAILURE + Failure.BYTES;
    public static final int BYTES = ROLL_CALL + Long.BYTES;

    private Inbox() {}

    public static int message(Phase phase) {
        return phase == Phase.OPEN ? 0 : MESSAGE_BYTES;
    }
}
