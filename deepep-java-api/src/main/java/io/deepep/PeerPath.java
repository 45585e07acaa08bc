package io.deepep;

import java.util.Optional;

/** How one rank reaches another, and what has crossed that path up to the moment of asking. */
public interface PeerPath {
    /** The peer's node. Nodes are numbered from 0 in the order of their lowest ranks, which is how combine adds them. */
    int node();

    /** Empty within a node, where kernels use the peer's memory directly. */
    Optional<Network.Transport> transport();

    /** Why this path was chosen, as a sentence for users. */
    String reason();

    /**
     * Whether this rank's transport is given normal mode's chunks in GPU memory, instead of in host memory. Only {@code UCX}
     * can be, and then the {@link #reason} says why or why not.
     */
    boolean usesGpuDirect();

    /** The TCP connections to the peer; 0 on any other path. */
    int connections();

    /** What the transport has sent to the peer, framing included; 0 within a node. */
    long bytesSent();

    long bytesReceived();
}
