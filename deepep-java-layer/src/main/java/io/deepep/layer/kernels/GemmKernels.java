package io.deepep.layer.kernels;

import io.deepep.kernels.Queue;

/**
 * The grouped GEMMs of one device. Each method enqueues the operation of the same name in {@code GroupedGemms}, which has
 * checked the call. None allocates, synchronises or keeps a reference to the call, and any number of threads may call them
 * at once. A device that lacks a form throws {@link IllegalArgumentException} before it enqueues anything.
 */
public interface GemmKernels extends AutoCloseable {
    /** Reads rows, rowScales and weights. Writes outputs, outputScales and preActivations. */
    void multiply(Queue queue, GemmCall call);

    /** Reads rows. Writes the outputs of those that have a NaN. */
    void propagateNans(Queue queue, GemmCall call);

    /** Reads outputGradients and weights. Writes inputGradients, or adds to them. */
    void rowGradients(Queue queue, GemmCall call);

    /** Reads outputGradients and rows. Writes the weights and their biases, or adds to them, even if no row exists. */
    void weightGradients(Queue queue, GemmCall call);

    /** Reads preActivations and outputGradients. Writes inputGradients, which may be the preActivations. */
    void activationBackward(Queue queue, GemmCall call);

    /** Reads outputGradients, rows and rowWeights. Writes rowWeightGradients, and inputGradients, which may be the outputGradients. */
    void weightingBackward(Queue queue, GemmCall call);

    /** Frees the kernels. None is running. */
    @Override
    void close();
}
