package io.deepep;

/**
 * Work that {@link DeviceStream#capture} has recorded, and that can be run many times with little work on the host. On
 * a GPU this is a CUDA graph. Each replay reads whatever its tensors hold at that time.
 *
 * <p>A graph refuses to replay once a tensor, route or lane that it uses is closed. However, one graph may make a route
 * or a tensor that another graph closes, as a forward and a backward pass do. Both can then be replayed in turn until
 * the second graph is closed.
 */
public interface DeviceGraph extends AutoCloseable {
    /**
     * Enqueues the recorded work on the stream that it was captured on, without allocating. If the graph holds calls of
     * normal mode or of a lane, the replay runs in order with the other calls of that mode or lane.
     *
     * @throws IllegalStateException if the graph or something that it uses is closed, if one of its calls reads a tensor with a
     *     row for each local expert and the rank's number of experts has changed, or if its stream is being captured
     */
    void replay();

    /** Frees the graph. Closing it again does nothing. */
    @Override
    void close();
}
