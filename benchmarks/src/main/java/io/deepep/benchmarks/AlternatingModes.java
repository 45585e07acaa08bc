package io.deepep.benchmarks;

import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.ExpertGroup;
import io.deepep.LaneConfig;
import io.deepep.Layout;
import io.deepep.Quantization;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.stream.LongStream;

/**
 * Compares the round trips of a lane and of normal mode on two ranks of the CPU. A CPU's times drift within seconds, so the modes take
 * turns in one group, which JMH cannot arrange.
 */
public final class AlternatingModes {
    private static final int RANKS = 2;
    private static final int STEPS_IN_TURN = 20;
    private static final Duration WARM_UP = Duration.ofSeconds(4);
    private static final Duration MEASUREMENT = Duration.ofSeconds(2);

    /** The medians of both modes, in microseconds. */
    record Times(double normal, double lane) {}

    private static final class Turns implements Runnable {
        private final List<Runnable> modes;
        private long steps;

        Turns(ExpertGroup group, LaneConfig lane) {
            var rank = new RankFixture(group, DataType.BF16, lane.layout());
            Runnable normal = lane.quantization() == Quantization.NONE ? rank::roundTrip : rank.fp8RoundTrip();
            modes = List.of(normal, LaneStep.open(rank, lane));
        }

        @Override
        public void run() {
            modes.get((int) (steps++ / STEPS_IN_TURN % modes.size())).run();
        }
    }

    private AlternatingModes() {}

    public static void main(String[] arguments) {
        System.out.println("layout      rows  tokens  normal us    lane us  lane / normal");
        for (int tokens : List.of(128, 16, 1)) {
            LaneConfig byExpert = LaneConfig.of(tokens, Layout.byExpert());
            print("by expert   FP8 ", byExpert.quantized(Quantization.FP8));
            print("by expert   BF16", byExpert.withoutOutputs());
            print("by rank     BF16", LaneConfig.of(tokens, Layout.byRank()).withoutOutputs());
        }
    }

    private static void print(String name, LaneConfig lane) {
        Times times = measure(lane, WARM_UP, MEASUREMENT);
        System.out.printf(
                Locale.ROOT,
                "%s %7d %10.1f %10.1f %14.2f%n",
                name,
                lane.maxTokens(),
                times.normal(),
                times.lane(),
                times.lane() / times.normal());
    }

    static Times measure(LaneConfig lane, Duration warmUp, Duration measurement) {
        var all = new Lockstep(
                RANKS,
                Device.cpu(),
                RankFixture.config(lane.maxTokens()).reserveLanes(1, lane).build(),
                Calls.EAGER,
                group -> new Turns(group, lane));
        try {
            var _ = takeTurns(all, warmUp);
            return takeTurns(all, measurement);
        } finally {
            all.stop();
        }
    }

    private static Times takeTurns(Lockstep all, Duration duration) {
        LongStream.Builder normal = LongStream.builder();
        LongStream.Builder lane = LongStream.builder();
        long start = System.nanoTime();
        do {
            timeTurn(all, normal);
            timeTurn(all, lane);
        } while (System.nanoTime() - start < duration.toNanos());
        return new Times(medianMicros(normal), medianMicros(lane));
    }

    private static void timeTurn(Lockstep all, LongStream.Builder nanos) {
        for (int step = 0; step < STEPS_IN_TURN; step++) {
            long start = System.nanoTime();
            all.step();
            nanos.add(System.nanoTime() - start);
        }
    }

    private static double medianMicros(LongStream.Builder nanos) {
        long[] sorted = nanos.build().sorted().toArray();
        return sorted[sorted.length / 2] / 1e3;
    }
}
