package io.deepep.contract.failure;

import static io.deepep.contract.harness.Backend.ONE_BUILD;
import static io.deepep.contract.harness.Backend.ONE_BUILD_PROCESSES;

import io.deepep.MoeException.Kind;
import io.deepep.MoeException.Remedy;
import io.deepep.contract.fixtures.Failure;
import io.deepep.contract.fixtures.Lanes;
import io.deepep.contract.fixtures.UnitLayer;
import io.deepep.contract.fixtures.UnitStep;
import io.deepep.contract.harness.Backend;
import io.deepep.contract.harness.BackendTest;
import io.deepep.contract.harness.FaultKind;
import io.deepep.contract.scenarios.RankLoss;
import io.deepep.testing.Slow;
import java.time.Duration;

/** Checks that the survivors name the rank that went missing, and never each other. */
@Slow
class LostRankTest {
    @BackendTest(ONE_BUILD_PROCESSES)
    void aKilledRankIsNamedByAllOthers(Backend backend) {
        assertSurvivorsBlameRank1(backend, FaultKind.KILLED, backend.longDeadline(), Kind.PEER_LOST);
    }

    @BackendTest(value = ONE_BUILD_PROCESSES, quick = false)
    void aRankThatExitsWithoutClosingIsNamedByAllOthers(Backend backend) {
        assertSurvivorsBlameRank1(backend, FaultKind.EXITS, backend.longDeadline(), Kind.PEER_LOST);
    }

    @BackendTest(ONE_BUILD_PROCESSES)
    void aStoppedRankIsNamedByAllOthers(Backend backend) {
        assertSurvivorsBlameRank1(
                backend, FaultKind.STOPPED, Duration.ofSeconds(backend.isCuda() ? 1 : 4), Kind.TIMEOUT);
    }

    @BackendTest(ONE_BUILD)
    void aRankThatClosedItsGroupIsNamedByAllOthers(Backend backend) {
        backend.job(3).run(rank -> {
            UnitLayer layer = UnitLayer.standard(rank, 4);
            layer.route();
            rank.hostBarrier();
            if (rank.index() == 1) {
                rank.group().close();
            }
            rank.hostBarrier();
            if (rank.index() != 1) {
                Failure.ofCall(rank, layer::dispatch)
                        .is(Kind.PEER_LOST, Remedy.RECOVER)
                        .blames(1);
            }
        });
    }

    /** Rank 0 misses only rank 2, which has the longer deadline and is held up by rank 1 in another lane. */
    @BackendTest(ONE_BUILD)
    void aRankThatIsItselfWaitingIsNotNamed(Backend backend) {
        backend.job(3).run(rank -> {
            UnitStep first = UnitStep.standard(rank, Lanes.standard(rank), 1);
            UnitStep second = UnitStep.standard(rank, Lanes.standard(rank), 1);
            rank.hostBarrier();
            switch (rank.index()) {
                case 0 -> {
                    rank.group().setTimeout(Duration.ofSeconds(1));
                    first.sendDispatch();
                    Failure.ofCall(rank, second::dispatch).is(Kind.TIMEOUT).blames(1);
                }
                case 1 -> second.sendDispatch();
                default ->
                    Failure.ofCall(rank, first::dispatch).is(Kind.TIMEOUT).blames(1);
            }
        });
    }

    @BackendTest("cpu-*,cuda-aggressive-processes")
    void aRankThatClosesAfterItsLastCallFailsNobody(Backend backend) {
        for (int round = 0; round < backend.rounds(10); round++) {
            backend.job(3).run(rank -> {
                UnitLayer.standard(rank, rank.index() == 0 ? 0 : 128).assertRunsTo(2.5f);
                rank.group().close();
            });
        }
    }

    /** The ranks dispatch in a loop, so the loss comes in mid-call. */
    private static void assertSurvivorsBlameRank1(Backend backend, FaultKind fault, Duration deadline, Kind kind) {
        backend.job(4).hidden(4096).run(rank -> {
            UnitLayer layer = UnitLayer.standard(rank, 128);
            layer.route();
            layer.dispatch();
            rank.group().synchronize();
            RankLoss.loseRank1(rank, fault, deadline, layer::dispatch)
                    .is(kind, Remedy.RECOVER)
                    .blames(1);
        });
    }
}
