package io.deepep.contract.recovery;

import static io.deepep.DataType.I32;
import static io.deepep.contract.harness.Backend.ONE_BUILD;
import static io.deepep.contract.harness.Nodes.ONE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.deepep.Device;
import io.deepep.ExpertGroup;
import io.deepep.ExpertSet;
import io.deepep.ExpertSetConfig;
import io.deepep.MoeConfig;
import io.deepep.MoeException;
import io.deepep.MoeException.Kind;
import io.deepep.MoeException.Remedy;
import io.deepep.Placement;
import io.deepep.Rendezvous;
import io.deepep.Tensor;
import io.deepep.contract.fixtures.CheckedSteps;
import io.deepep.contract.fixtures.CheckedSteps.Mode;
import io.deepep.contract.fixtures.Failure;
import io.deepep.contract.harness.Backend;
import io.deepep.contract.harness.BackendTest;
import io.deepep.contract.harness.FaultKind;
import io.deepep.contract.harness.Job;
import io.deepep.contract.harness.Participant;
import io.deepep.contract.harness.Rank;
import io.deepep.contract.reference.Matrix;
import io.deepep.contract.scenarios.RankLoss;
import io.deepep.contract.settings.Settings;
import java.time.Duration;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Checks that a group takes in ranks that it never had, and lets ranks leave. */
class GrowingTest {
    private static final int EXPERTS = 8;

    @BackendTest(ONE_BUILD)
    void aGroupGrowsFromTwoRanksToFourAndLetsRank0Leave(Backend backend) {
        job(backend, 4, 2).runUnjoined(participant -> {
            Rank rank = participant.joinOrAwaitAdmission();
            if (rank.index() < 2) {
                assertThat(rank.group().ranks()).isEqualTo(4);
                assertThat(rank.group().members()).containsExactly(0, 1);
                assertWorks(rank);
                rank.group().openExperts(ExpertSetConfig.of(2, 1, 8));
            }
            rank = RankLoss.admitAll(rank);
            ExpertSet layer = rank.group().expertSet(1);
            assertThat(layer.placement()).isEqualTo(Placement.of(2, new int[][] {{0}, {1}, {}, {}}));
            assertThat(rank.group().placement()).isEqualTo(Placement.of(EXPERTS, new int[][] {
                {0, 1, 2, 3}, {4, 5, 6, 7}, {}, {}
            }));
            spreadOver(rank, List.of(0, 1, 2, 3));
            assertWorks(rank);

            spreadOver(rank, List.of(1, 2, 3));
            if (rank.index() == 0) {
                Failure.of(rank.group()::leave)
                        .is(Kind.BAD_INPUT, Remedy.CONTINUE)
                        .mentions("expert 0 of set 1");
            } else {
                assertThat(rank.admit()).isSameAs(rank);
            }
            layer.setPlacement(Placement.of(2, new int[][] {{}, {1}, {}, {0}}));
            if (rank.index() == 0) {
                rank.group().leave();
                rank.hostBarrier();
                return;
            }
            rank = rank.admit();
            rank.hostBarrier(); // Rank 0 frees its memory, which may wait for the whole GPU.
            assertThat(rank.group().members()).containsExactly(1, 2, 3);
            assertWorks(rank);
        });
    }

    @BackendTest(value = "cpu-*", nodes = ONE)
    void ranksThatHoldTheLastReplicasOfAnExpertStay(Backend backend) {
        job(backend, 3, 3).run(first -> {
            first.group().setPlacement(Placement.of(EXPERTS, new int[][] {{0, 1, 2, 3, 4, 6, 7}, {5}, {5}}));
            if (first.index() == 0) {
                assertThat(first.group().admit()).isSameAs(first.group());
            } else {
                Failure.of(first.group()::leave)
                        .is(Kind.BAD_INPUT, Remedy.CONTINUE)
                        .concerns(1, 2)
                        .mentions("expert 5 of set 0, the default set");
            }
            if (first.index() == 1) {
                first.group().leave();
                assertWorks(first.participant().rejoin());
            } else {
                Rank rank = first.admit();
                assertWorks(RankLoss.admitAll(rank));
            }
        });
    }

    /** Silent ranks would leave rank 2 without a quorum. */
    @BackendTest(value = "cpu-*", nodes = ONE)
    void theLastRankCarriesOnWhenAllOthersLeaveAtOnce(Backend backend) {
        job(backend, 3, 3).run(first -> {
            spreadOver(first, List.of(2));
            if (first.index() < 2) {
                first.group().leave();
                return;
            }
            Rank rank = first.admit().recover(Duration.ofDays(1));
            assertThat(rank.group().members()).containsExactly(2);
            assertWorks(rank);
            rank.group().leave();
        });
    }

