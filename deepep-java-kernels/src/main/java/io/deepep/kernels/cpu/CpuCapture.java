package io.deepep.kernels.cpu;

import io.deepep.kernels.BackendException;
import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * A graph's first replay on the CPU, during which its queues report a capture, so that calls refuse what they would on a
 * GPU. As in CUDA, a queue enters the capture by waiting for one of its markers, and the first queue must in turn wait for
 * all the work that others were given.
 */
final class CpuCapture {
    private static final AtomicLong IDS = new AtomicLong();

    private static final ThreadLocal<@Nullable CpuCapture> WIDENED = new ThreadLocal<>();

    private final long id = IDS.incrementAndGet();

    /** For each queue in the capture, the numbers of the work that its next work would follow. */
    private final Map<CpuQueue, BitSet> dependencies = new HashMap<>();

    private int work;
    private volatile boolean ended;

    /** The capture that all of this thread's queues are part of. */
    static @Nullable CpuCapture ofThread() {
        return WIDENED.get();
    }

    void widen() {
        WIDENED.set(this);
    }

    long id() {
        return id;
    }

    boolean hasEnded() {
        return ended;
    }

    synchronized BitSet dependenciesOf(CpuQueue queue) {
        return (BitSet) of(queue).clone();
    }

    synchronized void addDependencies(CpuQueue queue, BitSet earlier) {
        of(queue).or(earlier);
    }

    synchronized void addWork(CpuQueue queue) {
        of(queue).set(work++);
    }

    synchronized void requireJoined(CpuQueue first) {
        if (ofThread() == null && of(first).cardinality() < work) {
            throw new BackendException(
                    "a capture ended with work on another stream that its own has not waited for; join it with record and waitFor");
        }
    }

    void end() {
        ended = true;
        WIDENED.remove();
    }

    private BitSet of(CpuQueue queue) {
        return dependencies.computeIfAbsent(queue, _ -> new BitSet());
    }
}
