package io.deepep.kernels.cpu;

import io.deepep.kernels.Memory;
import io.deepep.kernels.WindowLayout;
import java.lang.invoke.VarHandle;
import java.util.Arrays;
import java.util.function.LongSupplier;

/**
 * Keeps a node's ranks from handing out more of their windows than the host can back. A window's pages cost nothing until
 * they are touched, so each rank publishes how far it has handed its window out, and a rank that wants more counts what all
 * of them may still touch.
 */
public final class WindowBacking {
    private final long own;
    private final long[] windows;
    private final LongSupplier available;

    /** @param windows those of the node, this rank's included */
    public WindowBacking(long own, long[] windows, LongSupplier available) {
        this.own = own;
        this.windows = windows.clone();
        this.available = available;
    }

    /** Lets the window be used up to an address. Returns the bytes that the host lacks for that, or 0. One thread at a time. */
    public long extendTo(long end) {
        long before = usedBytes(own);
        long wanted = Memory.alignUp(end - own, WindowLayout.GRANULARITY);
        if (wanted <= before) {
            return 0;
        }
        // Of ranks that extend at once, at least one sees the other's claim.
        Memory.putLongRelease(own + WindowLayout.STATE_USED_BYTES, wanted);
        VarHandle.fullFence();
        long lacking = lackingBytes();
        if (lacking > 0) {
            Memory.putLongRelease(own + WindowLayout.STATE_USED_BYTES, before);
        }
        return lacking;
    }

    /** Counting the touched pages takes long, and is seldom needed. */
    private long lackingBytes() {
        long left = available.getAsLong();
        if (Arrays.stream(windows).map(WindowBacking::usedBytes).sum() <= left) {
            return 0;
        }
        long untouched = Arrays.stream(windows)
                .map(window -> HostMemory.untouchedBytes(window, usedBytes(window)))
                .sum();
        return Math.max(0, untouched - left);
    }

    private static long usedBytes(long window) {
        return Memory.getLongAcquire(window + WindowLayout.STATE_USED_BYTES);
    }
}
