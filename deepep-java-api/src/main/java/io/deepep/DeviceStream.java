package io.deepep;

/**
 * A CUDA stream, with the few operations that a program needs around dispatch and combine. On the CPU the same
 * operations run at once, so one program serves both.
 */
public interface DeviceStream extends AutoCloseable {
    /** The raw {@code CUstream}, for the caller's own kernels; 0 on the CPU. */
    long handle();

    /**
     * Copies between tensors of one type and shape, either both {@link Tensor#transposed} or neither. A copy within the
     * GPU only enqueues. A copy to or from the host first waits as {@link #await} does, and has finished when it returns.
     * Tensors that overlap in part are refused.
     *
     * @throws MoeException from a GPU to the host, if the group has broken or a call on this stream was refused, and nothing
     *     has reported that. A refusal then breaks the group, so call {@link ExpertGroup#synchronize} first.
     */
    void copy(Tensor from, Tensor to);

    /**
     * Turns logits into ids and weights, with the same bits on CPU and GPU. It involves no other rank and belongs to no
     * sequence, so only this stream orders it. It only enqueues, can be captured, and is safe from any thread.
     */
    void gate(Gating gating);

    /** The backward pass of {@link #gate}, to the logits, on the same terms. */
    void gateBackward(GatingBackward backward);

    /** Marks the work enqueued so far. */
    DeviceEvent record();

    /** As {@link #record}, with a timestamp for {@link DeviceEvent#since}, which costs the GPU a few microseconds. */
    DeviceEvent recordTimed();

    /** Makes later work on this stream wait for an event, without blocking the caller. */
    void waitFor(DeviceEvent event);

    /**
     * Blocks until the stream is idle, within the group's deadline. It does not report failed calls, as {@link
     * ExpertGroup#synchronize} does.
     */
    void await();

    /**
     * Records what {@code work} enqueues on this stream, without running it. It refuses calls that synchronise,
     * and calls on a stream that has not joined the capture by waiting for an event of it. On the CPU each replay runs {@code
     * work} itself, and the first refuses the same calls; there, tensors that no group allocated count as the host's.
     */
    DeviceGraph capture(Runnable work);

    /** Destroys a stream from {@link ExpertGroup#newStream}, once its work is done. Others are left alone. */
    @Override
    void close();
}
