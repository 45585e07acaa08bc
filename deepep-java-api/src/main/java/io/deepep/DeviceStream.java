package io.deepep;

import java.util.OptionalLong;

/**
 * A queue of work that a device runs in order, with the few operations that a program needs around dispatch
 * and combine. On a GPU it is a CUDA stream, and work on different streams may overlap. On the CPU the same operations
 * run at once on the calling thread, so one program serves both.
 *
 * <p>Streams come from {@link ExpertGroup#stream}, {@link ExpertGroup#newStream} and {@link ExpertGroup#wrapStream},
 * or without a group from {@link Device#openStream} and {@link Device#wrapStream}.
 * Once a stream or its group is closed, its operations throw {@link IllegalStateException}.
 */
public interface DeviceStream extends AutoCloseable {
    /** Returns the raw {@code CUstream} handle, on which the caller can launch its own kernels. On the CPU it is 0. */
    long handle();

    /**
     * Allocates a dense tensor on the stream's device, with unspecified contents. On a group's stream this is
     * {@link ExpertGroup#allocateOutsideWindow}, whose rules apply to any stream. Without a group, closing the stream also
     * closes the tensor.
     *
     * @throws MoeException if the device has no room. Without a group, the caller may continue
     */
    Tensor allocate(DataType type, int rows, int columns);

    /**
     * Copies one tensor into another. A copy within the GPU only enqueues. A copy to or from the host first waits as
     * {@link #await} does, and has finished when it returns. Any thread may call this.
     *
     * @throws IllegalArgumentException if the tensors differ in type or shape, if only one is
     *     {@link Tensor#transposed}, or if they overlap in part
     * @throws MoeException in a copy from a GPU to the host, if the group has broken or a call on this stream had bad
     *     input, and nothing has reported that yet. Bad input that is found here breaks the group, so call
     *     {@link ExpertGroup#synchronize} first
     */
    void copy(Tensor from, Tensor to);

    /**
     * Converts each element of one tensor to the type of another, rounding to nearest even. Both have the same shape, which
     * may be any, are BF16, F16 or F32, and lie on the stream's device. A number too large for the new type becomes an
     * infinity. The bits are the same on a CPU and a GPU, except that a NaN may become any NaN.
     *
     * <p>The call involves no other rank and is not part of the group's sequence of calls, so only this stream orders it. It
     * only enqueues, it can be captured, and any thread may make it.
     *
     * @throws IllegalArgumentException if the tensors are not as described, if one is {@link Tensor#transposed}, or if they
     *     overlap
     */
    void cast(Tensor from, Tensor to);

    /**
     * Quantises a tensor to FP8 with the same bits as {@link Dispatch#quantized}, under the rules of {@link #cast}.
     *
     * @param from BF16, F16 or F32 of any shape
     * @param to F8_E4M3 of the same shape
     * @param scales receives a row of scales for each row. It has the quantisation's {@link Quantization#scaleType} and
     *     {@link Quantization#scaleColumns}, and may be {@link Tensor#transposed}
     * @throws IllegalArgumentException if the quantisation is {@link Quantization#NONE}, or as {@link #cast} does
     */
    void quantize(Quantization quantization, Tensor from, Tensor to, Tensor scales);

    /**
     * Multiplies each FP8 element by its scale in F32, and converts the product to the type of {@code to}, under the
     * rules of {@link #cast}.
     *
     * @param from F8_E4M3 of any shape
     * @param scales as {@link #quantize} writes them: F32, or I32 for {@link Quantization#FP8_UE8M0}. In the latter, a byte
     *     {@code b} stands for 2<sup>b - 127</sup>, and 255 for a NaN
     * @param to BF16, F16 or F32 of the same shape as {@code from}
     * @throws IllegalArgumentException as {@link #cast} does
     */
    void dequantize(Tensor from, Tensor scales, Tensor to);

    /**
     * Chooses each token's experts and weights by a {@link Gate}, with the same bits on a CPU and a GPU. The call
     * involves no other rank and is not part of the group's sequence of calls, so only this stream orders it. It only
     * enqueues, it can be captured, and any thread may make it.
     *
     * @throws IllegalArgumentException if a tensor is not as {@link Gating} describes it
     */
    void gate(Gating gating);

    /**
     * Computes the gradients of the logits for training, which is the backward pass of {@link #gate}. It runs under the
     * same rules.
     *
     * @throws IllegalArgumentException if a tensor is not as {@link GatingBackward} describes it
     */
    void gateBackward(GatingBackward backward);

    /** Returns an event that is reached when the work enqueued so far has finished. The caller closes it. */
    DeviceEvent record();

    /**
     * Works like {@link #record}, and also takes a timestamp for {@link DeviceEvent#since}, which costs the GPU a few
     * microseconds.
     */
    DeviceEvent recordTimed();

    /**
     * Makes later work on this stream wait until an event is reached. The calling thread does not wait.
     *
     * @throws IllegalStateException if the event is closed, or if this stream is being captured and the event was
     *     recorded outside that capture
     */
    void waitFor(DeviceEvent event);

    /**
     * Blocks until all work on the stream has finished. Unlike {@link ExpertGroup#synchronize}, it does not report
     * calls that failed.
     *
     * @throws MoeException if the group's timeout passes without progress, or the thread is interrupted; both break the
     *     group. Without a group there is no timeout, and the stream stays usable after an interrupt
     * @throws IllegalStateException if the stream is being captured
     */
    void await();

    /**
     * Calls {@code work}, and records what it enqueues on this stream as a graph instead of running it. Inside
     * {@code work}, a call that synchronises throws {@link IllegalStateException}. So does a call on another stream,
     * unless that stream has joined the capture by waiting for an event recorded in it.
     *
     * <p>On the CPU nothing can be recorded, so each replay calls {@code work} itself, and the first replay refuses the
     * same calls. For that purpose, tensors that the library did not allocate count as the host's, and the others as the GPU's.
     */
    DeviceGraph capture(Runnable work);

    /** Returns a number that identifies the capture that this stream is part of, or nothing if its work runs as usual. */
    OptionalLong captureId();

    /**
     * Adds a check to the graph that {@link #capture} is recording, for work that is right only while something on the host stays as it
     * is. The check runs when the capture ends and before each replay, and refuses them by throwing. Outside such a capture, this method
     * does nothing.
     */
    void checkBeforeReplay(Runnable check);

    /**
     * Closes the stream. One from {@link ExpertGroup#newStream} is destroyed once its work is done. A CUDA stream that
     * was only wrapped is left alone, and so is the group's own stream. A stream without a group waits up to 10
     * seconds for the library's work on it, and then frees its tensors, events and graphs.
     */
    @Override
    void close();
}