    @BackendTest(value = "cpu-*", nodes = ONE)
    void aNewRankThatDoesNotFitFailsAlone(Backend backend) {
        job(backend, 4, 2)
                .adjust((rank, config) -> config.initialRanks(2).hidden(rank == 2 ? 256 : 128))
                .runUnjoined(participant -> {
                    if (participant.index() == 2) {
                        Failure.of(participant::joinOrAwaitAdmission)
                                .is(Kind.CONFIG_MISMATCH)
                                .blames(2)
                                .mentions("hidden", 128, 256);
                        participant.hostBarrier();
                        return;
                    }
                    Rank rank = participant.joinOrAwaitAdmission();
                    while (rank.group().members().size() < 3) {
                        rank = admitSoon(rank);
                    }
                    participant.hostBarrier();
                    assertThat(rank.group().isRankWaiting()).isFalse();
                    assertThat(rank.admit().group().members()).containsExactly(0, 1, 3);
                    assertWorks(rank);
                });
    }

    @BackendTest(value = "cpu-*", nodes = ONE)
    void aNewRankWithAMembersNumberFailsAlone(Backend backend) {
        job(backend, 3, 2).runUnjoined(participant -> {
            if (participant.index() == 2) {
                return;
            }
            Rank rank = participant.joinOrAwaitAdmission();
            CompletableFuture<Failure> twin = rank.index() == 1
                    ? CompletableFuture.supplyAsync(() -> Failure.of(participant::rejoin), Thread.ofPlatform()::start)
                    : CompletableFuture.completedFuture(null);
            while (!participant.gather(rank.group().isRankWaiting()).contains(true)) {
                Thread.sleep(5);
            }
            assertThat(rank.admit()).isSameAs(rank);
            if (rank.index() == 1) {
                twin.join().is(Kind.CONFIG_MISMATCH).concerns(1).mentions("number is 1", "lacks rank 2");
            }
            assertWorks(rank);
        });
    }

    /** A set takes more of the window with each member, and rank 0's window is too small for its sets with two. */
    @BackendTest(value = "cpu-*", nodes = ONE)
    void aNewRankWaitsWhileAMemberLacksTheMemoryForIt(Backend backend) {
        backend.job(2)
                .adjust((rank, config) ->
                        config.initialRanks(1).maxExpertsPerRank(4096).windowBytes(rank == 0 ? 1 : 16 << 20))
                .runUnjoined(participant -> {
                    Rank rank = participant.joinOrAwaitAdmission();
                    if (rank.index() == 0) {
                        rank = admitOnlyOnceSetsAreClosed(rank);
                    }
                    assertThat(rank.group().members()).containsExactly(0, 1);
                    assertWorks(rank);
                });
    }

    private static Rank admitOnlyOnceSetsAreClosed(Rank first) throws InterruptedException {
        Failure.of(() -> {
                    while (true) {
                        first.group().openExperts(ExpertSetConfig.of(2, 1, 8));
                    }
                })
                .is(Kind.OUT_OF_MEMORY, Remedy.CONTINUE);
        int sets = first.group().expertSets().size();
        while (!first.group().isRankWaiting()) {
            Thread.sleep(5);
        }
        Rank rank = first.admit();
        assertThat(rank).isNotSameAs(first);
        assertThat(rank.group().members()).containsExactly(0);
        assertThat(rank.group().expertSets()).hasSize(sets);
        rank.group().expertSets().forEach(ExpertSet::close);
        return RankLoss.admitAll(rank);
    }

    @BackendTest(value = "cpu-*", nodes = ONE)
    void aNewRankIsToldThatRank0MustComeFirst(Backend backend) {
        Job job = job(backend, 3, 2)
                .adjust((rank, config) -> config.initialRanks(2)
                        .maxExpertsPerRank(EXPERTS)
                        .timeout(Duration.ofMillis(rank == 2 ? 300 : 90_000)));
        job.runUnjoined(participant -> {
            if (participant.index() == 2) {
                participant.hostBarrier(); // The others pass this one before they join.
                participant.hostBarrier();
                Failure.of(() -> ExpertGroup.join(participant.rendezvous(), participant.device(), participant.config()))
                        .is(Kind.TIMEOUT)
                        .mentions("until a rank 0 has rejoined");
                return;
            }
            Rank rank = participant.joinOrAwaitAdmission();
            spreadOver(rank, List.of(1));
            if (rank.index() == 0) {
                rank.group().leave();
            } else {
                assertThat(rank.admit().group().members()).containsExactly(1);
            }
            participant.hostBarrier();
        });
    }

