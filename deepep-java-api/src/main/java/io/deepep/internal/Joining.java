package io.deepep.internal;

import io.deepep.Network;
import io.deepep.Placement;
import io.deepep.internal.FarLinks.Regions;
import io.deepep.kernels.Backend;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.ChunkSlots;
import io.deepep.kernels.DeviceContext;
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
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/** Forms a group. After each step that can fail on one rank, all learn how it went, so all fail or none does. */
final class Joining {
    private final Network network;
    private final int rank;
    private final int localRank;
    private final Membership membership;
    private final Duration timeout;
    private final JoinSteps steps;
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
        steps = new JoinSteps(membership, rank, timeout);
    }

    /** For a group of all ranks, which compare their settings and learn of each other's doors. */
    Node formFirst(String settings, Council council) {
        return formOrUndo(() -> {
            SharedSettings.requireEqual(membership.allGather(Words.encode(List.of(settings)), timeout));
            council.found(steps.gather("listen for its peers", () -> council.openDoor(membership.address())));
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
        steps.run("use its network interface", () -> network.interfaceName().ifPresent(Transports::checkInterface));
        Backend backend = steps.get("open its device", this::openBackend);
        Window own = steps.get(
                "allocate its window of %d bytes".formatted(plan.windowBytes()),
                () -> hold(backend.createWindow(plan.windowBytes(), membership instanceof ProcessMembership)));
        List<Peer> peers =
                steps.gather("describe itself", () -> Peer.encode(backend.description(), own.bytes()), Peer::decode);
        WindowProbe probe = new WindowProbe(backend, plan.layout(), own, rank, peers, network);
        cleanUps.push(probe::close);
        Locality locality = new Locality(probe.run(steps), network);
        locality.checkFallback();
        new PathWarnings(locality, plan.members(), rank, backend.isGpu())
                .texts()
                .forEach(Joining::warn);
        long[] windows = probe.keepNear(locality.nodes());
        Optional<FarLinks> far =
                locality.nodes().count() > 1 ? Optional.of(connect(backend, own, locality)) : Optional.empty();
        return steps.get("start its kernels", () -> start(backend, windows, peers, locality, far));
    }

    private static void warn(String text) {
        System.getLogger("io.deepep").log(Level.WARNING, text);
    }

    private FarLinks connect(Backend backend, Window own, Locality locality) {
        List<Optional<Provider>> providers = IntStream.range(0, locality.nodes().ranks())
                .mapToObj(peer -> locality.transport(rank, peer).map(chosen -> Provider.valueOf(chosen.name())))
                .toList();
        // The transport closes after the back end has unpinned its memory, and needs the context until then.
        Deque<Runnable> afterBackend = new ArrayDeque<>();
        cleanUps.addLast(() -> afterBackend.forEach(Runnable::run));
        TransportOwner owner = steps.get("share its device with the transport", () -> {
            DeviceContext context = backend.retainContext();
            afterBackend.push(context::close);
            return new TransportOwner(plan.members(), context, backend.rdma());
        });
        Transport transport = Transports.connect(membership, rank, providers, network.interfaceName(), owner, timeout);
        afterBackend.push(transport::close);
        Optional<Transport.Region> window = backend.isGpu() ? Optional.empty() : offer(own, transport);

        ChunkSlots slots = plan.chunkSlots(locality.nodes());
        long parcelBytes = new Parcels(plan.layout()).bytes();
        boolean mayBeDirect = backend.isGpu() && providers.contains(Optional.of(Provider.UCX));
        Regions regions = steps.get("allocate %d bytes of staging".formatted(parcelBytes + slots.bytes(rank)), () -> {
            Optional<GpuDirect> direct = mayBeDirect
                    ? Optional.of(GpuDirect.choose(network, backend.rdma(), transport.deviceAccess()))
                    : Optional.empty();
            return Regions.allocate(transport, backend, parcelBytes, slots.bytes(rank), direct);
        });
        regions.gpuDirect().ifPresent(this::warnIfDenied);
        List<byte[]> keys = membership.allGather(regions.keys(), timeout);
        FarLinks links = new FarLinks(transport, backend, plan, slots, rank, regions, window, keys);
        owner.wakeOnCompletion(links.courier());
        cleanUps.push(links.courier()::stop);
        links.courier().start();
        return links;
    }

    private void warnIfDenied(GpuDirect outcome) {
        if (network.gpuDirect().orElse(false) && !outcome.isUsed()) {
            warn("Rank %d was asked to use GPUDirect RDMA, but its %s."
                    .formatted(plan.members().rankAt(rank), outcome.reason()));
        }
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
}
