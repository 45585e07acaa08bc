package io.deepep.contract.device;

import static io.deepep.DataType.BF16;
import static io.deepep.DataType.I32;
import static io.deepep.contract.harness.Backend.ONE_BUILD;
import static io.deepep.contract.settings.Tags.MEMCHECK;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.deepep.DeviceGraph;
import io.deepep.DeviceStream;
import io.deepep.MoeException.Kind;
import io.deepep.MoeException.Remedy;
import io.deepep.Placement;
import io.deepep.contract.data.Data;
import io.deepep.contract.fixtures.EchoLayer;
import io.deepep.contract.fixtures.Failure;
import io.deepep.contract.harness.Backend;
import io.deepep.contract.harness.BackendTest;
import io.deepep.contract.reference.Matrix;
import io.deepep.contract.scenarios.Graphs;
import io.deepep.contract.tensors.Expected;
import io.deepep.contract.tensors.GuardedTensor;
import io.deepep.contract.tensors.Memory;
import io.deepep.contract.tensors.Spacing;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;

/** Checks that calls of normal mode can be captured in graphs and replayed. */
class GraphTest {
    @BackendTest
    @Tag(MEMCHECK)
    void graphsReplayInAnyOrderWithNewInputsAndEagerCallsBetween(Backend backend) {
        backend.job(2).run(rank -> {
            List<EchoLayer> layers = Stream.of(1, 2, 8)
                    .map(tokens -> new EchoLayer(rank, tokens, tokens))
                    .toList();
            List<DeviceGraph> graphs = layers.stream()
                    .map(layer -> Graphs.capture(rank, layer::enqueue))
                    .toList();
            EchoLayer eager = new EchoLayer(rank, 5, 17);
            for (int which : new int[] {2, 0, 1, 0}) {
                layers.get(which).loadNewInputs();
                eager.loadNewInputs();
                rank.lagIf(1, 5);
                graphs.get(which).replay();
                eager.enqueue();
                layers.get(which).verify();
                eager.verify();
            }
            rank.hostBarrier();
            graphs.forEach(DeviceGraph::close);
        });
    }

    @BackendTest(ONE_BUILD)
    void aGraphMayUseAnEarlierRouteAndReplayManyTimes(Backend backend) {
        backend.job(2).run(rank -> {
            EchoLayer layer = new EchoLayer(rank, 20, 3);
            layer.route();
            layer.currentRoute().rows();
            DeviceGraph graph = Graphs.capture(rank, () -> {
                layer.dispatch();
                rank.group().barrier();
                layer.combine();
            });
            for (int round = 0; round < backend.rounds(50); round++) {
                graph.replay();
            }
            layer.verify();
        });
    }

    @BackendTest(ONE_BUILD)
    void oneGraphMayMakeARouteThatAnotherCloses(Backend backend) {
        backend.job(2).run(rank -> {
            EchoLayer layer = new EchoLayer(rank, 20, 3);
            DeviceGraph first = Graphs.capture(rank, () -> {
                layer.route();
                layer.dispatch();
            });
            DeviceGraph second = Graphs.capture(rank, () -> {
                layer.combine();
                layer.currentRoute().close();
            });
            Matrix contents = Data.junk(BF16, 8, rank.hidden());
            GuardedTensor laterTensor = rank.place(contents);
            for (int round = 0; round < 3; round++) {
                layer.loadNewInputs();
                first.replay();
                second.replay();
                layer.verifySums();
            }
            Expected.exactly("a later tensor", laterTensor, contents).verify();
            rank.hostBarrier();
            second.close();
            if (backend.isCuda()) {
                assertThatIllegalStateException().isThrownBy(first::replay).withMessageContaining("is closed");
            }
        });
    }

    @BackendTest(ONE_BUILD)
    void aCheckThatWasAddedInTheCaptureRefusesReplaysWhileItFails(Backend backend) {
        backend.job(1).run(rank -> {
            DeviceStream stream = rank.group().stream();
            EchoLayer layer = new EchoLayer(rank, 3);
            var isStale = new AtomicBoolean();
            var captures = new ArrayList<OptionalLong>();
            DeviceGraph graph = Graphs.capture(rank, () -> {
                captures.add(stream.captureId());
                stream.checkBeforeReplay(() -> {
                    if (isStale.get()) {
                        throw new IllegalStateException("stale");
                    }
                });
                layer.enqueue();
            });
            graph.replay();
            assertThat(captures.getFirst()).isPresent();
            assertThat(stream.captureId()).isEmpty();

            isStale.set(true);
            assertThatIllegalStateException().isThrownBy(graph::replay).withMessage("stale");
            isStale.set(false);
            layer.loadNewInputs();
            graph.replay();
            layer.verify();
        });
    }

    @BackendTest(ONE_BUILD)
    void aReplayFollowsANewPlacement(Backend backend) {
        backend.job(2).run(rank -> {
            EchoLayer layer = new EchoLayer(rank, 25, 25);
            DeviceGraph graph = Graphs.capture(rank, layer::enqueue);
            graph.replay();
            layer.verify();

            rank.group().setPlacement(Placement.of(4, new int[][] {{3, 0}, {2, 1}}));
            layer.loadNewInputs();
            graph.replay();
            layer.verify();
        });
    }

    @BackendTest(ONE_BUILD)
    void aGraphKeepsTheRoomThatItCopiesOutsideTensorsThrough(Backend backend) {
        backend.job(2).outsideMiB(1).run(rank -> {
            rank.tensors().use(Memory.OUTSIDE, Spacing.DENSE);
            EchoLayer layer = new EchoLayer(rank, 25, 25);
            DeviceGraph graph = Graphs.capture(rank, layer::enqueue);

            rank.tensors().use(Memory.WINDOW, Spacing.DENSE);
            Matrix contents = Data.junk(BF16, 8, rank.hidden());
            List<GuardedTensor> laterTensors =
                    Stream.generate(() -> rank.place(contents)).limit(16).toList();
            graph.replay();
            layer.verify();
            laterTensors.forEach(tensor ->
                    Expected.exactly("a later tensor", tensor, contents).verify());
        });
    }

    @BackendTest(ONE_BUILD)
    void badInputInOneReplayLeavesTheNextRight(Backend backend) {
        backend.job(2).run(rank -> {
            EchoLayer layer = new EchoLayer(rank, 6, 6);
            DeviceGraph graph = Graphs.capture(rank, layer::enqueue);
            if (rank.index() == 0) {
                layer.ids().write(Matrix.ofBits(I32, 6, 2, (token, slot) -> 77));
            }
            Failure.ofCall(rank, graph::replay)
                    .is(Kind.BAD_INPUT, Remedy.CONTINUE)
                    .blames(0)
                    .mentions(77);

            layer.loadNewInputs();
            graph.replay();
            layer.verify();
        });
    }
}
