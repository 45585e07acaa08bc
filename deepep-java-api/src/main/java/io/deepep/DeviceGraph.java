package io.deepep;

/** Captured work: a CUDA graph. It reads whatever its tensors hold at each replay, and refuses to replay once a tensor, route or lane that it uses is closed. One graph may make a route or tensor that another closes; both can then be replayed in turn until the second is closed. */
public interface DeviceGraph extends AutoCloseable {
    /**
     * Enqueues the work on the stream that it was captured on, in order with the other calls
     * of each sequence that it holds calls of: normal mode, or a lane. It allocates nothing.
     */
    void replay();

    @Override
    void close();
}
