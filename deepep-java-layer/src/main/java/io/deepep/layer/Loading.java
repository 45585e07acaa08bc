package io.deepep.layer;

import io.deepep.DataType;
import io.deepep.ExpertGroup;
import io.deepep.ExpertSet;
import io.deepep.ExpertSetConfig;
import io.deepep.MoeException;
import io.deepep.Placement;
import io.deepep.layer.gemm.GroupedGemms;
import io.deepep.layer.model.CheckpointException;
import io.deepep.layer.model.MoeBlock;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Takes one rank through the steps of loading a layer, after each of which the ranks agree to go on. A rank that resumes a layer
 * takes the same steps with nothing to allocate or read, so that a rank which rejoins can load beside it.
 */
final class Loading implements AutoCloseable {
    /** Ranks wait for each other after so many bytes, which keeps each wait far below the timeout however large the layer is. */
    private static final long ROUND_BYTES = 64L << 20;

    private final ExpertGroup group;
    private final LoadOptions options;
    private final Agreement agreement;
    private final Deque<Runnable> undo = new ArrayDeque<>();
    private Origin origin;
    private WeightReader reader;
    private @Nullable MoeBlock block;
    private @Nullable LayerMemory memory;
    private long loadedBytes;

    private Loading(ExpertGroup group, Origin origin, LoadOptions options) {
        this.group = group;
        this.origin = origin;
        this.options = options;
        agreement = new Agreement(group);
        reader = new WeightReader(origin);
    }

    static LayerState load(ExpertGroup group, Origin origin, LoadOptions options) {
        try (var loading = new Loading(group, origin, options)) {
            return loading.run(false);
        }
    }

    /** Finds a layer's set in a later group. */
    static ExpertSet setIn(ExpertGroup group, LayerState earlier) {
        if (!group.continues(earlier.group())) {
            throw new IllegalArgumentException(
                    "the group did not come from the layer's group through recover and admit, so the weights may be out"
                            + " of date; after rejoin, load the layer again with LoadOptions.rejoining");
        }
        return group.expertSet(earlier.experts().number());
    }

    static LayerState resume(ExpertGroup group, ExpertSet set, LayerState earlier) {
        try (var loading = new Loading(group, earlier.origin(), LoadOptions.DEFAULT.rejoining(set))) {
            loading.block = earlier.block();
            loading.memory = earlier.memory();
            return loading.run(true);
        }
    }

    private LayerState run(boolean isLoaded) {
        agreement.run(() -> block = isLoaded ? block : describe());
        MoeBlock known = Objects.requireNonNull(block);
        String layer = origin instanceof Origin.Stored stored ? "layer " + stored.layer() + " of " : "";
        agreement.requireSame("the layer", layer + known);
        ExpertSet set = options.rejoined != null ? options.rejoined : openExperts(known);
        try {
            return fill(known, set, isLoaded);
        } catch (CheckpointException | IllegalStateException onAllRanks) {
            undoTogether();
            throw onAllRanks;
        } catch (MoeException e) {
            if (e.remedy() == MoeException.Remedy.CONTINUE) {
                undoTogether();
            }
            throw e;
        }
    }

    private LayerState fill(MoeBlock known, ExpertSet set, boolean isLoaded) {
        // A rank that rejoins gets as much room as the others have, whatever the placement is by then.
        int room = agreement.max(memory != null ? memory.weights().routed().room() : room(known, set.placement()));
        agreement.runAlone(() -> {
            if (!isLoaded) {
                memory = LayerMemory.allocate(group, known, room, options.gradientType);
                undo.push(memory::close);
            }
            GroupedGemms.on(group.stream());
        });
        List<Integer> holders = agreement.membersWhere(isLoaded);
        agreeOnVersion(holders);
        var state = new LayerState(group, set, known, origin, Objects.requireNonNull(memory));
        var held = new HeldWeights(state, holders);
        held.copyToNewRanks();
        readInRounds(state, held, isLoaded);
        if (!set.lostExperts().isEmpty()
                && options.rejoined != null
                && !group.config().dropsLostSlots()) {
            state.reloadLostExperts();
        }
        undo.clear();
        return state;
    }

