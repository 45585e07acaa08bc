package io.deepep.layer.gemm;

import static io.deepep.DataType.BF16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.deepep.Device;
import io.deepep.Tensor;
import java.util.stream.IntStream;

/** Covers products that a GPU splits into several launches. An index repeats a few long rows, so that they need little memory. */
final class LargeProductTest {
    private static final int DEPTH = 1 << 16;
    private static final int COLUMNS = 8;
    private static final int SOURCES = 5;
    private static final int CAPACITY = 110_000;

    /** The first blocks end within the second of three launches on an H100, and the second ones have more tiles than three ranges. */
    private static final int[][] COUNTS = {{20_001, 0, 30_000}, {40_001, 1, CAPACITY - 40_002}};

    @OnEachDevice
    void eachRowHasTheBitsOfASmallProduct(Device device) {
        assumeTrue(device.isCuda(), "the CPU splits no product, and would take minutes");
        Trial.run(device, 1, (trial, number) -> {
            int[] counts = COUNTS[number % COUNTS.length];
            int[] firstRows = {0, counts[0], counts[0] + counts[1]};
            Tensor rows = trial.denseInput(trial.values(BF16, SOURCES, DEPTH));
            Tensor matrices = trial.denseInput(trial.values(BF16, counts.length * COLUMNS, DEPTH));
            int[] index = IntStream.range(0, CAPACITY).map(row -> row % SOURCES).toArray();
            RowBlocks blocks =
                    RowBlocks.of(ints(trial, counts), ints(trial, firstRows)).indexed(ints(trial, index));
            Trial.Placed outputs = trial.output(BF16, CAPACITY, COLUMNS);

            trial.gemms.multiply(Gemm.of(blocks, rows, Weights.stacked(counts.length, matrices), outputs.tensor()));

            Values actual = trial.read(outputs);
            for (int expert = 0; expert < counts.length; expert++) {
                Trial.Placed few = trial.output(BF16, SOURCES, COLUMNS);
                Weights weights = Weights.of(matrices.sliceRows(expert * COLUMNS, COLUMNS));
                trial.gemms.multiply(Gemm.of(RowBlocks.DENSE, rows, weights, few.tensor()));
                Values expected = trial.read(few);
                for (int row = firstRows[expert]; row < firstRows[expert] + counts[expert]; row++) {
                    assertThat(actual.rowBytes(row)).as("row %d", row).isEqualTo(expected.rowBytes(index[row]));
                }
            }
        });
    }

    private static Tensor ints(Trial trial, int[] values) {
        return trial.denseInput(Values.ints(values));
    }
}
