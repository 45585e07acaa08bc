package io.deepep.internal;

import io.deepep.MoeException;
import io.deepep.MoeException.Kind;
import io.deepep.MoeException.Remedy;
import io.deepep.Network;
import io.deepep.Placement;
import io.deepep.internal.FarLinks.Regions;
import io.deepep.kernels.Backend;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.ChunkSlots;
import io.deepep.kernels.Kernels;
import io.deepep.kernels.Parcels;
import io.deepep.kernels.Queue;
import io.deepep.kernels.Window;
import io.deepep.transport.Council;
import io.deepep.transport.Membership;
import io.deepep.transport.Neighbours;
import io.deepep.transport.ProcessMembership;
import io.deepep.transport.Provider;
import io.deepep.transport.Transport;
import io.deepep.transport.TransportException;
import io.deepep.transport.Transports;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/** Forms a group. After each step that can fail on one rank, all learn how it went, so all fail or none does. */
final class Joining {
    private static final String FINE = "fine";

    private final Network network;
    private final int rank;
    private final int localRank;
    private final Membership membership;
    private final Duration timeout;
    private final Deque<Runnable> cleanUps = new ArrayDeque<>();
    private Plan plan;

    /**
     * Takes over the membership, in which each rank goes by its index among the plan's members.
     *
     * @param timeout how long each step waits for the other ranks
     */
    Joining(Plan plan, Network network, MeetingPoint point, Membership membership, Duration timeout) {
        this.plan = plan;
        this.network = network;
        this.membership = membership;
        rank = plan.members().indexOf(point.rank());
        localRank = point.localRank().orElse(point.rank());
        this.timeout = timeout;
    }

    /** For a group of all ranks, which compare their settings and learn of each other's doors. */
    Node formFirst(String settings, Council council) {
        return formOrUndo(() -> {
            SharedSettings.requireEqual(membership.allGather(Words.encode(List.of(settings)), timeout));
            byte[] door = together("listen for its peers", () -> council.openDoor(membership.address()));
            council.found(membership.allGather(door, timeout));
        });
    }

    /** For a later group. All take one member's placement, since a newcomer has none and a failure may split a change. */
    Node formLater(int eldest) {
        return formOrUndo(() -> {
            byte[] mine = rank == eldest ? Placements.encode(plan.placement()) : new byte[0];
            Placement agreed = Placements.decode(
                    plan.config().experts(), membership.allGather(mine, timeout).get(eldest));
            plan = plan.with(plan.members(), agreed);
        });
    }

    private Node formOrUndo(Runnable introductions) {
        try {
            introductions.run();
            return form();
        } catch (RuntimeException | Error e) {
            if (e instanceof TransportException cause && cause.reason() != TransportException.Reason.SETUP) {
                membership.giveUp(cause);
            }
            membership.close();
            cleanUps.forEach(Runnable::run);
            throw e;
        }
    }

    private Node form() {
        plan = plan.withRanksOnHost(Neighbours.count(membership, timeout));
        together("use its network interface", this::checkInterface);
        Backend backend = together("open its device", this::openBackend);
        Window own = together(
                "allocate its window of %d bytes".formatted(plan.windowBytes()),
                () -> hold(backend.createWindow(plan.windowBytes(), membership instanceof ProcessMembership)));
        List<Peer> peers = membership.allGather(Peer.encode(backend.description(), own.bytes()), timeout).stream()
                .map(Peer::decode)
                .toList();
        WindowProbe probe = new WindowProbe(backend, own, rank, peers, network.nodes());
        cleanUps.push(probe::close);
        byte[] findings = together("map its peers' windows", () -> probe.run(membership, timeout));
        Locality locality = new Locality(membership.allGather(findings, timeout), network);
        locality.checkFallback();
        long[] windows = probe.keepNear(locality.nodes());
        Optional<FarLinks> far =
                locality.nodes().count() > 1 ? Optional.of(connect(backend, own, locality)) : Optional.empty();
        return together("start its kernels", () -> start(backend, windows, peers, locality, far));
    }

    private boolean checkInterface() {
        network.interfaceName().ifPresent(Transports::checkInterface);
        return true;
    }

