package io.deepep.contract.leaks;

import static io.deepep.contract.harness.Backend.ONE_BUILD;
import static io.deepep.contract.harness.Backend.ONE_PER_DEVICE;
import static io.deepep.contract.harness.Nodes.ONE;
import static io.deepep.contract.settings.Tags.NODES;
import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.contract.fixtures.EchoLayer;
import io.deepep.contract.fixtures.Lanes;
import io.deepep.contract.fixtures.UnitLayer;
import io.deepep.contract.fixtures.UnitStep;
import io.deepep.contract.harness.Backend;
import io.deepep.contract.harness.BackendTest;
import io.deepep.contract.harness.Job;
import io.deepep.contract.harness.Participant;
import io.deepep.contract.harness.Rank;
import io.deepep.contract.scenarios.Graphs;
import io.deepep.contract.scenarios.Streams;
import io.deepep.contract.settings.Settings;
import io.deepep.testing.Slow;
import java.nio.file.Path;
import java.time.Duration;
import java.util.EnumSet;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/**
 * Checks that no resource grows with use. The settings decide how long these tests run, so their jobs' time limits
 * bound them.
 */
@Slow
class LeakTest {
    private static final int RANKS = 3;

    @AutoClose
    private static MeteredJvms jvms;

    @BeforeAll
    static void prepareJvms(@TempDir Path folder) {
        jvms = new MeteredJvms(folder);
    }

    @BackendTest(ONE_BUILD)
    @Tag(NODES)
    @Timeout(value = 1, unit = TimeUnit.DAYS)
    void cyclesOfJoinRoundTripAndCloseLeakNothing(Backend backend) {
        int half = Math.ceilDiv(Settings.CYCLES, 2);
        jvms.run(backend, job(backend), Duration.ofSeconds(2L * Settings.CYCLES), participant -> {
            ResourceGrowth growth = growthOf(participant);
            for (int cycles : new int[] {Math.max(3, half / 10), half, half}) {
                for (int cycle = 0; cycle < cycles; cycle++) {
                    joinUseAndClose(participant);
                }
                growth.read();
            }
            growth.assertNone(2 * half + " cycles");
        });
    }

    @BackendTest(value = ONE_BUILD, quick = false)
    @Timeout(value = 1, unit = TimeUnit.DAYS)
    void aSoakLeaksNothing(Backend backend) {
        Duration half = Settings.SOAK.dividedBy(2);
        jvms.run(backend, job(backend), Settings.SOAK.multipliedBy(2), participant -> {
            Rank rank = participant.join();
            long free = rank.group().freeBytes();
            ResourceGrowth growth = new ResourceGrowth(rank);
            SoakRound.largest(rank).run();
            long rounds = 0;
            for (Duration time : new Duration[] {half.dividedBy(10), half, half}) {
                rounds += soak(rank, time);
                // What the last lane leaves in the window until the next is opened must be alike at each reading.
                SoakRound.largest(rank).run();
                growth.read(Map.of(Metric.WINDOW_BYTES, free - rank.group().freeBytes()));
            }
            growth.assertNone("a soak of %d s and %d rounds".formatted(Settings.SOAK.toSeconds(), rounds));
        });
    }

    @BackendTest(value = ONE_PER_DEVICE, nodes = ONE)
    void plantedLeaksAreAllCaught(Backend backend, @TempDir Path folder) {
        try (MeteredJvms leaking = new MeteredJvms(folder)) {
            leaking.run(backend, backend.job(1), Duration.ZERO, participant -> {
                Rank rank = participant.join();
                ResourceGrowth growth = new ResourceGrowth(rank);
                PlantedLeaks leaks = new PlantedLeaks(rank);
                for (int reading = 0; reading < 3; reading++) {
                    leaks.plant();
                    growth.read(Map.of(Metric.WINDOW_BYTES, -rank.group().freeBytes()));
                }
                assertThat(growth.leaks())
                        .containsAll(EnumSet.range(Metric.THREADS, Metric.WINDOW_BYTES))
                        .filteredOn(metric -> metric.name().startsWith("DEVICE_"))
                        .hasSize(backend.isCuda() ? 1 : 0);
            });
        }
    }

    private static Job job(Backend backend) {
        return backend.job(RANKS).nodes(0, 0, 1).budgets(2, 2, 2).windowMiB(4).outsideMiB(1);
    }

    private static ResourceGrowth growthOf(Participant participant) throws Exception {
        Rank rank = participant.join();
        ResourceGrowth growth = new ResourceGrowth(rank);
        participant.leave(rank);
        return growth;
    }

    /** Leaves a stream, an event, routes, tensors, a graph and a lane for the group to free. */
    private static void joinUseAndClose(Participant participant) {
        Rank rank = participant.join();
        rank.group().setStream(Streams.newStream(rank));
        UnitLayer.standard(rank, 16).assertRunsTo(2.5f);
        UnitStep.standard(rank, Lanes.standard(rank), 16).assertRunsTo(2.5f);
        EchoLayer layer = new EchoLayer(rank, 3, 0, 5);
        Graphs.capture(rank, layer::enqueue).replay();
        layer.verify();
        rank.group().stream().record();
        participant.leave(rank);
    }

    /** Returns the rounds run. Rank 0's clock decides for all. */
    private static long soak(Rank rank, Duration time) throws InterruptedException {
        long end = System.nanoTime() + time.toNanos();
        long rounds = 0;
        do {
            SoakRound.random(rank).run();
            Thread.sleep(Settings.SOAK_PAUSE);
            rounds++;
        } while (rank.participant().gather(System.nanoTime() - end < 0).getFirst());
        return rounds;
    }
}
