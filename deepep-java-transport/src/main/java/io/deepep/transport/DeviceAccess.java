package io.deepep.transport;

/** How a transport would reach GPU memory, as far as its providers, the network adapters and the kernel decide that. */
public enum DeviceAccess {
    /** It cannot: some peer's provider knows only host memory. */
    NONE,
    /** By copying through the host, since it uses no RDMA adapter. */
    NO_ADAPTER,
    /** By copying through the host, since the kernel cannot give the adapter GPU memory. */
    NO_KERNEL_SUPPORT,
    /** Directly, if the GPU exports the memory as a dma-buf. */
    DMA_BUF,
    /** Directly, through the kernel's peer-memory module. */
    PEER_MEMORY
}
