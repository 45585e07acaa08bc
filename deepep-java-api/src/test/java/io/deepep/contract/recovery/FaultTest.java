package io.deepep.contract.recovery;

import static io.deepep.contract.harness.Backend.ONE_BUILD_PROCESSES;
import static io.deepep.contract.settings.Tags.NODES;
import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.MoeException.Kind;
import io.deepep.contract.fixtures.CheckedSteps;
import io.deepep.contract.fixtures.CheckedSteps.Mode;
import io.deepep.contract.fixtures.Failure;
import io.deepep.contract.harness.Backend;
import io.deepep.contract.harness.BackendTest;
import io.deepep.contract.harness.FaultKind;
import io.deepep.contract.harness.Hosts;
import io.deepep.contract.harness.Job;
import io.deepep.contract.harness.Rank;
import io.deepep.contract.recovery.Fault.Call;
import io.deepep.contract.scenarios.RankLoss;
import io.deepep.contract.settings.Settings;
import io.deepep.contract.system.Namespaces;
import io.deepep.testing.Slow;
import java.net.InetAddress;
import java.time.Duration;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.Function;
import java.util.function.IntUnaryOperator;
import org.junit.jupiter.api.Tag;

/**
 * Injects seeded faults into real processes, and checks that the group recovers. {@link FaultTrial} describes one
 * trial.
 */
@Slow
class FaultTest {
    private static final String DEVICE = "fault0";
    private static final List<FaultKind> ON_ONE_HOST = List.of(
            FaultKind.KILLED,
            FaultKind.KILLED,
            FaultKind.EXITS,
            FaultKind.STOPPED,
            FaultKind.STOPPED,
            FaultKind.INTERRUPTED,
            FaultKind.INTERRUPTED);
    private static final List<FaultKind> ON_HOSTS =
            List.of(FaultKind.CUT_OFF, FaultKind.CUT_OFF, FaultKind.CUT_OFF, FaultKind.INTERRUPTED);

    @BackendTest(ONE_BUILD_PROCESSES)
    @Tag(NODES)
    void randomRanksAreKilledStoppedOrInterrupted(Backend backend) {
        int turn = backend.spansNodes() ? backend.transport().ordinal() + 1 : 0;
        runTrials(backend, turn, ON_ONE_HOST, random -> {
            int[] nodes = random.ints(FaultTrial.RANKS, 0, 3).toArray();
            nodes[random.nextInt(FaultTrial.RANKS)] = 3;
            return backend.job(FaultTrial.RANKS).nodes(nodes);
        });
    }

    @BackendTest(value = "cpu-processes-tcp", quick = false)
    @Tag(NODES)
    void randomRanksAreCutOff(Backend backend) throws Exception {
        try (var network = new Namespaces();
                Hosts hosts = hosts(network, FaultTrial.RANKS, rank -> rank)) {
            runTrials(
                    backend,
                    4,
                    ON_HOSTS,
                    _ -> backend.job(FaultTrial.RANKS).nodes(0, 1, 2, 3).on(hosts));
        }
    }

    /**
     * The kinds of trial take turns, and each back end starts at another, so that one trial on each back end covers
     * them all.
     */
    private static void runTrials(
            Backend backend, int turn, List<FaultKind> kinds, Function<SplittableRandom, Job> jobs) {
        var random = new SplittableRandom(100 * Settings.SEED + turn);
        List<Call> calls = List.of(Call.RECOVER, Call.ADMIT, Call.REJOIN, Call.STEPS);
        for (int number = 0; number < Settings.FAULT_TRIALS; number++) {
            int variant = (turn + number) % (calls.size() + 1);
            FaultTrial trial = variant < calls.size()
                    ? FaultTrial.withSecondFault(calls.get(variant), kinds, random)
                    : FaultTrial.single(kinds.get(random.nextInt(kinds.size())), random);
            trial.runIn(jobs.apply(random));
            System.out.printf("Passed on %s: %s%n", backend, trial);
        }
    }

