package io.deepep.internal.group;

import io.deepep.Combine;
import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.DeviceInfo;
import io.deepep.DeviceStream;
import io.deepep.Dispatch;
import io.deepep.ExpertGroup;
import io.deepep.ExpertSet;
import io.deepep.ExpertSetConfig;
import io.deepep.GroupStatistics;
import io.deepep.Lane;
import io.deepep.LaneConfig;
import io.deepep.MoeConfig;
import io.deepep.MoeException;
import io.deepep.MoeException.Remedy;
import io.deepep.PeerPath;
import io.deepep.Route;
import io.deepep.Routing;
import io.deepep.Tensor;
import io.deepep.Transfer;
import io.deepep.internal.call.CombineRequest;
import io.deepep.internal.call.DispatchRequest;
import io.deepep.internal.call.Lifetime;
import io.deepep.internal.call.Operation;
import io.deepep.internal.check.Checks;
import io.deepep.internal.config.Members;
import io.deepep.internal.join.RankContext;
import io.deepep.internal.lane.LaneAllocator;
import io.deepep.internal.lane.Lanes;
import io.deepep.internal.metrics.CallLogThread;
import io.deepep.internal.metrics.EventLog;
import io.deepep.internal.metrics.StatisticsCollector;
import io.deepep.internal.normal.CallSequence;
import io.deepep.internal.normal.Collectives;
import io.deepep.internal.normal.NormalMode;
import io.deepep.internal.normal.Routes;
import io.deepep.internal.stream.FailureMonitor;
import io.deepep.internal.stream.QueueStream;
import io.deepep.internal.stream.StreamOrder;
import io.deepep.internal.stream.Streams;
import io.deepep.internal.stream.WindowHeap;
import io.deepep.internal.stream.WindowTensors;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.Queue;
import io.deepep.kernels.layout.WindowLayout;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.List;
import java.util.Optional;

/**
 * The implementation of {@link ExpertGroup}. It puts one rank's parts together, and hands each call to the part that
 * does the work. {@link Lifetime} keeps the group open during a call, and {@link CallSequence} lets one thread at a
 * time make a call of the sequence.
 */
final class Group implements ExpertGroup {
    private final RankContext context;
    private final Lifetime lifetime = new Lifetime("group", this::deviceFailed);

    private final FailureMonitor failures;
    private final CallSequence calls;
    private final Streams streams;
    private final WindowTensors tensors;
    private final NormalMode normalMode;
    private final Routes routes;
    private final Collectives collectives;
    private final Lanes lanes;
    private final ExpertSets sets;
    private final LaneAllocator laneAllocator;
    private final StatisticsCollector statistics;
    private final Members members;
    private final GroupLifecycle lifecycle;
    private final GroupHandover handover;

    // These are made once, so that a decoding loop can synchronise and check without allocating.
    private final Runnable awaitAndCheckAll = this::awaitAndCheckAll;
    private final Runnable checkAll = this::checkAll;

    /** {@code earlierSets} are those of this rank's previous group, whose load carries over. */
    Group(RankContext context, GroupLifecycle lifecycle, List<ExpertSet> earlierSets) {
        this.context = context;
        this.lifecycle = lifecycle;
        handover = new GroupHandover(lifecycle);
        members = context.plan().members();
        failures = new FailureMonitor(context, lifetime);
        streams = new Streams(context, lifetime, failures, this::checkBeforeDownload);
        StreamOrder order = streams.newOrder();
        calls = new CallSequence(context, lifetime, failures, streams, order);
        WindowHeap heap = WindowTensors.newHeap(context, order);
        tensors = new WindowTensors(context, lifetime, heap, order, streams, failures, this::reclaimClosedLanes);
        normalMode = new NormalMode(context, heap, order, failures, streams.graphs());
        routes = new Routes(context, calls, normalMode, tensors);
        collectives = new Collectives(context, heap, normalMode, failures);
        lanes = new Lanes(context);
        sets = new ExpertSets(calls, normalMode, collectives, tensors, lanes, earlierSets);
        statistics = lifecycle.nextCollector(context, this::expertSets);
        if (config().dropsLostSlots()) {
            context.upload(
                    calls.queue(),
                    MemorySegment.ofArray(new long[] {1}),
                    context.window() + WindowLayout.STATE_DROPS_LOST_SLOTS);
        }
        laneAllocator = new LaneAllocator(context, lanes, heap, normalMode, order, streams, failures, statistics);
        context.cleanUps().push(statistics::close);
        if (context.backend().isGpu()) {
            context.cleanUps().push(CallLogThread.start(context.publicRank(), statistics));
        }
        context.cleanUps().push(EventLog.watch(context.publicRank(), members, statistics));
    }

