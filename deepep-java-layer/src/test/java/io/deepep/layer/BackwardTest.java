package io.deepep.layer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.deepep.Balancing;
import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.DeviceGraph;
import io.deepep.MoeConfig;
import io.deepep.Placement;
import io.deepep.Tensor;
import io.deepep.layer.TestModel.Family;
import io.deepep.layer.model.Weight;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Compares the gradients with difference quotients of the plain reference. */
final class BackwardTest {
    private static final Placement WITH_REPLICAS = Placement.of(6, new int[][] {{5, 0, 1}, {2, 0}, {3, 4, 0, 2}});
    private static final float COEFFICIENT = 3;

    /** The reference's gradients. They are computed beforehand, since that changes the model's values meanwhile. */
    private static final class Expected {
        private final TestModel model;
        private final double[][] dx;
        private final Map<List<Object>, double[][]> weights = new HashMap<>();

        Expected(TestModel model, float coefficient) {
            this.model = model;
            dx = model.gradient(model.x, coefficient);
            for (Weight weight : trainable()) {
                for (int expert = 0; expert < (weight.isRouted() ? TestModel.EXPERTS : 1); expert++) {
                    weights.put(
                            List.of(weight, expert),
                            model.gradient(model.values(weight, expert), weight.isRouted() ? 0 : coefficient));
                }
            }
        }

        private List<Weight> trainable() {
            return model.block.weights().stream().filter(Weight::isTrainable).toList();
        }

        /** Returns the gradients of which several ranks have a copy. */
        double[] assertFound(TestRank rank, MoeLayer layer, Tensor ownDx) {
            rank.group.synchronize();
            Numbers.assertClose("dx", rank.download(ownDx), rank.share(dx), model.type);
            List<double[][]> copies = new ArrayList<>();
            for (Weight weight : trainable()) {
                int[] experts = weight.isRouted() ? layer.experts().placement().expertsOn(rank.index) : new int[] {0};
                for (int id = 0; id < experts.length; id++) {
                    double[][] found = rank.download(layer.gradient(weight, id));
                    Numbers.assertClose(
                            model.family + " " + weight, found, weights.get(List.of(weight, experts[id])), model.type);
                    copies.add(experts[id] == 0 ? found : new double[0][]);
                }
            }
            return Numbers.flat(Numbers.concatenated(copies));
        }
    }

    private record Batch(Tensor x, Tensor y, Tensor dy, Tensor dx) {
        static Batch of(TestRank rank, TestModel model) {
            Tensor x = rank.upload(model.type, rank.share(model.x), TestModel.HIDDEN);
            return new Batch(
                    x, rank.like(x), rank.upload(model.type, rank.share(model.dy), TestModel.HIDDEN), rank.like(x));
        }

        Batch rows(int first, int count) {
            return new Batch(
                    x.sliceRows(first, count),
                    y.sliceRows(first, count),
                    dy.sliceRows(first, count),
                    dx.sliceRows(first, count));
        }
    }

    private static LoadOptions trainable() {
        return LoadOptions.DEFAULT.withGradients(DataType.F32);
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void gradientsWithTheBalanceLossAreSummedOverReplicasAndRanks(Device device) {
        for (Family family : List.of(Family.OLMOE, Family.DEEPSEEK_V3, Family.GPT_OSS)) {
            var model = new TestModel(family, device);
            var expected = new Expected(model, COEFFICIENT);
            MoeConfig.Builder config =
                    model.steps().forTraining(1).groupConfig(3).maxExpertsPerRank(4);
            List<double[]> copies = ThreadRanks.run(device, 3, config, rank -> {
                MoeLayer layer = rank.layer(model, trainable().withPlacement(WITH_REPLICAS));
                Batch batch = Batch.of(rank, model);
                ForwardPass pass = layer.forwardForTraining(batch.x, batch.y);
                assertThat(pass.addBalanceLoss(COEFFICIENT)).isCloseTo(model.balanceLoss(), within(1e-4));
                pass.backward(batch.dy, batch.dx);
                double[] found = expected.assertFound(rank, layer, batch.dx);
                assertThat(rank.download(batch.y)).isDeepEqualTo(rank.forward(layer, model.type, rank.share(model.x)));
                return found;
            });
            assertThat(copies).allSatisfy(copy -> assertThat(copy).isEqualTo(copies.getFirst()));
        }
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void microBatchesAddUpInAGraphAndEachStepStartsAfresh(Device device) {
        var model = new TestModel(Family.DEEPSEEK_V3, DataType.BF16, 1);
        var expected = new Expected(model, 0);
        StepConfig steps = model.steps().forTraining(2);
        ThreadRanks.check(device, 3, steps.groupConfig(3), rank -> {
            MoeLayer layer = rank.layer(model, trainable());
            Workspace workspace = Workspace.open(rank.group, steps);
            Batch all = Batch.of(rank, model);
            Batch first = all.rows(0, all.x.rows() / 2);
            Batch second = all.rows(first.x.rows(), all.x.rows() - first.x.rows());
            DeviceGraph graph = rank.capture(() -> {
                ForwardPass early = layer.forwardForTraining(workspace, first.x, first.y);
                ForwardPass late = layer.forwardForTraining(workspace, second.x, second.y);
                early.accumulate(first.dy, first.dx);
                late.backward(second.dy, second.dx);
            });
            graph.replay();
            graph.replay();
            var _ = expected.assertFound(rank, layer, all.dx);
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void misuseOfAPassIsRefused(Device device) {
        var model = new TestModel(Family.MIXTRAL, device);
        StepConfig steps = model.steps().forTraining(1);
        ThreadRanks.check(device, 1, steps.groupConfig(1), rank -> {
            MoeLayer layer = rank.layer(model, trainable());
            Workspace workspace = Workspace.open(rank.group, steps);
            Batch batch = Batch.of(rank, model);
            Tensor sameAsX = batch.x.sliceRows(0, batch.x.rows());
            assertThatThrownBy(() -> layer.forwardForTraining(batch.x, sameAsX)).hasMessageContaining("y overlaps x");
            assertThatThrownBy(() -> layer.forwardForTraining(batch.x.sliceRows(0, 2), batch.x.sliceRows(1, 2)))
                    .hasMessageContaining("y overlaps x");
            ForwardPass pass = layer.forwardForTraining(workspace, batch.x, batch.y);
            assertThatThrownBy(() -> layer.forwardForTraining(workspace, batch.x, batch.y))
                    .hasMessageContaining("which is the most");
            assertThatThrownBy(() -> layer.rebalance(Balancing.withSpareSlots(0)))
                    .hasMessageContaining("while a pass is open");
            assertThatThrownBy(() -> pass.backward(batch.dy.sliceRows(0, 1), batch.dx))
                    .hasMessageContaining("dy is");
            assertThatThrownBy(() -> pass.backward(batch.dy, sameAsX)).hasMessageContaining("dx overlaps x");
            assertThatThrownBy(() -> pass.backward(batch.dy, batch.dy.sliceRows(0, batch.dy.rows())))
                    .hasMessageContaining("dx overlaps dy");
            pass.backward(batch.dy, batch.dx);
            assertThatThrownBy(() -> pass.backward(batch.dy, batch.dx)).hasMessageContaining("the pass is closed");
            layer.forwardForTraining(workspace, batch.x, batch.y).close();
            assertThat(layer.rebalance(Balancing.withSpareSlots(0)).moves()).isEmpty();
        });
    }
}
