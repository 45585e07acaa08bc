package io.deepep.examples.server;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;

/**
 * One rank's requests: those that wait, and the batch, which they enter and leave between any two steps. Any thread may
 * {@link #offer}; the rest is for the engine's.
 */
final class Scheduler {
    static final int MAX_WAITING = 256;

    private final BlockingQueue<Sequence> waiting = new ArrayBlockingQueue<>(MAX_WAITING);
    private final List<Sequence> batch = new ArrayList<>();
    private volatile boolean closed;

    /** False if too many are waiting. */
    boolean offer(Sequence sequence) {
        boolean taken = waiting.offer(sequence);
        if (closed) {
            sequence.answer().cancel(false);
        }
        return taken || closed;
    }

    /** Drops what is answered, and fills the batch. If that leaves it empty, waits up to {@code millis} for a request. */
    void refill(long millis) throws InterruptedException {
        batch.removeIf(sequence -> sequence.answer().isDone());
        Sequence first = batch.isEmpty() ? waiting.poll(millis, MILLISECONDS) : null;
        if (first != null) {
            batch.add(first);
        }
        waiting.drainTo(batch, Decoder.MAX_SEQUENCES - batch.size());
    }

    /** The oldest prompts that fit in one step. */
    List<Sequence> toPrefill() {
        List<Sequence> chosen = new ArrayList<>();
        int rows = 0;
        for (Sequence sequence : batch) {
            if (sequence.isNew()) {
                rows += sequence.rows();
                if (rows <= Prefill.MAX_ROWS) {
                    chosen.add(sequence);
                }
            }
        }
        return chosen;
    }

    List<Sequence> toDecode() {
        return batch.stream().filter(sequence -> !sequence.isNew()).toList();
    }

    /** Cancels every request, later ones too. */
    void close() {
        closed = true;
        waiting.drainTo(batch);
        batch.forEach(sequence -> sequence.answer().cancel(false));
    }
}
