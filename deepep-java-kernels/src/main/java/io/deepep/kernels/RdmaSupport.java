package io.deepep.kernels;

/**
 * What a device says of GPUDirect RDMA, by which a network adapter reads and writes its memory.
 *
 * @param hasDmaBuf whether it can export memory as a dma-buf, which spares the kernel a peer-memory module
 */
public record RdmaSupport(boolean isSupported, boolean hasDmaBuf, Writes writes) {
    public static final RdmaSupport NONE = new RdmaSupport(false, false, Writes.UNORDERED);

    /** When a running kernel is sure to see an adapter's writes. */
    public enum Writes {
        /** As soon as they have completed. */
        ORDERED,
        /** After {@link DeviceContext#flushRdmaWrites}. */
        NEED_FLUSH,
        /** Never. */
        UNORDERED
    }
}
