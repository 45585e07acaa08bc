package io.deepep.kernels.cuda;

import io.deepep.kernels.Queue;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.OptionalInt;

/**
 * Supplies a context's streams, each of which has had its {@link StreamWarmUp}. Making a stream may wait for the whole
 * GPU, so they are reused and never destroyed. Any thread may use it.
 */
final class StreamPool {
    private final Context context;
    private final StreamWarmUp warmUp;
    private final List<Long> handles = new ArrayList<>();
    private final BitSet returned = new BitSet();

    StreamPool(Context context) {
        this.context = context;
        warmUp = new StreamWarmUp(context);
    }

    /** Returns a stream with no earlier borrower's work on it. Closing it gives it back to the pool. */
    Queue borrow() {
        int index = takeIdle().orElseGet(this::create);
        return CudaQueue.of(context, handle(index), () -> takeBack(index));
    }

    /**
     * Returns a stream of the application's, which closing leaves alone. A default stream is not warmed up, because a
     * kernel there can hold up other streams, and neither is one in a capture.
     */
    Queue wrap(long handle) {
        Queue stream = unpooled(handle);
        if (!CudaQueue.isDefaultStream(handle) && stream.captureId() == Queue.NOT_CAPTURING) {
            warmUp.enqueueOn(stream);
        }
        return stream;
    }

    private Queue unpooled(long handle) {
        return CudaQueue.of(context, handle, () -> {});
    }

    private synchronized OptionalInt takeIdle() {
        OptionalInt idle = returned.stream().filter(this::isIdle).findFirst();
        idle.ifPresent(returned::clear);
        return idle;
    }

    private boolean isIdle(int index) {
        Queue stream = unpooled(handle(index));
        return stream.captureId() == Queue.NOT_CAPTURING && stream.isIdle();
    }

    /** This may wait, so it happens outside the lock. */
    private int create() {
        long handle = context.create(Driver.STREAM_CREATE, 0, 0);
        warmUp.enqueueOn(unpooled(handle));
        synchronized (this) {
            handles.add(handle);
            return handles.size() - 1;
        }
    }

    private synchronized long handle(int index) {
        return handles.get(index);
    }

    private synchronized void takeBack(int index) {
        returned.set(index);
    }
}
