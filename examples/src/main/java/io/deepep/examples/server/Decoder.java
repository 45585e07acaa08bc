package io.deepep.examples.server;

import static io.deepep.DataType.F32;

import io.deepep.Batch;
import io.deepep.DeviceGraph;
import io.deepep.ExpertGroup;
import io.deepep.Lane;
import io.deepep.LaneConfig;
import io.deepep.Layout;
import java.util.List;

/** Gives each sequence one more letter, on two lanes in one graph: the experts work on one while the other's rows travel. */
final class Decoder implements AutoCloseable {
    private static final int LANE_TOKENS = 16;

    static final int LANES = 2;
    static final int MAX_SEQUENCES = LANES * LANE_TOKENS;
    static final LaneConfig LANE =
            LaneConfig.of(LANE_TOKENS, Layout.byExpert()).withTokenType(F32).withoutOutputs();

    /** A graph keeps its tensors' addresses and sizes, so every step uses the same ones, with unused rows left empty. */
    private record Half(Lane lane, Tokens tokens) {
        Half(ExpertGroup group) {
            this(group.openLane(LANE), Tokens.allocate(group, LANE_TOKENS));
        }
    }

    private final ExpertGroup group;
    private final Half first;
    private final Half second;
    private final DeviceGraph graph;

    Decoder(ExpertGroup group, Layer layer) {
        this.group = group;
        first = new Half(group);
        second = new Half(group);
        List<Half> halves = List.of(first, second);
        graph = group.stream().capture(() -> overlap(layer, halves));
    }

    private static void overlap(Layer layer, List<Half> halves) {
        for (Half half : halves) {
            Tokens tokens = half.tokens();
            layer.gate(tokens);
            half.lane().sendDispatch(Batch.of(tokens.x(), tokens.ids()).withValues(tokens.weights()));
        }
        for (Half half : halves) {
            Lane lane = half.lane();
            lane.receiveDispatch();
            layer.runExperts(lane.rows(), lane.rowValues(), lane.expertFirstRows(), lane.expertCounts());
            lane.sendCombine(lane.rows());
        }
        halves.forEach(half -> half.lane().receiveCombine(half.tokens().y()));
    }

    /** Every rank calls it at the same point, even with no sequences. */
    void step(List<Sequence> sequences) {
        List<Sequence> front = sequences.subList(0, sequences.size() / 2);
        List<Sequence> back = sequences.subList(front.size(), sequences.size());
        first.tokens().load(group.stream(), front);
        second.tokens().load(group.stream(), back);
        graph.replay();
        group.synchronize();
        first.tokens().deliver(group.stream(), front);
        second.tokens().deliver(group.stream(), back);
    }

    /** The lanes and tensors end with the group. */
    @Override
    public void close() {
        graph.close();
    }
}
