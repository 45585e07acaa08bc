package io.deepep.kernels;

import java.util.Optional;

/**
 * The words in host memory that a rank's kernels and its Java threads share.
 *
 * <pre>
 *   0    host writes      the abort word, then the deadline in nanoseconds
 *   64   host writes      a pulse, which changes while the courier of a GPU's rank runs
 *   128  kernels write    a heartbeat, which changes while they wait and when a call or a step ends
 *   256  kernels write    the failure that broke the group
 *   512  both write       the first refused call not yet thrown; kernels fill it when empty, and the host empties it
 *   768  host writes      an int for each rank: whether it has left
 *   4864 kernels write    the {@link CallCounters}
 * </pre>
 */
public final class Mailbox {
    private static final int ABORT = 0;
    private static final int TIMEOUT_NS = ABORT + Long.BYTES;
    private static final int PULSE = 64;
    private static final int HEARTBEAT = 128;
    private static final int BROKEN = 256;
    private static final int REFUSED = BROKEN + Failure.BYTES;
    private static final int GONE = REFUSED + Failure.BYTES;
    private static final int COUNTERS = GONE + WindowLayout.MAX_RANKS * Integer.BYTES;
    public static final int BYTES = COUNTERS + CallCounters.MAX_BYTES;

    private final long address;

    public Mailbox(long address) {
        this.address = address;
        Memory.ALL.asSlice(address, BYTES).fill((byte) 0);
    }

    public void abort() {
        Memory.putLongRelease(address + ABORT, 1);
    }

    public boolean isAborted() {
        return Memory.getLongAcquire(address + ABORT) != 0;
    }

    public void setTimeoutNs(long nanos) {
        Memory.putLongRelease(address + TIMEOUT_NS, nanos);
    }

    public long timeoutNs() {
        return Memory.getLongAcquire(address + TIMEOUT_NS);
    }

    public void pulse() {
        Memory.putLongRelease(address + PULSE, Memory.getLong(address + PULSE) + 1);
    }

    public long heartbeat() {
        return Memory.getLongAcquire(address + HEARTBEAT);
    }

    public void markGone(int rank) {
        Memory.putIntRelease(goneWord(rank), 1);
    }

    public boolean isGone(int rank) {
        return Memory.getIntAcquire(goneWord(rank)) != 0;
    }

    public void reportBroken(Failure failure) {
        failure.writeTo(address + BROKEN);
    }

    public Optional<Failure> broken() {
        return Failure.peek(address + BROKEN);
    }

    public void reportRefused(Failure failure) {
        Failure.offer(address + REFUSED, failure);
    }

    public boolean hasRefused() {
        return Fault.isSetAt(address + REFUSED);
    }

    public Optional<Failure> takeRefused() {
        return Failure.take(address + REFUSED);
    }

    public CallCounters counters(WindowLayout layout) {
        return new CallCounters(address + COUNTERS, layout);
    }

    private long goneWord(int rank) {
        return address + GONE + (long) rank * Integer.BYTES;
    }
}
