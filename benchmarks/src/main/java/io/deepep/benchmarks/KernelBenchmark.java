package io.deepep.benchmarks;

import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.Dispatch;
import io.deepep.Rendezvous;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;

/**
 * Measures the kernels that move and sum rows, on a single rank, which waits for no peer. In the layout by rank a token
 * has one row, and combine is a plain sum. In the layout by expert it has eight rows, and combine applies weights.
 */
@State(Scope.Thread)
@SuppressWarnings("NullAway.Init") // JMH fills the fields.
public class KernelBenchmark extends Defaults {
    @Param({"BF16", "F16", "F32"})
    public DataType type;

    @Param
    public RowOrder layout;

    @Param("512")
    public int tokens;

    @Param("1")
    public int threads;

    private RankFixture rank;
    private Dispatch plain;
    private Dispatch quantizing;

    @Setup
    public void join() {
        Device device = Device.cpu().withBudget(threads);
        rank = new RankFixture(Rendezvous.forThreads(1).getFirst(), device, type, tokens, layout.layout());
        plain = Dispatch.of(rank.x, rank.rows);
        quantizing = rank.fp8Dispatch();
    }

    @Benchmark
    public void dispatch() {
        rank.group.dispatch(rank.route, plain);
    }

    @Benchmark
    public void dispatchFp8() {
        rank.group.dispatch(rank.route, quantizing);
    }

    @Benchmark
    public void combine() {
        rank.group.combine(rank.route, rank.combine);
    }

    @TearDown
    public void stop() {
        rank.close();
    }
}