    private MoeException deviceFailed(BackendException e) {
        return failures.deviceFailed(e);
    }

    @Override
    public int rank() {
        return context.publicRank();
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
        return context.plan().config();
    }

    @Override
    public Device device() {
        return context.plan().device();
    }

    @Override
    public DeviceInfo deviceOf(int rank) {
        return context.devices().get(members.indexOf(rank));
    }

    @Override
    public PeerPath pathTo(int rank) {
        return context.pathTo(members.indexOf(rank));
    }

    @Override
    public ExpertSet openExperts(ExpertSetConfig config) {
        return calls.get(queue -> sets.open(queue, config));
    }

    @Override
    public ExpertSet expertSet(int number) {
        return sets.get(number);
    }

    @Override
    public List<ExpertSet> expertSets() {
        return List.copyOf(sets.all());
    }

    @Override
    public Tensor allocate(DataType type, int rows, int columns) {
        return lifetime.get(() -> tensors.allocate(type, rows, columns));
    }

    @Override
    public Optional<Tensor> tryAllocate(DataType type, int rows, int columns) {
        return lifetime.get(() -> tensors.tryAllocate(type, rows, columns));
    }

    @Override
    public Tensor allocatePitched(DataType type, int rows, int columns) {
        return lifetime.get(() -> tensors.allocatePitched(type, rows, columns));
    }

    @Override
    public Tensor allocateOutsideWindow(DataType type, int rows, int columns) {
        return lifetime.get(() -> streams.allocateOutsideWindow(type, rows, columns));
    }

    @Override
    public long freeBytes() {
        return lifetime.get(tensors::freeBytes);
    }

    @Override
    public Route route(Routing routing) {
        return calls.get(
                queue -> routes.create(queue, routing, routing.experts().orElseGet(this::defaultExperts)));
    }

    @Override
    public void dispatch(Route route, Dispatch dispatch) {
        calls.run(queue -> normalMode.dispatch(queue, routes.requireOwn(route), (DispatchRequest) dispatch));
    }

    @Override
    public void combine(Route route, Combine combine) {
        calls.run(queue -> normalMode.combine(queue, routes.requireOwn(route), (CombineRequest) combine));
    }

    @Override
    public void barrier() {
        calls.run(queue -> normalMode.barrier(queue, Operation.BARRIER));
    }

    @Override
    public void hostBarrier() {
        synchronize();
        calls.run(_ -> failures.awaitMembersOnHost());
    }

    @Override
    public void broadcast(Tensor tensor, int root) {
        calls.run(queue -> collectives.broadcast(queue, tensor, root));
    }

    @Override
    public void allGather(Tensor own, Tensor all) {
        calls.run(queue -> collectives.allGather(queue, own, all));
    }

    @Override
    public void sum(Tensor own, Tensor total) {
        calls.run(queue -> collectives.sum(queue, own, total));
    }

    @Override
    public void reduceScatter(Tensor all, Tensor own) {
        calls.run(queue -> collectives.reduceScatter(queue, all, own));
    }

    @Override
    public void transfer(Transfer transfer) {
        calls.run(queue -> collectives.transfer(queue, transfer));
    }