    /** Ranks that load together must find the same weights. A new rank reads what no member holds from the same save as they would. */
    private void agreeOnVersion(List<Integer> holders) {
        String own = String.join("\n", origin.latest().versions());
        if (holders.isEmpty()) {
            agreement.requireSame("their copies of the checkpoint", own);
            return;
        }
        var latest = new Origin.Latest(
                agreement.textOf(holders.getFirst(), origin.latest().folder()),
                agreement.textOf(holders.getFirst(), own).lines().toList());
        if (!holders.contains(group.rank())) {
            origin = origin.with(latest);
            reader.close();
            reader = new WeightReader(origin);
        }
    }

    /** Freeing memory waits for the whole GPU, so no rank may start its next call meanwhile. */
    private void undoTogether() {
        undoAll();
        agreement.meetIfSharingGpu();
    }

    private void undoAll() {
        while (!undo.isEmpty()) {
            undo.pop().run();
        }
    }

    private MoeBlock describe() {
        MoeBlock stored = reader.block();
        origin = reader.pinnedOrigin();
        if (stored.isQuantized() && (options.weightType != null || options.gradientType != null)) {
            throw new IllegalArgumentException("the experts' weights are %s, but %s needs BF16, F16 or F32"
                    .formatted(
                            stored.weightType() == DataType.U8 ? "MXFP4" : "FP8",
                            options.gradientType != null ? "the backward pass" : "a change of their type"));
        }
        return options.weightType == null ? stored : stored.withWeightType(options.weightType);
    }

    private ExpertSet openExperts(MoeBlock known) {
        var config = ExpertSetConfig.of(known.experts(), known.topK(), known.hidden());
        ExpertSet set = group.openExperts(options.placement == null ? config : config.withPlacement(options.placement));
        undo.push(set::close);
        return set;
    }

    /** The weights never move in memory, so they get room for the longest list of experts that the group allows. */
    private int room(MoeBlock known, Placement placement) {
        return Math.max(
                longestList(placement),
                Math.min(known.experts(), group.config().maxExpertsPerRank().orElse(1)));
    }

    private static int longestList(Placement placement) {
        return IntStream.range(0, placement.ranks())
                .map(rank -> placement.expertsOn(rank).length)
                .max()
                .orElseThrow();
    }

    private void readInRounds(LayerState state, HeldWeights held, boolean isLoaded) {
        BlockTensors weights = state.memory().weights();
        Placement placement = state.experts().placement();
        int[] own = isLoaded ? new int[0] : placement.expertsOn(group.rank());
        long expertBytes = weights.routed().bytesOfOneExpert();
        long total = own.length * expertBytes
                + weights.common().stream().mapToLong(Stack::bytesOfOneExpert).sum();
        agreement.run(() -> {
            for (Stack stack : isLoaded ? List.<Stack>of() : weights.common()) {
                read(held, 0, stack, 0, total);
            }
        });
        int perRound = Math.clamp(ROUND_BYTES / expertBytes, 1, Placement.MAX_REPLICAS);
        for (int round = 0; round < Math.ceilDiv(longestList(placement), perRound); round++) {
            int first = round * perRound;
            agreement.run(() -> {
                for (int id = first; id < Math.min(own.length, first + perRound); id++) {
                    read(held, own[id], weights.routed(), id, total);
                }
            });
        }
    }

    private void read(HeldWeights held, int expert, Stack stack, int localId, long totalBytes) throws IOException {
        if (!held.has(stack, expert)) {
            reader.read(Objects.requireNonNull(block), expert, stack, localId, group.stream());
        }
        loadedBytes += stack.bytesOfOneExpert();
        options.progress.update(loadedBytes, totalBytes);
    }

    @Override
    public void close() {
        reader.close();
        undoAll();
    }
}
