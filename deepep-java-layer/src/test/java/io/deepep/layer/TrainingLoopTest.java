package io.deepep.layer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.deepep.Balancing;
import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.DeviceGraph;
import io.deepep.MoeException;
import io.deepep.Placement;
import io.deepep.Tensor;
import io.deepep.layer.TestModel.Family;
import io.deepep.layer.model.Weight;
import java.util.Arrays;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Checks that gradients stay right, or a call is refused, when a step fails, is captured, or meets a new placement. */
final class TrainingLoopTest {
    private static final Placement SWAPPED = Placement.of(6, new int[][] {{3, 4, 5}, {0, 1, 2}});

    /** One rank's layer and tensors. All ranks have the same batch. */
    private static final class Loop {
        final TestRank rank;
        final MoeLayer layer;
        final Workspace workspace;
        final Tensor x;
        final Tensor y;
        final Tensor dy;
        final Tensor dx;

        Loop(TestRank rank, TestModel model, StepConfig steps) {
            this.rank = rank;
            layer = rank.layer(model, LoadOptions.DEFAULT.withGradients(DataType.F32));
            workspace = Workspace.open(rank.group, steps);
            x = rank.upload(model.type, model.x, TestModel.HIDDEN);
            y = rank.like(x);
            dy = rank.upload(model.type, model.dy, TestModel.HIDDEN);
            dx = rank.like(x);
        }

        ForwardPass forward() {
            return layer.forwardForTraining(workspace, x, y);
        }

        void step() {
            forward().backward(dy, dx);
        }

        double[][] gradient(Weight weight) {
            rank.group.synchronize();
            return rank.download(layer.gradient(weight, 0));
        }

        /** Runs a step, and returns the router's gradient. */
        double[][] routerGradient() {
            step();
            return gradient(Weight.ROUTER);
        }

        /** The CPU finds out at the first replay what a GPU finds during the capture. */
        void captureAndReplay(Runnable work) {
            rank.group.stream().capture(work).replay();
        }
    }

