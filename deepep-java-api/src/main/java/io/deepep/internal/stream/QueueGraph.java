package io.deepep.internal.stream;

import io.deepep.DeviceGraph;
import io.deepep.internal.call.Lease;
import io.deepep.internal.call.StreamUses;
import io.deepep.kernels.Queue;

/**
 * The implementation of {@link DeviceGraph}. A replay runs in order with the sequences whose calls the graph holds
 * (normal mode's, or a lane's), and delays no other sequence.
 */
final class QueueGraph implements DeviceGraph {
    private static final String USED = "a tensor, route, lane or set of experts that the graph uses";

    private final QueueStream stream;
    private final Queue.Recording recording;
    private final StreamOrder[] sequences;

    /** The leases that the captured calls use. There are none on the CPU, where each replay makes the calls again. */
    private final Lease[] used;

    private final Lease lease;
    private final Runnable replayRecording;
    private final long streamChanges;
    private final Runnable enqueue = this::enqueue;
    private long capture;
    private GraphLeases.OwnCapture collected = new GraphLeases.OwnCapture();

    /** On the CPU these are known only after the first replay. */
    private Runnable[] checks = {};

    QueueGraph(QueueStream stream, Runnable work) {
        this.stream = stream;
        requireNotCapturing("another capture");
        streamChanges = stream.graphs().streamChanges();
        recording = stream.queue().capture(() -> run(work));
        replayRecording = recording::replay;
        sequences = stream.services().orders().stream()
                .filter(order -> order.isIn(capture))
                .toArray(StreamOrder[]::new);
        used = collected.used().toArray(Lease[]::new);
        lease = stream.lifetime().lease(recording::close);
        collected.freed().forEach(memory -> memory.passTo(lease));
    }

    private void run(Runnable work) {
        capture = stream.queue().captureId();
        if (capture == Queue.NOT_CAPTURING) {
            work.run();
        } else {
            if (stream.graphs().streamChanges() != streamChanges) {
                stream.queue().widenCapture();
            }
            collected = stream.graphs().collectDuring(capture, work);
            checks = collected.checks().toArray(Runnable[]::new);
        }
    }

    private void requireNotCapturing(String what) {
        if (stream.graphs().captureOf(stream.queue()) != Queue.NOT_CAPTURING) {
            throw new IllegalStateException(what + " cannot be captured in a graph");
        }
    }

    @Override
    public void replay() {
        lease.requireOpen("the graph");
        stream.use(enqueue);
    }

    private void enqueue() {
        requireNotCapturing("a replay");
        for (Runnable check : checks) {
            check.run();
        }
        int retained = 0;
        lease.retain("the graph");
        try {
            for (; retained < used.length; retained++) {
                Lease owner = used[retained].owner();
                owner.requireOpen(USED);
                owner.retain(USED);
            }
            StreamUses.Work user = sequences.length == 0 ? stream.work() : sequences[0];
            for (Lease memory : used) {
                memory.streamUses().add(user, stream.queue());
            }
            enqueueWithin(0);
            if (sequences.length == 0) {
                stream.pending().add(stream.queue());
            }
        } finally {
            while (retained > 0) {
                used[--retained].owner().release();
            }
            lease.release();
        }
    }

    /**
     * Locks each sequence from {@code first} on, and launches the graph. The locks keep a sequence from being paused
     * between check and launch.
     */
    private void enqueueWithin(int first) {
        if (first == sequences.length) {
            stream.services().owner().replay(stream.queue(), replayRecording);
            return;
        }
        StreamOrder sequence = sequences[first];
        synchronized (sequence) {
            if (sequence.isPaused()) {
                throw new IllegalStateException("another thread is in setPlacement, so no lane may start a step");
            }
            sequence.follow(stream.queue());
            enqueueWithin(first + 1);
            sequence.extend(stream.queue());
        }
    }

    @Override
    public void close() {
        lease.close();
    }
}
