package io.deepep.internal.group;

import io.deepep.Balancing;
import io.deepep.ExpertSet;
import io.deepep.ExpertSet.Rebalanced;
import io.deepep.ExpertSetConfig;
import io.deepep.ExpertTensors;
import io.deepep.MoeException;
import io.deepep.Placement;
import io.deepep.Tensor;
import io.deepep.internal.call.Failures;
import io.deepep.internal.call.FieldCodes;
import io.deepep.internal.call.Lease;
import io.deepep.internal.call.Operation;
import io.deepep.internal.config.OpenSets;
import io.deepep.internal.experts.GroupExpertSet;
import io.deepep.internal.experts.LoadCopies;
import io.deepep.internal.join.RankContext;
import io.deepep.internal.lane.Lanes;
import io.deepep.internal.normal.CallSequence;
import io.deepep.internal.normal.Collectives;
import io.deepep.internal.normal.NormalMode;
import io.deepep.internal.stream.FailureMonitor;
import io.deepep.internal.stream.WindowHeap;
import io.deepep.internal.stream.WindowTensors;
import io.deepep.kernels.Queue;
import io.deepep.kernels.layout.CallHeader;
import io.deepep.kernels.layout.ExpertSetMemory;
import io.deepep.kernels.layout.HeaderField;
import io.deepep.kernels.layout.PlacementTable;
import io.deepep.kernels.layout.TensorRole;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.function.ToLongBiFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Opens, finds and closes a group's sets of experts, and changes their placements. The default set's block lies in the
 * window's control area, and the others' come from the heap. Any thread may find or close a set.
 */
final class ExpertSets implements GroupExpertSet.Owner {
    private final RankContext context;
    private final CallSequence calls;
    private final NormalMode normalMode;
    private final WindowTensors window;
    private final Lanes lanes;
    private final Collectives collectives;
    private final Rebalancer rebalancer;
    private final LoadCopies copies;
    private final SortedMap<Integer, GroupExpertSet> open = new ConcurrentSkipListMap<>();

    /** The open sets, and those that are closed but still in use. */
    private final Set<GroupExpertSet> unfreed = ConcurrentHashMap.newKeySet();

    private volatile int lastNumber;

    /** Opens the sets of the group's plan. Each goes on counting from the load of the earlier set with its number. */
    ExpertSets(
            CallSequence calls,
            NormalMode normalMode,
            Collectives collectives,
            WindowTensors window,
            Lanes lanes,
            List<ExpertSet> earlier) {
        this.calls = calls;
        this.normalMode = normalMode;
        this.window = window;
        this.lanes = lanes;
        this.collectives = collectives;
        context = window.context();
        rebalancer = new Rebalancer(calls, normalMode, collectives, window, this::switchPlacement);
        copies = new LoadCopies(context.backend(), context.layout());
        context.cleanUps().push(() -> unfreed.forEach(GroupExpertSet::closeLoad));
        lastNumber = context.plan().sets().lastNumber();
        Map<Integer, long[]> loads =
                earlier.stream().collect(Collectors.toMap(ExpertSet::number, ExpertSet::expertLoad));
        for (OpenSets.Entry entry : context.plan().sets().sets()) {
            Optional<WindowHeap.Block> block =
                    entry.number() == 0 ? Optional.empty() : Optional.of(allocateAgain(entry));
            start(calls.queue(), entry, block, loads.getOrDefault(entry.number(), new long[0]));
        }
        earlier.stream()
                .filter(set -> open.containsKey(set.number()))
                .forEach(set -> get(set.number()).succeed((GroupExpertSet) set));
    }

    private WindowHeap.Block allocateAgain(OpenSets.Entry entry) {
        WindowHeap heap = window.heap();
        long bytes = bytesOf(entry);
        return heap.allocate(bytes, calls.queue())
                .orElseThrow(() -> new MoeException(
                        MoeException.Kind.OUT_OF_MEMORY,
                        MoeException.Remedy.CLOSE,
                        List.of(context.publicRank()),
                        Failures.noRoom(context.publicRank(), bytes, window.freeBytes(), heap.shortage(bytes)),
                        null));
    }

    private long bytesOf(OpenSets.Entry entry) {
        return ExpertSetMemory.bytes(context.layout(), entry.placement().experts());
    }

    /** Opens a set in one call of normal mode's sequence, in which the ranks compare their settings. */
    GroupExpertSet open(Queue queue, ExpertSetConfig config) {
        Placement placement =
                config.placement().orElseGet(() -> context.plan().members().inOrder(config.experts()));
        var entry = new OpenSets.Entry(nextNumber(), config.topK(), config.hidden(), placement);
        context.plan().requireFits(entry);
        FailureMonitor.requireNotCapturing(queue);
        window.streams().graphs().releaseEnded(queue);
        // An earlier call's failure must be thrown before this call joins the sequence.
        copies.reclaimAfter(() -> calls.awaitAndCheck(true));
        Optional<WindowHeap.Block> block = window.heap().allocate(bytesOf(entry), queue);
        try {
            agree(queue, entry, block.isPresent());
        } catch (RuntimeException e) {
            block.ifPresent(taken -> window.heap().free(taken, queue));
            throw e;
        }
        lastNumber = entry.number();
        return start(queue, entry, block, new long[0]);
    }