    private static void check(Device device, int ranks, Consumer<Loop> checks) {
        var model = new TestModel(Family.DEEPSEEK_V3, device);
        StepConfig steps = model.steps().forTraining(1);
        ThreadRanks.check(
                device,
                ranks,
                steps.groupConfig(ranks).maxExpertsPerRank(6),
                rank -> checks.accept(new Loop(rank, model, steps)));
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void afterARefusedMicroBatchTheStepMustStartAgain(Device device) {
        check(device, 2, loop -> {
            double[][] clean = loop.routerGradient();
            loop.forward().accumulate(loop.dy, loop.dx);
            Tensor tooMany = loop.rank.group.allocate(loop.x.type(), TestModel.TOKENS + 1, TestModel.HIDDEN);
            assertThatThrownBy(() -> {
                        loop.layer
                                .forwardForTraining(loop.workspace, tooMany, loop.rank.like(tooMany))
                                .accumulate(tooMany, loop.rank.like(tooMany));
                        loop.rank.group.synchronize();
                    })
                    .isInstanceOf(MoeException.class);

            ForwardPass next = loop.forward();
            assertThatThrownBy(() -> next.backward(loop.dy, loop.dx)).hasMessageContaining("discardGradients");
            loop.layer.discardGradients();
            next.backward(loop.dy, loop.dx);
            assertThat(loop.gradient(Weight.ROUTER)).isDeepEqualTo(clean);
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aGraphHoldsAllOfAStepsMicroBatchesOrNone(Device device) {
        check(device, 1, loop -> {
            double[][] clean = loop.routerGradient();
            assertThatThrownBy(() -> loop.captureAndReplay(() -> loop.forward().accumulate(loop.dy, loop.dx)))
                    .hasMessageContaining("must hold all of a step's micro-batches");
            loop.layer.discardGradients();
            DeviceGraph whole = loop.rank.capture(loop::step);
            whole.replay();

            loop.forward().accumulate(loop.dy, loop.dx);
            assertThatThrownBy(whole::replay).hasMessageContaining("while gradients are being accumulated");
            assertThatThrownBy(() -> loop.captureAndReplay(() -> {
                        try (ForwardPass pass = loop.forward()) {
                            pass.backward(loop.dy, loop.dx);
                        }
                    }))
                    .hasMessageContaining("all be in one graph, or in none");

            loop.layer.discardGradients();
            whole.replay();
            assertThat(loop.gradient(Weight.ROUTER)).isDeepEqualTo(clean);
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aGraphFollowsAPlacementOfTheSameFormAndRefusesOthers(Device device) {
        check(device, 2, loop -> {
            DeviceGraph graph = loop.rank.capture(loop::step);
            graph.replay();
            double[][] before = loop.gradient(Weight.ROUTER);
            loop.layer.rebalance(SWAPPED);
            graph.replay();
            assertThat(loop.gradient(Weight.ROUTER)).isDeepEqualTo(before);

            loop.layer.rebalance(Placement.of(6, new int[][] {{0, 1, 2}, {3, 4, 5, 0}}));
            assertThatThrownBy(graph::replay)
                    .hasMessageContaining(
                            loop.rank.index == 0
                                    ? "cannot sum the replicas"
                                    : "captured for 3 local experts, but the rank now holds 4");
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void gradientsMoveWithTheirExperts(Device device) {
        check(device, 2, loop -> {
            loop.step();
            double[][] ofEarlierExpert = loop.gradient(Weight.DOWN);
            loop.layer.rebalance(SWAPPED);
            double[][] moved = loop.gradient(Weight.DOWN);
            loop.step();
            assertThat(moved).isDeepEqualTo(loop.gradient(Weight.DOWN));
            assertThat(Arrays.deepEquals(moved, ofEarlierExpert)).isFalse();
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aPlacementThatWasSetWithoutMovingTheWeightsIsRefused(Device device) {
        check(device, 2, loop -> {
            DeviceGraph graph = loop.rank.capture(loop::step);
            graph.replay();
            double[][] before = loop.gradient(Weight.ROUTER);
            Placement own = loop.layer.experts().placement();
            loop.layer.experts().setPlacement(SWAPPED);
            assertThatThrownBy(loop::step).hasMessageContaining("without moving the weights");
            assertThatThrownBy(graph::replay).hasMessageContaining("without moving the weights");
            loop.layer.experts().setPlacement(own);
            assertThat(loop.routerGradient()).isDeepEqualTo(before);
        });
    }

    @Test
    void resumingInTheSameGroupKeepsMicroBatchesAndPasses() {
        check(Device.cpu(), 2, loop -> {
            loop.forward().accumulate(loop.dy, loop.dx);
            double[][] ofTwo = loop.routerGradient();
            loop.forward().accumulate(loop.dy, loop.dx);
            ForwardPass open = loop.forward();
            assertThat(loop.layer.resume(loop.rank.group.admit())).isEmpty();
            assertThatThrownBy(() -> loop.layer.rebalance(Balancing.withSpareSlots(0)))
                    .hasMessageContaining("while a pass is open");
            open.backward(loop.dy, loop.dx);
            assertThat(loop.gradient(Weight.ROUTER)).isDeepEqualTo(ofTwo);
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aBalanceLossThatFailsAddsNoGradient(Device device) {
        check(device, 1, loop -> {
            double[][] clean = loop.routerGradient();
            loop.captureAndReplay(() -> {
                ForwardPass pass = loop.forward();
                assertThatThrownBy(() -> pass.addBalanceLoss(1)).hasMessageContaining("cannot be captured");
                pass.backward(loop.dy, loop.dx);
            });
            assertThat(loop.gradient(Weight.ROUTER)).isDeepEqualTo(clean);
        });
    }

    @Test
    void aResultThatCannotBeWrittenIsRefusedBeforeTheStepBegins() {
        check(Device.cpu(), 2, loop -> {
            double[][] clean = loop.routerGradient();
            Tensor closed = loop.rank.like(loop.x);
            closed.close();
            Tensor readOnly = Tensor.of(loop.y.segment().asReadOnly(), loop.y.type(), loop.y.rows(), loop.y.columns());
            if (loop.rank.index == 1) {
                assertThatThrownBy(() -> loop.layer.forward(loop.workspace, loop.x, closed))
                        .hasMessage("y is closed");
            }
            ForwardPass pass = loop.forward();
            if (loop.rank.index == 1) {
                assertThatThrownBy(() -> pass.backward(loop.dy, readOnly)).hasMessageContaining("dx is read-only");
            }
            pass.backward(loop.dy, loop.dx);
            assertThat(loop.gradient(Weight.ROUTER)).isDeepEqualTo(clean);
        });
    }
}
