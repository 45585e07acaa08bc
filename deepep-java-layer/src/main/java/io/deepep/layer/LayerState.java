package io.deepep.layer;

import io.deepep.Balancing;
import io.deepep.DeviceStream;
import io.deepep.ExpertGroup;
import io.deepep.ExpertSet;
import io.deepep.ExpertTensors;
import io.deepep.MoeException;
import io.deepep.Placement;
import io.deepep.Tensor;
import io.deepep.layer.model.MoeBlock;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.Stream;

/** What a layer consists of in one group. A recovery replaces the group and the set, and keeps the rest. */
final class LayerState {
    private final ExpertGroup group;
    private final ExpertSet experts;
    private final MoeBlock block;
    private final LayerMemory memory;
    private final Runnable requireOwnPlacement = this::requireOwnPlacement;
    private final Runnable requireNoReplicas = this::requireNoReplicas;
    private Origin origin;

    /** Where the weights are. It differs from the set's placement only if that was changed behind the layer's back. */
    private volatile Placement placement;

    private volatile boolean hasReplicas;

    LayerState(ExpertGroup group, ExpertSet experts, MoeBlock block, Origin origin, LayerMemory memory) {
        this.group = group;
        this.experts = experts;
        this.block = block;
        this.origin = origin;
        this.memory = memory;
        placement = experts.placement();
        hasReplicas = findsReplicas(group, placement);
    }

    private static boolean findsReplicas(ExpertGroup group, Placement placement) {
        int[] held = group.members().stream()
                .flatMapToInt(rank -> Arrays.stream(placement.expertsOn(rank)))
                .toArray();
        return Arrays.stream(held).distinct().count() < held.length;
    }

    ExpertGroup group() {
        return group;
    }

    ExpertSet experts() {
        return experts;
    }

    MoeBlock block() {
        return block;
    }

    LayerMemory memory() {
        return memory;
    }

    Origin origin() {
        return origin;
    }

    void setLatest(Origin.Latest latest) {
        origin = origin.with(latest);
    }

    void requireOwnPlacement() {
        if (!placement.equals(experts.placement())) {
            throw new IllegalStateException("the placement of the layer's set was changed without moving the weights;"
                    + " set it back, and call the layer's rebalance");
        }
    }

    /** Makes a graph that holds a step on this stream check the placement too. */
    void requireOwnPlacementInReplays(DeviceStream stream) {
        stream.checkBeforeReplay(requireOwnPlacement);
    }

    /** Returns the first replica of each expert that these ranks hold, in the order of the experts. */
    Map<Integer, Placement.Replica> firstReplicasOn(List<Integer> ranks) {
        Map<Integer, Placement.Replica> replicas = new TreeMap<>();
        for (int rank : ranks) {
            int[] held = experts.placement().expertsOn(rank);
            for (int id = 0; id < held.length; id++) {
                replicas.putIfAbsent(held[id], new Placement.Replica(rank, id));
            }
        }
        return replicas;
    }

    BlockTensors weights() {
        return memory.weights();
    }

    BlockTensors gradients() {
        BlockTensors gradients = memory.gradients();
        if (gradients == null) {
            throw new IllegalStateException("the layer has no gradients; load it with LoadOptions.withGradients");
        }
        return gradients;
    }

    /** Gives {@code change} the routed experts' weights, their gradients, the caller's tensors, and a loader for lost experts. */
    ExpertSet.Rebalanced move(List<Tensor> alongside, Function<ExpertTensors, ExpertSet.Rebalanced> change) {
        Stack routed = weights().routed();
        BlockTensors gradients = memory.gradients();
        Tensor[] all = Stream.of(
                        routed.storage(),
                        gradients == null
                                ? List.<Tensor>of()
                                : gradients.routed().storage(),
                        alongside)
                .flatMap(List::stream)
                .toArray(Tensor[]::new);
        DeviceStream stream = group.stream();
        try (var reader = new WeightReader(origin)) {
            ExpertTensors.Loader loader = (expert, tensors) ->
                    reader.read(block, expert, Stack.ofOneExpert(block, Stack.Kind.ROUTED, tensors), 0, stream);
            return change.apply(ExpertTensors.stacked(routed.room(), all).withLoader(loader));
        } catch (MoeException refusal) {
            if (refusal.remedy() == MoeException.Remedy.CONTINUE) {
                // Only a rank whose loader failed knows the cause.
                new Agreement(group).share(new Agreement.Outcome(refusal.getCause()));
            }
            throw refusal;
        } finally {
            placement = experts.placement();
            hasReplicas = findsReplicas(group, placement);
        }
    }

    /** Places the experts that no member holds, and moves no others. */
    void reloadLostExperts() {
        int members = group.members().size();
        int room = weights().routed().room();
        if ((long) room * members < block.experts()) {
            throw new IllegalStateException(
                    "%d members with room for %d experts each cannot hold all %d; raise the group's maxExpertsPerRank"
                            .formatted(members, room, block.experts()));
        }
        int spareSlots = Math.min(room * members, Placement.MAX_REPLICAS) - block.experts();
        move(
                List.of(),
                tensors ->
                        experts.rebalance(Balancing.withSpareSlots(spareSlots).maxMoves(0), tensors));
    }

    /** Adds up the gradients of the router and the shared expert over the ranks, and those of each routed expert over its replicas. */
    void sumGradients() {
        BlockTensors gradients = gradients();
        if (group.members().size() > 1) {
            gradients.common().forEach(stack -> stack.storage().forEach(tensor -> group.sum(tensor, tensor)));
        }
        if (hasReplicas) {
            Stack routed = gradients.routed();
            experts.sumReplicas(
                    ExpertTensors.stacked(routed.room(), routed.storage().toArray(Tensor[]::new)));
        } else {
            group.stream().checkBeforeReplay(requireNoReplicas);
        }
    }

    private void requireNoReplicas() {
        if (hasReplicas) {
            throw new IllegalStateException(
                    "the graph holds a backward pass, which cannot sum the replicas that the layer has now; run the pass without a graph");
        }
    }
}
