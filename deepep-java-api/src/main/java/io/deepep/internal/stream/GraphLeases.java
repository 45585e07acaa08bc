package io.deepep.internal.stream;

import io.deepep.internal.call.Lease;
import io.deepep.internal.call.Operands;
import io.deepep.kernels.Queue;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Keeps track of the tensors, routes and lanes that captured calls use. Any thread may call it.
 *
 * <p>A graph from {@link QueueStream#capture} keeps a list of them, and refuses to replay once one is closed. The user
 * may also capture a CUDA graph directly, and the library cannot refuse that graph's replays. What such a graph uses is
 * therefore freed only after the graph has been destroyed.
 */
public final class GraphLeases implements Operands.Captures {
    /**
     * A capture that {@link QueueStream#capture} began.
     *
     * @param freed memory that a capture allocated and this capture closed, such as a forward graph's route in the
     *     backward graph. Replays make and close it anew, so other graphs may use it for as long as this graph is open
     * @param checks what must pass before each replay
     */
    record OwnCapture(Thread thread, Set<Lease> used, Set<Lease> freed, Set<Runnable> checks) {
        OwnCapture() {
            this(Thread.currentThread(), new HashSet<>(), new HashSet<>(), new LinkedHashSet<>());
        }
    }

    private record CallersGraph(Queue.GraphLifetime lifetime, Set<Lease> retained) {}

    private final Map<Long, OwnCapture> ownCaptures = new HashMap<>();
    private final Map<Long, CallersGraph> callersGraphs = new HashMap<>();
    private final AtomicLong streamChanges = new AtomicLong();
    private volatile boolean anyOwnCapture;

    /** Returns a count that changes whenever the group or a lane is given a stream. */
    long streamChanges() {
        return streamChanges.get();
    }

    void noteStreamChange() {
        streamChanges.incrementAndGet();
    }

    /** Runs the work of a capture that a queue has begun, and returns the leases that it used. */
    OwnCapture collectDuring(long capture, Runnable work) {
        var own = new OwnCapture();
        synchronized (this) {
            ownCaptures.put(capture, own);
            anyOwnCapture = true;
        }
        try {
            work.run();
            own.checks.forEach(Runnable::run);
            return own;
        } finally {
            synchronized (this) {
                ownCaptures.remove(capture);
                anyOwnCapture = !ownCaptures.isEmpty();
            }
        }
    }

    /**
     * Also refuses a call that the capturing thread makes on a queue outside its capture. Such a call would run once,
     * and be missing from every replay.
     */
    @Override
    public long captureOf(Queue queue) {
        long capture = queue.captureId();
        if (capture == Queue.NOT_CAPTURING && anyOwnCapture && isCapturingThread()) {
            throw new IllegalStateException(
                    "a call on a stream that has not joined the capture cannot be captured in a graph;"
                            + " choose the captured stream with setStream, or make this one wait for an event of it");
        }
        return capture;
    }

    boolean hasOwnCapture() {
        return anyOwnCapture;
    }

    @Override
    public synchronized void addCheck(long capture, Runnable check) {
        OwnCapture own = ownCaptures.get(capture);
        if (own != null) {
            own.checks.add(check);
        }
    }

    private synchronized boolean isCapturingThread() {
        return ownCaptures.values().stream().anyMatch(own -> own.thread.equals(Thread.currentThread()));
    }

    /** Keeps a lease that a graph of the user's needs retained until that graph is destroyed. */
    @Override
    public synchronized void add(Queue queue, long capture, Lease lease) {
        OwnCapture own = ownCaptures.get(capture);
        if (own != null) {
            own.used.add(lease);
        } else if (callersGraphs
                .computeIfAbsent(capture, _ -> new CallersGraph(queue.watchCapture(), new HashSet<>()))
                .retained
                .add(lease)) {
            lease.retainAgain();
        }
    }

    /**
     * Stops tracking window memory that is being closed during a capture, because the {@link WindowHeap} then keeps it
     * for the graph.
     */
    void leaveToHeap(Queue queue, Lease closing, boolean allocatedInCapture) {
        if (remove(queue, closing, allocatedInCapture)) {
            closing.release();
        }
    }

    private synchronized boolean remove(Queue queue, Lease lease, boolean allocatedInCapture) {
        if (ownCaptures.isEmpty() && callersGraphs.isEmpty()) {
            return false;
        }
        long capture = queue.captureId();
        // Closing counts as one use. If there were another, the memory would be freed later, outside the capture.
        if (ownCaptures.containsKey(capture) && lease.uses() == 1) {
            ownCaptures.get(capture).used.remove(lease);
            if (allocatedInCapture) {
                ownCaptures.get(capture).freed.add(lease);
            }
        }
        return callersGraphs.containsKey(capture)
                && lease.uses() == 2
                && callersGraphs.get(capture).retained.remove(lease);
    }

    /**
     * Releases what destroyed graphs used. Freeing may enqueue work, so this does nothing while the queue is being
     * captured.
     */
    public void releaseEnded(Queue queue) {
        takeEnded(queue).forEach(Lease::release);
    }

    private synchronized List<Lease> takeEnded(Queue queue) {
        if (callersGraphs.isEmpty() || queue.captureId() != Queue.NOT_CAPTURING) {
            return List.of();
        }
        List<Lease> ended = new ArrayList<>();
        callersGraphs.values().removeIf(graph -> {
            boolean hasEnded = graph.lifetime.hasEnded();
            if (hasEnded) {
                ended.addAll(graph.retained);
            }
            return hasEnded;
        });
        return ended;
    }
}
