package io.deepep.kernels.layout;

import io.deepep.foreign.Memory;

/**
 * The statistics of normal mode, as 64-bit counters. Each {@link Counter} has one for each rank. They lie in the {@link
 * HostStatus}, so reading them never involves a stream. A GPU
 * keeps the totals in its window and stores copies here.
 */
public record CallCounters(long address, WindowLayout layout) {
    static final int MAX_BYTES = (int) bytes(WindowLayout.MAX_RANKS);

    /** The kinds of counter. CUDA kernels know them by ordinal. */
    public enum Counter {
        /** The time spent waiting for a rank, up to the wait's last check for failures. */
        WAIT_NS,
        DISPATCH_BYTES,
        COMBINE_BYTES
    }

    /**
     * Tells a call how to count its bytes. For each source, it adds that source's int in the array at
     * {@code rowsBySource}, times the size of a row.
     */
    public record Meter(long rowsBySource, Counter counter, long rowBytes) {
        public static final Meter NONE = new Meter(0, Counter.DISPATCH_BYTES, 0);
    }

    static long bytes(int ranks) {
        return (long) Counter.values().length * ranks * Long.BYTES;
    }

    public long get(Counter counter, int index) {
        return Memory.getLongAcquire(wordOf(counter, index));
    }

    public void add(Counter counter, int index, long amount) {
        Memory.putLongRelease(wordOf(counter, index), get(counter, index) + amount);
    }

    private long wordOf(Counter counter, int index) {
        return address + ((long) counter.ordinal() * layout.ranks() + index) * Long.BYTES;
    }
}