    private int nextNumber() {
        return IntStream.range(0, ExpertSetMemory.MAX_NUMBER)
                .map(passed -> (lastNumber + passed) % ExpertSetMemory.MAX_NUMBER + 1)
                .filter(number -> !open.containsKey(number))
                .findFirst()
                .orElseThrow(() -> new IllegalStateException(
                        "the group has %d open sets of experts besides its default set, which is the most"
                                .formatted(ExpertSetMemory.MAX_NUMBER)));
    }

    private void agree(Queue queue, OpenSets.Entry entry, boolean hasRoom) {
        CallHeader header = normalMode
                .header(Operation.OPEN_EXPERTS)
                .set(HeaderField.EXPERT_SET, entry.number())
                .set(FieldCodes.EXPERTS, entry.placement().experts())
                .set(FieldCodes.TOP_K, entry.topK())
                .set(HeaderField.COLUMNS, entry.hidden())
                .set(
                        HeaderField.PLACEMENT,
                        PlacementTable.hash(context.plan().members().tableOf(entry.placement())));
        header.announce(TensorRole.ROWS, hasRoom ? 1 : 0, 0, 0);
        if (!hasRoom) {
            header.refuse(window.heap().shortage(bytesOf(entry)));
        }
        ToLongBiFunction<TensorRole, Integer> room = normalMode.gatherOffsets(queue, header);
        window.failures().check();
        if (IntStream.range(0, context.layout().ranks())
                .anyMatch(peer -> room.applyAsLong(TensorRole.ROWS, peer) == 0)) {
            throw new IllegalStateException("a rank had no room for the set, and another thread's check said so");
        }
    }

    /** The block is absent for the default set. */
    private GroupExpertSet start(Queue idle, OpenSets.Entry entry, Optional<WindowHeap.Block> block, long[] load) {
        long address = block.map(WindowHeap.Block::address)
                .orElse(context.window() + context.layout().defaultSet());
        Lease lease = window.lifetime().leaseUntracked(closed -> free(closed, block.orElseThrow()));
        long[] earlier = Arrays.copyOf(load, entry.placement().experts());
        var set = new GroupExpertSet(context, this, entry, new GroupExpertSet.Block(address, lease), copies, earlier);
        unfreed.add(set);
        set.initialise(idle);
        lanes.addExperts(set);
        open.put(set.number(), set);
        return set;
    }

    private void free(Lease closed, WindowHeap.Block block) {
        GroupExpertSet set = unfreed.stream()
                .filter(other -> other.lease().equals(closed))
                .findAny()
                .orElseThrow();
        Queue queue = calls.queue();
        closed.streamUses().follow(queue);
        window.order().extend(queue);
        window.heap().free(block, queue);
        set.closeLoad();
        unfreed.remove(set);
    }

    GroupExpertSet get(int number) {
        GroupExpertSet set = open.get(number);
        if (set == null) {
            throw new IllegalArgumentException("no open set of experts has the number " + number);
        }
        return set;
    }

    List<GroupExpertSet> all() {
        return List.copyOf(open.values());
    }

    /** Returns what the next group starts with. */
    OpenSets describe() {
        return new OpenSets(
                open.values().stream().map(GroupExpertSet::entry).toList(), lastNumber, rebalancer.commits());
    }

    Rebalancer rebalancer() {
        return rebalancer;
    }

    @Override
    public void setPlacement(GroupExpertSet set, Placement next) {
        calls.run(queue -> switchPlacement(queue, set, next, () -> {}));
    }

    private void switchPlacement(Queue queue, GroupExpertSet set, Placement next, Runnable then) {
        lanes.whilePaused(() -> set.lease().during(GroupExpertSet.NAME, () -> {
            lanes.follow(queue);
            calls.awaitAndCheck(true);
            lanes.requireNoStepFor(set, queue);
            set.replacePlacement(queue, next);
            lanes.placementChanged(set);
            then.run();
            return next;
        }));
    }

    @Override
    public Rebalanced rebalance(GroupExpertSet set, Balancing balancing, ExpertTensors weights) {
        return rebalancer.rebalance(set, balancing, weights);
    }

    @Override
    public Rebalanced rebalance(GroupExpertSet set, Placement next, ExpertTensors weights) {
        return rebalancer.rebalance(set, _ -> next, weights);
    }

    @Override
    public void sumReplicas(GroupExpertSet set, ExpertTensors gradients) {
        calls.run(queue -> collectives.sumReplicas(queue, GroupExpertSet.requireOwn(context, set), gradients));
    }

    @Override
    public void findLostSlots(GroupExpertSet set, Tensor topkIds, Tensor masks) {
        calls.run(queue -> normalMode.findLostSlots(queue, set, topkIds, masks));
    }

    @Override
    public void close(GroupExpertSet set) {
        if (set.number() == 0 || !set.lease().isOpen()) {
            return;
        }
        window.lifetime().ifOpen(() -> {
            if (calls.queue().captureId() != Queue.NOT_CAPTURING) {
                throw new IllegalStateException("a set of experts cannot be closed while the stream is being captured");
            }
            open.remove(set.number(), set);
            set.lease().close();
            lanes.removeExperts(set);
        });
    }
}
