package io.deepep.contract.failure;

import static io.deepep.DataType.I32;
import static io.deepep.contract.harness.Backend.ONE_BUILD;
import static io.deepep.contract.harness.Backend.ONE_PER_DEVICE;
import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.GroupStatistics;
import io.deepep.MoeException.Kind;
import io.deepep.MoeException.Remedy;
import io.deepep.Tensor;
import io.deepep.contract.fixtures.EchoStep;
import io.deepep.contract.fixtures.Failure;
import io.deepep.contract.fixtures.Lanes;
import io.deepep.contract.fixtures.UnitLayer;
import io.deepep.contract.harness.Backend;
import io.deepep.contract.harness.BackendTest;
import io.deepep.contract.harness.Rank;
import io.deepep.contract.system.Polling;
import java.io.Serializable;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.CompletableFuture;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;

/** Checks that an interrupt ends any call that waits for a peer, and that the peer then sees a lost rank. */
class InterruptTest {
    private interface Wait extends Serializable {
        /** Prepares on every rank what rank 0 then calls first, and alone. */
        ThrowingCallable prepare(Rank rank);
    }

    @BackendTest(ONE_BUILD)
    void anInterruptEndsACallOfNormalMode(Backend backend) {
        assertEnds(backend, rank -> UnitLayer.standard(rank, 4)::route);
    }

    @BackendTest(ONE_PER_DEVICE)
    void anInterruptEndsALanesReceiveACollectiveAndAnOpening(Backend backend) {
        assertEnds(backend, rank -> EchoStep.onNewLane(rank, 4, 4)::dispatch);
        assertEnds(
                backend,
                rank -> () -> rank.group().broadcast(Tensor.of(MemorySegment.ofArray(new int[1]), I32, 1, 1), 1));
        assertEnds(backend, rank -> () -> rank.group().openLane(Lanes.STANDARD));
    }

    private static void assertEnds(Backend backend, Wait wait) {
        backend.job(2).run(rank -> {
            ThrowingCallable call = wait.prepare(rank);
            rank.hostBarrier();
            if (rank.index() == 0) {
                Thread caller = Thread.currentThread();
                GroupStatistics before = rank.group().statistics();
                CompletableFuture<Void> interrupting = CompletableFuture.runAsync(() -> {
                    Polling.await(
                            "the call to wait",
                            () -> !rank.group()
                                    .statistics()
                                    .since(before)
                                    .waitedFor(1)
                                    .isZero());
                    caller.interrupt();
                });
                Failure failure = Failure.ofCall(rank, call);
                assertThat(Thread.interrupted()).as("the flag is kept").isTrue();
                interrupting.join();
                failure.is(Kind.ABORTED, Remedy.CLOSE).blames(0).mentions("interrupted");
                Failure.of(rank.group()::synchronize).is(Kind.ABORTED).mentions("interrupted");
            }
            rank.hostBarrier();
            if (rank.index() == 1) {
                // The same call may still succeed. Another one could be found out of step before the abort is known.
                Failure.ofCall(rank, () -> {
                            call.call();
                            rank.group().barrier();
                            rank.group().barrier();
                        })
                        .is(Kind.PEER_LOST, Remedy.RECOVER)
                        .blames(0);
            }
        });
    }
}