    /**
     * Rank 0 comes back on another host than the leader's, and rank 1 on the leader's, so neither connects at the
     * address that the group first used.
     */
    @BackendTest(value = "cpu-processes-tcp", quick = false)
    @Tag(NODES)
    void afterReplacementsOnlyTheHalfWithTheLowestRankOutlivesACut(Backend backend) throws Exception {
        try (var network = new Namespaces();
                Hosts hosts = hosts(network, 2, rank -> rank / 2)) {
            backend.job(4)
                    .experts(8)
                    .nodes(0, 0, 1, 1)
                    .on(hosts)
                    .run(rank -> splitInTwo(RankLoss.replace(rank, List.of(0, 1))));
        }
    }

    private static void splitInTwo(Rank rank) {
        var steps = new CheckedSteps(rank, Mode.NORMAL, _ -> false);
        steps.run(2);
        rank.hostBarrier();
        rank.group().setTimeout(FaultTrial.DEADLINE);
        if (rank.index() == 2) {
            rank.participant().injectTemporaryFault(FaultKind.CUT_OFF, Duration.ofMillis(50));
        }
        boolean isLow = rank.index() < 2;
        Failure failure = Failure.of(steps::runUntilItFails).is(Kind.TIMEOUT);
        assertThat(failure.exception().ranks()).isSubsetOf(isLow ? List.of(2, 3) : List.of(0, 1));
        if (isLow) {
            Rank next = rank.recover(FaultTrial.PATIENCE);
            assertThat(next.group().members()).containsExactly(0, 1);
            new CheckedSteps(next, Mode.NORMAL, expert -> expert >= 4).run(2);
        } else {
            Failure.of(() -> rank.recover(FaultTrial.PATIENCE)).is(Kind.LEFT_OUT);
        }
    }

    /** The proposal that left it out was lost with its network, so it learns of it only by asking. */
    @BackendTest(value = "cpu-processes-tcp", quick = false)
    @Tag(NODES)
    void aRankWhoseNetworkComesBackIsToldThatItWasLeftOut(Backend backend) throws Exception {
        try (var network = new Namespaces();
                Hosts hosts = hosts(network, FaultTrial.RANKS, rank -> rank)) {
            backend.job(FaultTrial.RANKS).experts(8).nodes(0, 1, 2, 3).on(hosts).run(FaultTest::reconnectLate);
        }
    }

    private static void reconnectLate(Rank rank) {
        var steps = new CheckedSteps(rank, Mode.NORMAL, _ -> false);
        rank.group().setTimeout(FaultTrial.DEADLINE);
        if (rank.index() == 3) {
            rank.participant().injectTemporaryFault(FaultKind.CUT_OFF, Duration.ofMillis(50));
        }
        Failure.of(steps::runUntilItFails);
        if (rank.index() != 3) {
            assertThat(rank.recover(FaultTrial.PATIENCE).group().members()).containsExactly(0, 1, 2);
        }
        rank.hostBarrier();
        if (rank.index() == 0) {
            rank.participant().restore(3, FaultKind.CUT_OFF);
        }
        rank.hostBarrier();
        if (rank.index() == 3) {
            Failure failure =
                    Failure.of(() -> rank.recover(Duration.ofMinutes(1))).is(Kind.LEFT_OUT);
            assertThat(failure.exception()).hasMessageContaining("went on without rank 3");
        }
        rank.hostBarrier();
    }

    private static Hosts hosts(Namespaces network, int count, IntUnaryOperator hostOf) throws Exception {
        network.addHosts(count);
        network.connect(DEVICE, "10.77.0.%d/24");
        return new Hosts(FaultTrial.RANKS, InetAddress.ofLiteral("10.77.0.1"), new Hosts.Links() {
            @Override
            public List<String> enter(int rank) {
                return network.enter(hostOf.applyAsInt(rank));
            }

            @Override
            public void setUp(int rank, boolean up) throws Exception {
                network.setBridged(hostOf.applyAsInt(rank), DEVICE, up);
            }
        });
    }
}
