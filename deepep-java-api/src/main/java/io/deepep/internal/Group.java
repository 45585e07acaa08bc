package io.deepep.internal;

import io.deepep.Combine;
import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.DeviceInfo;
import io.deepep.DeviceStream;
import io.deepep.Dispatch;
import io.deepep.ExpertGroup;
import io.deepep.GroupStatistics;
import io.deepep.Lane;
import io.deepep.LaneConfig;
import io.deepep.MoeConfig;
import io.deepep.PeerPath;
import io.deepep.Placement;
import io.deepep.Route;
import io.deepep.Routing;
import io.deepep.Tensor;
import io.deepep.kernels.Backend;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.Queue;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Reference;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Function;

/** The public face of a rank: it guards each call, and hands it to the part whose job it is. */
final class Group implements ExpertGroup {
    private final Node node;
    private final Lifetime lifetime = new Lifetime();
    private final AtomicBoolean inCall = new AtomicBoolean();
    private final Health health;
    private final StreamOrder order;
    private final Streams streams;
    private final WindowHeap heap;
    private final NormalMode normalMode;
    private final Collectives collectives;
    private final Lanes lanes;
    private final Bookkeeper books;
    private final Members members;
    private final Lineage lineage;
    private final Succession succession;

    // Made once, since a decoding loop that calls these must not allocate.
    private final Runnable awaitAndCheckAll = this::awaitAndCheckAll;
    private final Runnable checkAll = this::checkAll;

    private volatile Placement placement;

    Group(Node node, Lineage lineage) {
        this.node = node;
        this.lineage = lineage;
        succession = new Succession(lineage);
        members = node.plan().members();
        placement = node.plan().placement();
        health = new Health(node, lifetime);
        streams = new Streams(node, lifetime, health);
        order = streams.newOrder();
        long control = node.layout().controlBytes();
        heap = new WindowHeap(node.window() + control, node.plan().windowBytes() - control);
        normalMode = new NormalMode(node, heap, order);
        collectives = new Collectives(node, heap, normalMode, order, health);
        books = new Bookkeeper(node);
        lanes = new Lanes(node, heap, normalMode, order, streams, health, books);
        node.cleanUps().push(books::close);
        node.cleanUps().push(Journal.watch(node.publicRank(), members, books));
    }

    @Override
    public int rank() {
        return node.publicRank();
    }

    @Override
    public int ranks() {
        return members.all();
    }

    @Override
    public List<Integer> members() {
        return members.ranks();
    }

    @Override
    public MoeConfig config() {
        return node.plan().config();
    }

    @Override
    public Device device() {
        return node.plan().device();
    }

    @Override
    public DeviceInfo deviceOf(int rank) {
        return node.devices().get(members.indexOf(rank));
    }

    @Override
    public PeerPath pathTo(int rank) {
        return node.pathTo(members.indexOf(rank));
    }

    @Override
    public Placement placement() {
        return placement;
    }

    @Override
    public void setPlacement(Placement next) {
        Checks.inRange("the placement's number of ranks", next.ranks(), ranks(), ranks());
        Checks.inRange("the placement's number of experts", next.experts(), config().experts(), config().experts());
        Checks.inRange(
                "the most experts on a rank",
                Placements.mostLocalExperts(next),
                1,
                node.layout().maxLocalExperts());
        call(next, queue -> {
            lanes.follow(queue);
            awaitAndCheck();
            node.writePlacement(next);
            placement = next;
            books.setPlacement(next);
            lanes.setLocalExperts(localExperts());
        });
    }

    @Override
    public List<Integer> lostExperts() {
        return members.lostExperts(placement);
    }

    @Override
    public void findLostSlots(Tensor topkIds, Tensor masks) {
        call(new Tensor[] {topkIds, masks}, queue -> normalMode.findLostSlots(queue, topkIds, masks));
    }

    int localExperts() {
        return placement.expertsOn(rank()).length;
    }

    @Override
    public Tensor allocate(DataType type, int rows, int columns) {
        long bytes = TensorView.denseBytes(type, rows, columns);
        return lifetime.get(() -> {
            Queue queue = queue();
            WindowHeap.Block block = heap.allocate(bytes, queue)
                    .orElseThrow(() -> Failures.windowFull(rank(), bytes, heap.freeBytes(), heap.largestFreeBlock()));
            order.follow(queue);
            return view(block.address(), type, rows, columns, lifetime.leaseUntracked(() -> free(block)), true);
        });
    }

    private void free(WindowHeap.Block block) {
        Queue queue = queue();
        order.extend(queue);
        heap.free(block, queue);
    }

    Tensor view(long address, DataType type, int rows, int columns, Lifetime.Lease lease, boolean owns) {
        MemorySegment memory = node.backend().view(address, TensorView.denseBytes(type, rows, columns));
        return TensorView.leased(memory, node.backend().isGpu(), type, rows, columns, lease, owns);
    }

    @Override
    public Tensor allocateOutsideWindow(DataType type, int rows, int columns) {
        long bytes = TensorView.denseBytes(type, rows, columns);
        return lifetime.get(() -> {
            Backend.Allocation allocation = node.backend().allocate(bytes);
            Lifetime.Lease lease = lifetime.lease(allocation::close);
            return TensorView.leased(allocation.memory(), node.backend().isGpu(), type, rows, columns, lease, true);
        });
    }

    @Override
    public long freeBytes() {
        return lifetime.get(heap::freeBytes);
    }

