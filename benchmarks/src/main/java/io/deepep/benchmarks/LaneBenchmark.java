package io.deepep.benchmarks;

import io.deepep.DataType;
import io.deepep.LaneConfig;
import io.deepep.Layout;
import io.deepep.MoeConfig;
import io.deepep.Quantization;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;
import org.openjdk.jmh.infra.BenchmarkParams;

/**
 * Measures a decoding step in a lane, with the layout by expert, an FP8 dispatch and a weighted combine. The
 * benchmark's own code allocates nothing in a step, so {@code -prof gc} shows what the library allocates for all ranks'
 * phases, replays and synchronisation. JMH adds a few kilobytes to each iteration, which is a fraction of a byte for
 * each step if the iterations are long and the steps small.
 */
@Warmup(iterations = 10, time = 1)
@Measurement(iterations = 3, time = 5)
@State(Scope.Thread)
@SuppressWarnings("NullAway.Init") // JMH fills the fields.
public class LaneBenchmark extends Defaults {
    @Param("cpu")
    public String device;

    @Param("2")
    public int ranks;

    @Param("1")
    public int tokens;

    @Param
    public Calls calls;

    private Lockstep all;

    @Setup
    public void join() {
        LaneConfig lane = LaneConfig.of(tokens, Layout.byExpert()).quantized(Quantization.FP8);
        MoeConfig config = RankFixture.config(tokens).reserveLanes(1, lane).build();
        all = new Lockstep(
                ranks,
                Devices.named(device),
                config,
                calls,
                group -> LaneStep.open(new RankFixture(group, DataType.BF16, lane.layout()), lane));
    }

    /** A forked JVM leaves as it exits, because the profiler would add that garbage to the last iteration's. */
    @TearDown
    public void leave(BenchmarkParams params) {
        if (params.getForks() == 0) {
            all.stop();
        } else {
            Runtime.getRuntime().addShutdownHook(new Thread(all::stop));
        }
    }

    @Benchmark
    public void step() {
        all.step();
    }
}
