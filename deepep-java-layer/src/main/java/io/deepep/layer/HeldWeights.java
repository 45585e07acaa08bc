package io.deepep.layer;

import io.deepep.ExpertGroup;
import io.deepep.Placement.Replica;
import io.deepep.Tensor;
import io.deepep.Transfer;
import java.util.List;
import java.util.Map;

/**
 * The weights that the members who resume a layer hold already. Training may have changed them since they were loaded, so a new rank
 * takes them from those members, and not from the checkpoint.
 */
final class HeldWeights {
    private final LayerState state;
    private final ExpertGroup group;
    private final List<Integer> holders;
    private final Map<Integer, Replica> byExpert;

    HeldWeights(LayerState state, List<Integer> holders) {
        this.state = state;
        this.holders = holders;
        group = state.group();
        byExpert = state.firstReplicasOn(holders);
    }

    /** Returns whether a member holds an expert of this stack. Every holder has the router and the shared expert. */
    boolean has(Stack stack, int expert) {
        return stack.equals(state.weights().routed()) ? byExpert.containsKey(expert) : !holders.isEmpty();
    }

    void copyToNewRanks() {
        if (holders.isEmpty() || holders.equals(group.members())) {
            return;
        }
        for (Stack stack : state.weights().common()) {
            stack.storage().forEach(tensor -> group.broadcast(tensor, holders.getFirst()));
        }
        group.members().stream().filter(rank -> !holders.contains(rank)).forEach(this::copyExpertsTo);
    }

    private void copyExpertsTo(int rank) {
        int[] experts = state.experts().placement().expertsOn(rank);
        for (int id = 0; id < experts.length; id++) {
            Replica source = byExpert.get(experts[id]);
            if (source != null) {
                copy(source, new Replica(rank, id));
            }
        }
    }

    private void copy(Replica from, Replica to) {
        boolean sends = group.rank() == from.rank();
        boolean receives = group.rank() == to.rank();
        for (Tensor tensor : state.weights().routed().storageOf(sends ? from.localId() : to.localId())) {
            Transfer own = sends ? Transfer.send(tensor, to.rank()) : Transfer.none();
            group.transfer(receives ? own.andReceive(tensor, from.rank()) : own);
        }
    }
}