    private FarLinks connect(Backend backend, Window own, Locality locality) {
        List<Optional<Provider>> providers = IntStream.range(0, locality.nodes().ranks())
                .mapToObj(peer -> locality.transport(rank, peer).map(chosen -> Provider.valueOf(chosen.name())))
                .toList();
        var owner = new TransportOwner(plan.members());
        Transport transport = Transports.connect(membership, rank, providers, network.interfaceName(), owner, timeout);
        cleanUps.addLast(transport::close); // After the back end has unpinned its memory.
        Optional<Transport.Region> window = backend.isGpu() ? Optional.empty() : offer(own, transport);

        ChunkSlots slots = plan.chunkSlots(locality.nodes());
        long parcelBytes = new Parcels(plan.layout()).bytes();
        boolean mayBeDirect = backend.isGpu() && providers.contains(Optional.of(Provider.UCX));
        Regions regions = together(
                "allocate %d bytes of staging".formatted(parcelBytes + slots.bytes(rank)),
                () -> Regions.allocate(transport, backend, parcelBytes, slots.bytes(rank), mayBeDirect, cleanUps));
        List<byte[]> keys = membership.allGather(regions.keys(), timeout);
        FarLinks links = new FarLinks(transport, backend, plan, slots, rank, regions, window, keys);
        owner.wakeOnCompletion(links.courier());
        cleanUps.push(links.courier()::stop);
        links.courier().start();
        return links;
    }

    /** The transport may read the window until it has closed. */
    private Optional<Transport.Region> offer(Window own, Transport transport) {
        own.retain();
        cleanUps.addLast(own::release);
        return transport.registerSource(own.address(), own.bytes());
    }

    private Backend openBackend() {
        Backend backend = Backends.open(plan, localRank);
        cleanUps.push(backend::close);
        return backend;
    }

    private Window hold(Window window) {
        cleanUps.push(window::release);
        return window;
    }

    private Node start(Backend backend, long[] windows, List<Peer> peers, Locality locality, Optional<FarLinks> far) {
        requireHardwareQueues(backend, peers);
        Queue queue = backend.newQueue();
        cleanUps.push(queue::close);
        Kernels kernels = backend.kernels(plan.layout(), rank, windows, far.map(FarLinks::staging));
        Node node = new Node(
                plan,
                rank,
                membership,
                backend,
                queue,
                kernels,
                Arrays.stream(windows).boxed().toList(),
                List.copyOf(peers),
                locality,
                far,
                cleanUps);
        node.initialiseControlArea();
        backend.mailbox().setTimeoutNs(plan.config().timeout().toNanos());
        membership.onDeparture(backend.mailbox()::markGone);
        return node;
    }

    private void requireHardwareQueues(Backend backend, List<Peer> peers) {
        Peer me = peers.get(rank);
        long sharing = peers.stream()
                .filter(peer -> peer.id().equals(me.id()) && peer.process() == me.process())
                .count();
        if (sharing > backend.maxRanksInProcess()) {
            throw new BackendException(
                    "%d ranks of one process share a GPU that has %d hardware queues, so they would wait for each other;"
                                    .formatted(sharing, backend.maxRanksInProcess())
                            + " set CUDA_DEVICE_MAX_CONNECTIONS=32 before starting Java, and use processes for more");
        }
    }

    /** Runs a step on every rank. If it fails on any, all throw the lowest such rank's error. */
    private <T> T together(String action, Supplier<T> step) {
        T result;
        try {
            result = step.get();
        } catch (BackendException e) {
            Kind kind = e.isOutOfMemory() ? Kind.OUT_OF_MEMORY : Kind.DEVICE;
            requireAllFine(List.of(kind.name(), cannot(action, e)));
            throw Failures.of(e);
        } catch (TransportException e) {
            if (e.reason() == TransportException.Reason.SETUP) {
                requireAllFine(List.of(Kind.RENDEZVOUS.name(), cannot(action, e)));
            }
            throw e;
        }
        requireAllFine(List.of(FINE));
        return result;
    }

    private String cannot(String action, RuntimeException why) {
        return "rank %d cannot %s: %s".formatted(rank, action, why.getMessage());
    }

    private void requireAllFine(List<String> mine) {
        List<byte[]> outcomes = membership.allGather(Words.encode(mine), timeout);
        for (int peer = 0; peer < outcomes.size(); peer++) {
            List<String> outcome = Words.decode(outcomes.get(peer));
            if (!outcome.getFirst().equals(FINE)) {
                throw new MoeException(
                        Kind.valueOf(outcome.getFirst()), Remedy.CLOSE, List.of(peer), outcome.get(1), null);
            }
        }
    }
}