    @BackendTest(value = "cpu-processes", quick = false)
    void aNewRankThatIsKilledAtAnyMomentCostsTheOthersNothing(Backend backend) {
        Duration delay = someDelay(400);
        job(backend, 3, 2).runUnjoined(participant -> {
            if (participant.index() == 2) {
                participant.injectFault(FaultKind.KILLED, delay);
                serveUntilKilled(participant);
            }
            Rank rank = participant.joinOrAwaitAdmission();
            boolean isOver = false;
            while (!isOver) {
                try {
                    rank = admitSoon(rank);
                    isOver = rank.group().members().size() == 2 && allKnowOfTheFault(rank);
                } catch (MoeException e) {
                    rank = recoverWithout(rank, e, 2);
                }
            }
            assertWorks(rank);
        });
    }

    private static void serveUntilKilled(Participant participant) {
        Rank rank = participant.joinOrAwaitAdmission();
        while (true) {
            rank = admitSoon(rank);
        }
    }

    private static boolean allKnowOfTheFault(Rank rank) {
        int faults = rank.participant().faultsSoFar();
        Tensor word = rank.place(Matrix.ofBits(I32, 1, 1, (_, _) -> faults)).tensor();
        rank.group().broadcast(word, 0);
        return rank.tensors().download(word).bits(0, 0) == 1;
    }

    @BackendTest(value = "cpu-processes", quick = false)
    void aRankThatIsKilledWhileItLeavesLosesNothing(Backend backend) {
        Duration delay = someDelay(10);
        job(backend, 3, 3).run(first -> {
            spreadOver(first, List.of(1, 2));
            first.hostBarrier();
            if (first.index() == 0) {
                first.participant().injectFault(FaultKind.KILLED, delay);
                first.group().leave();
                Thread.sleep(Duration.ofDays(1));
            }
            Rank rank;
            try {
                rank = first.admit();
            } catch (MoeException e) {
                rank = recoverWithout(first, e, 0);
            }
            assertThat(rank.group().members()).containsExactly(1, 2);
            assertWorks(rank);
        });
    }

    @Test
    void moreInitialRanksThanRanksAreRefused() {
        MoeConfig config = MoeConfig.builder()
                .experts(4)
                .topK(1)
                .hidden(8)
                .maxTokensPerRank(1)
                .initialRanks(3)
                .build();
        assertThatIllegalArgumentException()
                .isThrownBy(() -> ExpertGroup.join(Rendezvous.forThreads(2).getFirst(), Device.cpu(), config))
                .withMessageContainingAll("initialRanks", "3", "2");
    }

    private static Duration someDelay(int mostMillis) {
        return Duration.ofMillis(new SplittableRandom(Settings.SEED).nextInt(mostMillis));
    }

    private static Rank recoverWithout(Rank rank, MoeException cause, int killed) {
        new Failure(cause).is(Kind.PEER_LOST, Remedy.RECOVER).blames(killed);
        return rank.recover(Duration.ofDays(1));
    }

    private static Job job(Backend backend, int ranks, int initialRanks) {
        return backend.job(ranks)
                .experts(EXPERTS)
                .adjust((_, config) -> config.initialRanks(initialRanks).maxExpertsPerRank(EXPERTS));
    }

    private static Rank admitSoon(Rank rank) {
        LockSupport.parkNanos(20_000_000);
        return rank.admit();
    }

    private static void spreadOver(Rank rank, List<Integer> holders) {
        long[] load = IntStream.range(0, EXPERTS).mapToLong(_ -> 1).toArray();
        rank.group().setPlacement(rank.group().placement().rebalanced(load, 0, holders));
    }

    /** Checks both modes, and that an all-gather has a place for every rank. */
    private static void assertWorks(Rank rank) {
        ExpertGroup group = rank.group();
        assertThat(group.lostExperts()).isEmpty();
        new CheckedSteps(rank, Mode.BOTH, _ -> false).run(1);
        Tensor all =
                rank.place(Matrix.ofBits(I32, group.ranks(), 1, (_, _) -> -1)).tensor();
        group.allGather(
                rank.place(Matrix.ofBits(I32, 1, 1, (_, _) -> rank.index() + 1)).tensor(), all);
        group.synchronize();
        Matrix gathered = rank.tensors().download(all);
        for (int other = 0; other < group.ranks(); other++) {
            assertThat(gathered.bits(other, 0)).isEqualTo(group.members().contains(other) ? other + 1 : 0);
        }
    }
}
