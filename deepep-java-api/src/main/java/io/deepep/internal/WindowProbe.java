package io.deepep.internal;

import io.deepep.internal.Locality.Reach;
import io.deepep.kernels.Backend;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.Nodes;
import io.deepep.kernels.Window;
import io.deepep.transport.Membership;
import io.deepep.transport.ProcessMembership;
import io.deepep.transport.ThreadMembership;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;

/** Tries to map each peer's window, and holds those that it could. */
final class WindowProbe implements AutoCloseable {
    private final Backend backend;
    private final Window own;
    private final int rank;
    private final List<Peer> peers;
    private final List<Integer> labels;
    private final byte[] findings;
    private final Map<Integer, Window> mapped = new HashMap<>();

    /** @param labels ranks with different ones are not tried; may be empty */
    WindowProbe(Backend backend, Window own, int rank, List<Peer> peers, List<Integer> labels) {
        this.backend = backend;
        this.own = own;
        this.rank = rank;
        this.peers = peers;
        this.labels = labels;
        findings = new byte[peers.size()];
        note(rank, Reach.MAPPED);
    }

    /** All ranks do this together. Returns this one's {@link Reach} of each. */
    byte[] run(Membership membership, Duration timeout) {
        if (membership instanceof ProcessMembership processes) {
            importAll(processes.shareDescriptor(own.descriptor(), this::isWanted, timeout));
        } else {
            attachAll(((ThreadMembership) membership).share(own, Window.class, timeout));
        }
        return findings;
    }

    private boolean isWanted(int peer) {
        return peer != rank && (labels.isEmpty() || labels.get(peer).equals(labels.get(rank)));
    }

    private void importAll(int[] descriptors) {
        try {
            for (int peer = 0; peer < descriptors.length; peer++) {
                int descriptor = descriptors[peer];
                long bytes = peers.get(peer).windowBytes();
                if (descriptor != Window.NO_DESCRIPTOR) {
                    attempt(peer, () -> backend.importWindow(descriptor, bytes));
                } else if (isWanted(peer)) {
                    boolean sameMachine =
                            peers.get(peer).machine().equals(peers.get(rank).machine());
                    note(peer, sameMachine ? Reach.OTHER_CONTAINER : Reach.OTHER_HOST);
                }
            }
        } finally {
            Window.closeDescriptors(descriptors);
        }
    }

    private void attachAll(List<Window> windows) {
        for (int peer = 0; peer < windows.size(); peer++) {
            Window window = windows.get(peer);
            boolean sameDevice = peers.get(peer).id().equals(peers.get(rank).id());
            if (!isWanted(peer)) {
                continue;
            }
            if (!window.retain()) {
                throw new BackendException("rank %d has left".formatted(peer));
            }
            mapped.put(peer, window);
            attempt(peer, () -> {
                if (!sameDevice) {
                    backend.attach(window);
                }
                return window;
            });
        }
    }

    private void attempt(int peer, Supplier<Window> mapping) {
        try {
            mapped.put(peer, mapping.get());
            note(peer, Reach.MAPPED);
        } catch (BackendException e) {
            if (e.isOutOfMemory()) {
                throw e;
            }
            System.getLogger("io.deepep")
                    .log(Level.DEBUG, "Rank {0} cannot map the window of rank {1}: {2}", rank, peer, e.getMessage());
            note(peer, Reach.SAME_HOST);
        }
    }

    private void note(int peer, Reach reach) {
        findings[peer] = (byte) reach.ordinal();
    }

    /** Lets go of far peers' windows, and gives the address of each rank's, with 0 for those. */
    long[] keepNear(Nodes nodes) {
        for (int peer : nodes.farFrom(rank)) {
            Window window = mapped.remove(peer);
            if (window != null) {
                window.release();
            }
        }
        long[] addresses = new long[peers.size()];
        mapped.forEach((peer, window) -> addresses[peer] = window.address());
        addresses[rank] = own.address();
        return addresses;
    }

    @Override
    public void close() {
        mapped.values().forEach(Window::release);
    }
}