    @Override
    public Route route(Routing routing) {
        return inTurn(routing, queue -> {
            boolean synchronises =
                    routing.capacity().isEmpty() || !node.backend().isGpu();
            if (synchronises) {
                Health.requireNotCapturing(queue);
            }
            NormalMode.NewRoute made = normalMode.route(queue, routing);
            Lifetime.Lease lease = lifetime.leaseUntracked(() -> made.block().ifPresent(this::free));
            GroupRoute route =
                    new GroupRoute(this, routing, made.memory(), lease, queue.captureId() != Queue.NOT_CAPTURING);
            if (synchronises) {
                route.settleOrClose();
            }
            return route;
        });
    }

    @Override
    public void dispatch(Route route, Dispatch dispatch) {
        call(dispatch, queue -> normalMode.dispatch(queue, GroupRoute.of(route, this), (DispatchRequest) dispatch));
    }

    @Override
    public void combine(Route route, Combine combine) {
        call(combine, queue -> normalMode.combine(queue, GroupRoute.of(route, this), (CombineRequest) combine));
    }

    @Override
    public void barrier() {
        call(this, queue -> normalMode.barrier(queue, Operation.BARRIER));
    }

    @Override
    public void broadcast(Tensor tensor, int root) {
        call(tensor, queue -> collectives.run(queue, Collective.broadcast(node, tensor, root)));
    }

    @Override
    public void allGather(Tensor own, Tensor all) {
        call(new Tensor[] {own, all}, queue -> collectives.run(queue, Collective.allGather(node, own, all)));
    }

    @Override
    public void sum(Tensor own, Tensor total) {
        call(new Tensor[] {own, total}, queue -> collectives.run(queue, Collective.sum(node, own, total)));
    }

    @Override
    public Lane openLane(LaneConfig config) {
        return inTurn(config, queue -> lanes.open(queue, config, localExperts()));
    }

    /** A call without a result. On the CPU it has finished by its end, so it reports its own failure. */
    private void call(Object arguments, Consumer<Queue> body) {
        inTurn(arguments, queue -> {
            body.accept(queue);
            if (!node.backend().isGpu()) {
                health.check();
            }
            return true;
        });
    }

    /** Runs one call of the sequence. Its arguments stay reachable, since kernels use their memory by address. */
    private <T> T inTurn(Object arguments, Function<Queue, T> body) {
        return lifetime.get(() -> {
            if (!inCall.compareAndSet(false, true)) {
                throw new IllegalStateException(
                        "another thread is in a call of this group; its calls form one sequence");
            }
            try {
                return body.apply(queue());
            } catch (BackendException halfEnqueued) {
                health.abort();
                order.extend(queue());
                throw halfEnqueued;
            } finally {
                inCall.set(false);
                Reference.reachabilityFence(arguments);
            }
        });
    }

    private Queue queue() {
        return streams.current().queue();
    }

    @Override
    public DeviceStream stream() {
        return streams.current();
    }

    @Override
    public void setStream(DeviceStream stream) {
        streams.choose(stream);
    }

    @Override
    public DeviceStream newStream() {
        return lifetime.get(streams::create);
    }

    @Override
    public DeviceStream wrapStream(long handle) {
        return lifetime.get(() -> streams.wrap(handle));
    }

    @Override
    public void setStep(long step) {
        normalMode.setStep(Checks.inRange("step", step, 0, Long.MAX_VALUE));
    }

    @Override
    public void setTimeout(Duration timeout) {
        lifetime.run(() ->
                node.backend().mailbox().setTimeoutNs(Checks.timeout(timeout).toNanos()));
    }

    @Override
    public void synchronize() {
        lifetime.run(awaitAndCheckAll);
    }

    private void awaitAndCheckAll() {
        lanes.follow(queue());
        awaitAndCheck();
        lanes.check();
    }

    private void awaitAndCheck() {
        Queue queue = queue();
        order.follow(queue);
        health.awaitIdle(queue);
        health.check();
    }

    Lifetime lifetime() {
        return lifetime;
    }

    /** Once the group's calls have finished well, copies words of the window to the host. */
    void readAfterCalls(long address, MemorySegment to) {
        awaitAndCheck();
        node.download(queue(), address, to);
    }

    @Override
    public void check() {
        lifetime.run(checkAll);
    }

    private void checkAll() {
        health.check();
        lanes.check();
    }

    @Override
    public GroupStatistics statistics() {
        return books.snapshot().orElseThrow(() -> new IllegalStateException("the group is closed"));
    }

    @Override
    public void abort() {
        lifetime.ifOpen(health::abort);
    }

    @Override
    public ExpertGroup recover() {
        return recover(timeout());
    }

    @Override
    public ExpertGroup recover(Duration patience) {
        Checks.timeout(patience);
        lifetime.run(health::abortUnlessBroken);
        return succeed(patience, false);
    }

    @Override
    public ExpertGroup admit() {
        boolean anyWaits = inTurn(this, queue -> {
            Health.requireNotCapturing(queue);
            awaitAndCheckAll();
            return normalMode.poll(queue, Operation.ADMIT, lineage.hasApplicant(), health);
        });
        return anyWaits ? succeed(timeout(), true) : this;
    }

    private Duration timeout() {
        return lifetime.get(() -> Duration.ofNanos(node.backend().mailbox().timeoutNs()));
    }

    private ExpertGroup succeed(Duration patience, boolean admits) {
        Predecessor old = lifetime.get(() -> new Predecessor(shutdown(), placement));
        return succession.passOn(() -> lineage.succeed(old, patience, admits), rank());
    }

    private Shutdown shutdown() {
        return new Shutdown(node, lifetime, streams);
    }

    @Override
    public void close() {
        shutdown().run();
        succession.end();
    }
}
