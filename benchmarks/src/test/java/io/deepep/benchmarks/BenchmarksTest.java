package io.deepep.benchmarks;

import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.ExpertGroup;
import io.deepep.LaneConfig;
import io.deepep.Layout;
import io.deepep.MoeConfig;
import io.deepep.Quantization;
import io.deepep.Rendezvous;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.Options;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.VerboseMode;

/** Checks that the benchmarks run and do real work. It does not check their speed. */
@Timeout(120)
final class BenchmarksTest {
    @ParameterizedTest
    @EnumSource(names = {"BF16", "F16", "F32"})
    void aRoundTripOnOneRankReturnsTheTokens(DataType type) {
        try (var rank = new RankFixture(Rendezvous.forThreads(1).getFirst(), Device.cpu(), type, 3, Layout.byRank())) {
            rank.rows.segment().fill((byte) 0);
            rank.roundTrip();
            assertThat(rank.y.segment().mismatch(rank.x.segment())).isEqualTo(-1);
        }
    }

    @Test
    void aLaneStepOnOneRankReturnsTheTokens() {
        LaneConfig config = LaneConfig.of(3, Layout.byRank());
        MoeConfig withLane = RankFixture.config(3).reserveLanes(1, config).build();
        try (var group = ExpertGroup.join(Rendezvous.forThreads(1).getFirst(), Device.cpu(), withLane)) {
            var rank = new RankFixture(group, DataType.BF16, config.layout());
            LaneStep.open(rank, config.withoutOutputs()).run();
            assertThat(rank.y.segment().mismatch(rank.x.segment())).isEqualTo(-1);
        }
    }

    @Test
    void bothModesTakeATurn() {
        LaneConfig lane = LaneConfig.of(1, Layout.byExpert()).quantized(Quantization.FP8);
        AlternatingModes.Times times = AlternatingModes.measure(lane, Duration.ZERO, Duration.ZERO);
        assertThat(times.normal()).isPositive();
        assertThat(times.lane()).isPositive();
    }

    @Test
    void everyBenchmarkRunsOnce() throws RunnerException {
        System.setProperty("jmh.ignoreLock", "true"); // Nothing is measured, so another JMH may be running.
        Options once = new OptionsBuilder()
                .mode(Mode.SingleShotTime)
                .forks(0)
                .warmupIterations(0)
                .measurementIterations(1)
                .param("tokens", "2")
                .param("type", "F32")
                .param("experts", "8")
                .param("hidden", "64")
                .param("width", "32")
                .shouldFailOnError(true)
                .verbosity(VerboseMode.SILENT)
                .build();
        assertThat(new Runner(once).run())
                .extracting(result -> result.getPrimaryResult().getLabel())
                .containsOnly(
                        "route",
                        "dispatch",
                        "dispatchFp8",
                        "combine",
                        "roundTrip",
                        "step",
                        "gate",
                        "gateBackward",
                        "forward",
                        "readWeights");
        assertThat(Thread.getAllStackTraces().keySet())
                .filteredOn(thread -> thread.getName().startsWith("peer-"))
                .allSatisfy(peer -> assertThat(peer.join(Duration.ofSeconds(30)))
                        .as("%s has ended", peer)
                        .isTrue());
    }
}
