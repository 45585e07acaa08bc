package io.deepep.kernels.cuda;

import io.deepep.kernels.Queue;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.OptionalInt;

/** Reuses a context's streams, and never destroys one. Any thread may use it.
 *
 * <p>In a context that keeps creating streams, driver 580 sometimes does not run a new stream while a kernel waits for
 * it, probably because the two share a hardware queue. The oldest streams are the least likely to be affected, so they
 * are handed out first. */
final class StreamPool {
    private final Context context;
    private final List<Long> oldestFirst = new ArrayList<>();
    private final BitSet returned = new BitSet();

    StreamPool(Context context) {
        this.context = context;
    }

    /** Returns an idle stream. Closing it gives it back to the pool. */
    Queue borrow() {
        int index = takeIdle().orElseGet(this::create);
        return CudaQueue.of(context, handle(index), () -> takeBack(index));
    }

    private synchronized OptionalInt takeIdle() {
        OptionalInt idle = returned.stream().filter(this::isIdle).findFirst();
        idle.ifPresent(returned::clear);
        return idle;
    }

    private boolean isIdle(int index) {
        Queue stream = CudaQueue.of(context, handle(index), () -> {});
        return stream.captureId() == Queue.NOT_CAPTURING && stream.isIdle();
    }

    /** Making a stream may wait for the whole GPU, so it happens outside the lock. */
    private int create() {
        long handle = context.create(Driver.STREAM_CREATE, 0, 0);
        synchronized (this) {
            oldestFirst.add(handle);
            return oldestFirst.size() - 1;
        }
    }

    private synchronized long handle(int index) {
        return oldestFirst.get(index);
    }

    private synchronized void takeBack(int index) {
        returned.set(index);
    }
}