    @Override
    public Lane openLane(LaneConfig config) {
        return calls.get(queue -> laneAllocator.open(queue, config, sets.all()));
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
        lifetime.run(() -> context.backend()
                .hostStatus()
                .setTimeoutNs(Checks.timeout(timeout).toNanos()));
    }

    @Override
    public void synchronize() {
        lifetime.run(awaitAndCheckAll);
    }

    private void awaitAndCheckAll() {
        lanes.follow(calls.queue());
        calls.awaitAndCheck(true);
        lanes.checkAfterWait();
    }

    @Override
    public void check() {
        lifetime.run(checkAll);
    }

    @Override
    public long refusedCalls() {
        return failures.refusedCalls();
    }

    private void checkAll() {
        calls.check();
        lanes.check();
    }

    /**
     * Throws for failures that have not been reported yet. Once a broken group has been reported, copies may still save
     * its memory.
     */
    @SuppressWarnings("ReferenceEquality")
    private void checkBeforeDownload(QueueStream stream) {
        if (failures.isKnownToBeBroken()) {
            return;
        }
        failures.requireUnbroken();
        if (stream == streams.current()) {
            failures.check(false);
        }
        lanes.checkThoseOn(stream);
    }

    @Override
    public GroupStatistics statistics() {
        return lifecycle.statistics();
    }

    @Override
    public void abort() {
        lifetime.ifOpen(failures::abort);
    }

    @Override
    public ExpertGroup recover() {
        return recover(timeout());
    }

    @Override
    public ExpertGroup recover(Duration patience) {
        Checks.timeout(patience);
        lifetime.run(failures::abortUnlessBroken);
        return formNext(patience, false);
    }

    @Override
    public ExpertGroup admit() {
        MembershipPoll poll = poll(false);
        if (!poll.changesMembers()) {
            return this;
        }
        lifecycle.coordinator().recordLeaving(poll.leaving());
        return formNext(timeout(), true);
    }

    @Override
    public boolean isRankWaiting() {
        return lifetime.get(lifecycle.coordinator()::hasUnansweredRequest);
    }

    @Override
    public boolean continues(ExpertGroup earlier) {
        return earlier instanceof Group other && other.lifecycle.equals(lifecycle);
    }

    @Override
    public void leave() {
        Optional<MoeException> objection;
        try {
            objection = poll(true).objection();
        } catch (MoeException e) {
            if (e.remedy() == Remedy.CONTINUE) {
                throw e;
            }
            // Some members may have counted this rank out, so it must never take part in a recovery.
            close();
            throw new MoeException(e.kind(), Remedy.CLOSE, e.ranks(), "cannot leave in order: " + e.getMessage(), e);
        }
        if (objection.isPresent()) {
            throw objection.get();
        }
        close();
    }

    private MembershipPoll poll(boolean leaves) {
        return calls.get(queue -> {
            FailureMonitor.requireNotCapturing(queue);
            awaitAndCheckAll();
            return MembershipPoll.take(
                    this, lifecycle.coordinator(), leaves, vote -> normalMode.poll(queue, Operation.ADMIT, vote));
        });
    }

    private Duration timeout() {
        return lifetime.get(
                () -> Duration.ofNanos(context.backend().hostStatus().timeoutNs()));
    }

    private ExpertGroup formNext(Duration patience, boolean admits) {
        PreviousGroup old = lifetime.get(() -> new PreviousGroup(shutdown(), sets.describe(), expertSets()));
        return sets.rebalancer()
                .across(() -> handover.handOver(() -> lifecycle.formNext(old, patience, admits), rank()));
    }

    /** See {@link Rebalancer#commits}. */
    long commits() {
        return sets.rebalancer().commits();
    }

    private Shutdown shutdown() {
        return new Shutdown(context, lifetime, streams);
    }

    @Override
    public void close() {
        shutdown().run(handover::end);
    }

    private boolean reclaimClosedLanes(Queue queue) {
        return laneAllocator.reclaimTensors(queue);
    }
}
