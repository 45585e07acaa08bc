package io.deepep.internal;

import java.util.function.LongBinaryOperator;
import java.util.stream.IntStream;

/** Counters that can be added up: three for each rank, and one for each expert. Nobody changes the arrays. */
@SuppressWarnings("ArrayRecordComponent")
record Tally(long[] dispatchBytes, long[] combineBytes, long[] waitNs, long[] slots) {
    static Tally zero(int ranks, int experts) {
        return new Tally(new long[ranks], new long[ranks], new long[ranks], new long[experts]);
    }

    Tally plus(Tally other) {
        return with(other, Long::sum);
    }

    Tally minus(Tally other) {
        return with(other, (mine, theirs) -> mine - theirs);
    }

    private Tally with(Tally other, LongBinaryOperator operator) {
        return new Tally(
                zip(dispatchBytes, other.dispatchBytes, operator),
                zip(combineBytes, other.combineBytes, operator),
                zip(waitNs, other.waitNs, operator),
                zip(slots, other.slots, operator));
    }

    private static long[] zip(long[] left, long[] right, LongBinaryOperator operator) {
        return IntStream.range(0, left.length)
                .mapToLong(index -> operator.applyAsLong(left[index], right[index]))
                .toArray();
    }
}
