package io.deepep;

/** What one rank allocates when it joins. The JVM's objects and the driver's copy of the kernels are not counted. */
public interface MemoryNeeds {
    /** All of the window: GPU memory on CUDA; on the CPU, shared memory that costs only what is touched. */
    long deviceBytes();

    /** The part of {@link #deviceBytes} that tensors and routes can use. */
    long allocatableBytes();

    /**
     * Native host memory beside the window; pinned on CUDA. For the nodes of {@link Network#withNodes} it includes the
     * staging between them, of the rank that has the most. Nodes that only joining finds need the same. Each of a
     * CPU rank's threads has a share too, and their default number is reckoned here for ranks that share one host.
     */
    long hostBytes();

    /** The received rows that the default window is sized for; see {@link MoeConfig.Builder#maxRowsReceived}. */
    int maxRowsReceived();
}
