package io.deepep.layer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.DeviceGraph;
import io.deepep.MoeConfig;
import io.deepep.MoeException;
import io.deepep.Placement;
import io.deepep.Tensor;
import io.deepep.layer.TestModel.Family;
import io.deepep.layer.model.MoeBlock;
import io.deepep.layer.model.Weight;
import io.deepep.layer.model.WeightSource;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

final class ForwardTest {
    private static final Placement WITH_REPLICAS = Placement.of(6, new int[][] {{5, 0, 1}, {2, 0}, {3, 4, 0, 2}});

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void everyArchitectureMatchesThePlainReference(Device device) {
        for (Family family : Family.values()) {
            var model = new TestModel(family, device);
            List<double[][]> y = ThreadRanks.run(
                    device,
                    3,
                    model.steps().groupConfig(3),
                    rank -> rank.forward(rank.layer(model, LoadOptions.DEFAULT), model.type, rank.share(model.x)));
            Numbers.assertClose(family.name(), Numbers.concatenated(y), model.forward(model.x), model.type);
        }
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void theBitsDependOnNeitherTheRanksNorThePlacementNorTheMode(Device device) {
        var model = new TestModel(Family.DEEPSEEK_V3, DataType.BF16, 1);
        double[][] alone = everyWay(device, 1, model, LoadOptions.DEFAULT);
        Numbers.assertClose("y", alone, model.forward(model.x), model.type);
        assertThat(everyWay(device, 7, model, LoadOptions.DEFAULT)).isDeepEqualTo(alone);
        assertThat(everyWay(device, 3, model, LoadOptions.DEFAULT.withPlacement(WITH_REPLICAS)))
                .isDeepEqualTo(alone);
    }

    private static double[][] everyWay(Device device, int ranks, TestModel model, LoadOptions options) {
        StepConfig steps = model.steps();
        MoeConfig.Builder config = steps.groupConfig(ranks, steps.onLane()).maxExpertsPerRank(6);
        return Numbers.concatenated(ThreadRanks.run(device, ranks, config, rank -> {
            MoeLayer layer = rank.layer(model, options);
            double[][] exact = rank.forward(layer, model.type, rank.share(model.x));
            for (StepConfig mode : List.of(steps, steps.onLane())) {
                Tensor inPlace = rank.upload(model.type, rank.share(model.x), TestModel.HIDDEN);
                layer.forward(Workspace.open(rank.group, mode), inPlace, inPlace);
                rank.group.synchronize();
                assertThat(rank.download(inPlace)).isDeepEqualTo(exact);
            }
            return exact;
        }));
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aNanInATokenReachesItsWholeResultAndNoOther(Device device) {
        var model = new TestModel(Family.MIXTRAL, device);
        StepConfig steps = model.steps();
        ThreadRanks.check(device, 2, steps.groupConfig(2, steps.onLane()), rank -> {
            MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT);
            double[][] expected = rank.forward(layer, model.type, model.x);
            Arrays.fill(expected[9], Double.NaN);
            double[][] tokens = Arrays.stream(model.x).map(double[]::clone).toArray(double[][]::new);
            tokens[9][4] = Double.NaN;
            for (StepConfig mode : List.of(steps, steps.onLane())) {
                Tensor inPlace = rank.upload(model.type, tokens, TestModel.HIDDEN);
                layer.forward(Workspace.open(rank.group, mode), inPlace, inPlace);
                rank.group.synchronize();
                assertThat(Arrays.deepToString(rank.download(inPlace))).isEqualTo(Arrays.deepToString(expected));
            }
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aNanInAnyTrainableWeightReachesTheResult(Device device) {
        for (Family family : List.of(Family.DEEPSEEK_V3, Family.GPT_OSS)) {
            var model = new TestModel(family, device);
            ThreadRanks.check(device, 1, model.steps().groupConfig(1), rank -> {
                MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT);
                for (Weight weight : model.block.weights().stream()
                        .filter(Weight::isTrainable)
                        .toList()) {
                    rank.train(layer, model);
                    for (int id = 0; id < (weight.isRouted() ? layer.room() : 1); id++) {
                        double[][] values = rank.download(layer.weight(weight, id));
                        values[0][0] = Double.NaN;
                        rank.write(layer.weight(weight, id), values);
                    }
                    assertThat(Arrays.asList(rank.forward(layer, model.type, model.x)))
                            .as("y with a NaN in %s of %s", weight, family)
                            .allMatch(row -> Double.isNaN(row[0]));
                }
            });
        }
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void twoLayersThatShareAWorkspaceAreOneGraphInEitherMode(Device device) {
        var first = new TestModel(Family.GPT_OSS, DataType.BF16, 1);
        var second = new TestModel(Family.GPT_OSS, DataType.BF16, 2);
        StepConfig steps = first.steps();
        ThreadRanks.check(device, 3, steps.groupConfig(3, steps.onLane()), rank -> {
            List<MoeLayer> layers =
                    List.of(rank.layer(first, LoadOptions.DEFAULT), rank.layer(second, LoadOptions.DEFAULT));
            Tensor x = rank.upload(first.type, rank.share(first.x), TestModel.HIDDEN);
            for (StepConfig mode : List.of(steps, steps.onLane())) {
                Workspace workspace = Workspace.open(rank.group, mode);
                DeviceGraph graph = rank.capture(() -> layers.forEach(layer -> layer.forward(workspace, x, x)));
                for (double[][] tokens : List.of(rank.share(first.x), rank.share(second.x))) {
                    double[][] expected = rank.forward(
                            layers.getLast(), first.type, rank.forward(layers.getFirst(), first.type, tokens));
                    rank.write(x, tokens);
                    graph.replay();
                    rank.group.synchronize();
                    assertThat(rank.download(x)).isDeepEqualTo(expected);
                }
            }
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void twoBatchesRunOnLanesWithStreamsOfTheirOwn(Device device) {
        var model = new TestModel(Family.DEEPSEEK_V3, device);
        StepConfig steps = model.steps().onLane();
        ThreadRanks.check(device, 2, steps.groupConfig(2, steps), rank -> {
            MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT);
            List<double[][]> tokens = List.of(model.x, model.dy);
            List<Tensor> batches = tokens.stream()
                    .map(rows -> rank.upload(model.type, rows, TestModel.HIDDEN))
                    .toList();
            List<Workspace> workspaces = List.of(Workspace.open(rank.group, steps), Workspace.open(rank.group, steps));
            rank.group.hostBarrier();
            workspaces.forEach(workspace -> workspace.lane().orElseThrow().setStream(rank.group.newStream()));
            rank.group.hostBarrier();
            for (int i = 0; i < 2; i++) {
                layer.forward(workspaces.get(i), batches.get(i), batches.get(i));
            }
            rank.group.synchronize();
            for (int i = 0; i < 2; i++) {
                Numbers.assertClose("y", rank.download(batches.get(i)), model.forward(tokens.get(i)), model.type);
            }
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void tooManyTokensOrRowsOnOneRankFailOnAllAndLeaveTheLayerUsable(Device device) {
        var model = new TestModel(Family.OLMOE, device);
        StepConfig steps = StepConfig.of(model.block, 4).withTokenType(model.type);
        ThreadRanks.check(device, 2, steps.groupConfig(2, steps.onLane()), rank -> {
            MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT);
            double[][] four = Arrays.copyOf(model.x, 4);
            Map<StepConfig, Integer> tokens = new LinkedHashMap<>();
            tokens.put(steps, 5);
            tokens.put(steps.onLane(), 5);
            tokens.put(steps.withRowCapacity(1), 4);
            tokens.forEach((mode, count) -> {
                Workspace workspace = Workspace.open(rank.group, mode);
                Tensor x =
                        rank.upload(model.type, Arrays.copyOf(model.x, rank.index == 1 ? count : 4), TestModel.HIDDEN);
                MoeException failure = catchThrowableOfType(MoeException.class, () -> {
                    layer.forward(workspace, x, x);
                    rank.group.synchronize();
                });
                assertThat(failure.kind()).isEqualTo(MoeException.Kind.BAD_INPUT);
                Numbers.assertClose("y", rank.forward(layer, model.type, four), model.forward(four), model.type);
            });
        });
    }

    @Test
    void aBatchOfAnySizePastTheLimitIsRefusedAndLeavesTheGroupUsable() {
        MoeBlock block = MoeBlock.of(2, 1, 2, 1).withSharedWidth(4096);
        StepConfig steps = StepConfig.of(block, 4).withTokenType(DataType.F32);
        WeightSource zeros = (weight, _) -> zeros(weight.rows(block), weight.columns(block));
        ThreadRanks.check(Device.cpu(), 2, steps.groupConfig(2, steps, steps.onLane()), rank -> {
            MoeLayer layer = rank.keep(MoeLayer.of(rank.group, block, zeros, LoadOptions.DEFAULT));
            Tensor x = zeros(rank.index == 1 ? 100_000 : 1, 2);
            for (StepConfig mode : List.of(steps, steps.onLane())) {
                Workspace workspace = Workspace.open(rank.group, mode);
                MoeException failure = catchThrowableOfType(MoeException.class, () -> layer.forward(workspace, x, x));
                assertThat(failure.remedy()).isEqualTo(MoeException.Remedy.CONTINUE);
                assertThat(failure).hasMessageContaining("100000");
            }
            Workspace smaller =
                    Workspace.open(rank.group, StepConfig.of(block, 2).withTokenType(DataType.F32));
            assertThatThrownBy(() -> layer.forward(smaller, zeros(3, 2), zeros(3, 2)))
                    .hasMessage("x has 3 rows, but may have at most 2");
            Tensor beyondTheWindow = zeros(4 << 20, 2);
            assertThatThrownBy(() -> layer.forward(beyondTheWindow, beyondTheWindow))
                    .hasMessage("x has 4194304 rows, but may have at most 4");
            assertThat(rank.forward(layer, DataType.F32, new double[][] {{1, 2}}))
                    .isDeepEqualTo(new double[1][2]);
        });
    }

    private static Tensor zeros(int rows, int columns) {
        return Tensor.of(MemorySegment.ofArray(new float[rows * columns]), DataType.F32, rows, columns);
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void misuseIsRefusedBeforeAnythingIsSent(Device device) {
        var model = new TestModel(Family.MIXTRAL, DataType.BF16, 1);
        ThreadRanks.check(device, 1, model.steps().groupConfig(1, model.steps().onLane()), rank -> {
            MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT);
            Workspace lane = Workspace.open(rank.group, model.steps().onLane());
            Workspace wider = Workspace.open(rank.group, StepConfig.of(MoeBlock.of(6, 2, 13, 6), 4));
            Tensor x = rank.upload(model.type, model.x, TestModel.HIDDEN);
            Tensor wide = rank.upload(DataType.F32, model.x, TestModel.HIDDEN);
            long free = rank.group.freeBytes();
            assertThatThrownBy(() -> layer.forward(lane, x, x.sliceRows(0, 3)))
                    .hasMessageContaining("must be BF16 or F32 [17, 13]");
            assertThatThrownBy(() -> layer.forward(lane, wide, wide)).hasMessageContaining("must be BF16 [17, 13]");
            assertThatThrownBy(() -> layer.forward(wider, x, x)).hasMessageContaining("the workspace is for");
            assertThatThrownBy(() -> layer.forwardForTraining(x, wide))
                    .hasMessageContaining("LoadOptions.withGradients");
            assertThatThrownBy(() -> layer.weight(Weight.GATE_BIAS, 0))
                    .hasMessageContaining("must be one of [ROUTER, GATE, UP, DOWN]");
            assertThatThrownBy(() -> model.steps().onLane().forTraining(1)).hasMessageContaining("needs normal mode");

            layer.forward(lane, x, wide);
            layer.forward(x, wide);
            rank.group.synchronize();
            Numbers.assertClose("y", rank.download(wide), model.forward(model.x), model.type);
            assertThat(rank.group.freeBytes()).isEqualTo(free);
            layer.close();
            assertThatThrownBy(() -> layer.forward(x, x)).hasMessage("the layer is closed");
        });
    }
}
