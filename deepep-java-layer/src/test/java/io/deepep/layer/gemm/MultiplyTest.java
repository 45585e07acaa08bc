package io.deepep.layer.gemm;

import static io.deepep.DataType.BF16;
import static io.deepep.DataType.F32;
import static io.deepep.DataType.F8_E4M3;
import static io.deepep.DataType.I32;
import static io.deepep.DataType.U8;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.Quantization;
import io.deepep.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Compares the forward GEMM with a plain reference, in every form. */
final class MultiplyTest {
    /** Rows of input, which may be FP8 with scales in either form. */
    private record Input(Values values, Values scales) {
        static Input draw(Trial trial, DrawnBlocks blocks, DataType weightType, int columns) {
            boolean fp8 = weightType == F8_E4M3
                    ? trial.random.nextInt(3) > 0
                    : !trial.aligned && trial.random.nextInt(6) == 0;
            if (!fp8) {
                return new Input(
                        blocks.input(
                                trial,
                                trial.typeBeside(Trial.FLOATS.contains(weightType) ? weightType : BF16),
                                columns),
                        null);
            }
            Values scales = trial.random.nextBoolean()
                    ? Values.random(F32, blocks.sources(), Math.ceilDiv(columns, 128), 0.01, trial.random)
                    : Values.exponents(I32, blocks.sources(), Math.ceilDiv(columns, 512), -7, trial.random);
            return new Input(blocks.input(trial, F8_E4M3, columns), scales);
        }

        double[] row(int source) {
            double[] row = new double[values.columns()];
            if (source >= 0) {
                Arrays.setAll(row, column -> values.get(source, column) * scale(source, column / 128));
            }
            return row;
        }

        private double scale(int row, int group) {
            if (scales == null) {
                return 1;
            }
            return scales.type() == F32
                    ? scales.get(row, group)
                    : Math.scalb(1.0, (scales.bits(row, group / 4) >> (group % 4 * 8) & 0xff) - 127);
        }
    }

    /** The weights' type and the activation follow from the case's number, so that 15 cases have every pair. */
    private record Problem(
            DrawnBlocks blocks, DrawnWeights weights, Input input, PlainActivation activation, int columns) {
        static Problem draw(Trial trial, int number) {
            DataType type = DrawnWeights.TYPES.get(number % 5);
            PlainActivation activation = number % 3 == 0 ? null : PlainActivation.values()[number % 3 - 1];
            boolean wide = trial.random.nextBoolean();
            int inputs = trial.size(wide ? 96 : 600);
            inputs = type == U8 ? Math.ceilDiv(inputs, 32) * 32 : inputs;
            int columns = trial.size(wide ? 320 : 32);
            int outputs = activation == null ? columns : 2 * columns;
            boolean needsTwo = activation == PlainActivation.SWIGLU && type == F8_E4M3 && columns % 128 != 0;
            boolean inTwo = needsTwo
                    || (activation != PlainActivation.CLAMPED && outputs % 2 == 0 && trial.random.nextBoolean());
            DrawnBlocks blocks = DrawnBlocks.draw(trial);
            DrawnWeights weights =
                    DrawnWeights.draw(trial, type, blocks.experts() + trial.random.nextInt(2), outputs, inputs, inTwo);
            return new Problem(blocks, weights, Input.draw(trial, blocks, type, inputs), activation, columns);
        }

        Gemm gemm(Trial trial, Tensor outputs) {
            return gemm(trial, trial.input(input.values), outputs);
        }

        Gemm gemm(Trial trial, Tensor rows, Tensor outputs) {
            Gemm gemm = Gemm.of(blocks.blocks(), rows, weights.weights(), outputs);
            if (input.scales != null) {
                gemm = gemm.withRowScales(
                        trial.random.nextBoolean()
                                ? trial.input(input.scales)
                                : trial.input(input.scales.transposed()).transposed());
            }
            return activation == null ? gemm : gemm.withActivation(activation.activation);
        }

        List<Estimate> products(int row) {
            int expert = blocks.expertOfRow()[row];
            double[] x = input.row(blocks.sourceOfRow()[row]);
            return IntStream.range(0, weights.weights().outputs())
                    .mapToObj(output ->
                            Estimate.dot(x, weights.exact()[expert][output]).plus(weights.biases()[expert][output]))
                    .toList();
        }

        Estimate output(List<Estimate> products, int column) {
            return activation == null
                    ? products.get(column)
                    : activation.of(
                            products.get(activation.gateColumn(column)),
                            products.get(activation.upColumn(column, columns)));
        }
    }

    @OnEachDevice
    void everyFormMatchesTheReference(Device device) {
        Trial.run(device, 45, (trial, number) -> {
            Problem problem = Problem.draw(trial, number);
            int rows = problem.blocks.rows();
            DataType type = problem.weights.weights().type();
            Trial.Placed outputs = trial.output(trial.resultType(type), rows, problem.columns);
            boolean keeps = problem.activation != null && trial.random.nextBoolean();
            Trial.Placed kept = trial.output(trial.resultType(type), rows, keeps ? 2 * problem.columns : 0);
            Gemm gemm = problem.gemm(trial, outputs.tensor());

            trial.gemms.multiply(keeps ? gemm.withPreActivations(kept.tensor()) : gemm);

            Values actual = problem.blocks.read(trial, outputs);
            Values actualKept = problem.blocks.read(trial, kept);
            for (int row : problem.blocks.rowsInBlocks()) {
                List<Estimate> products = problem.products(row);
                for (int column = 0; column < problem.columns; column++) {
                    trial.check("outputs", actual, row, column, problem.output(products, column));
                }
                for (int column = 0; column < actualKept.columns(); column++) {
                    trial.check("preActivations", actualKept, row, column, products.get(column));
                }
            }
        });
    }

    @OnEachDevice
    void fp8OutputsAreTheQuantizedF32Outputs(Device device) {
        Trial.run(device, 18, (trial, number) -> {
            // Every second case has FP8 weights, for which the Hopper kernel quantises in a way of its own.
            Problem problem =
                    Problem.draw(trial, number % 2 == 0 ? number : 5 * number + DrawnWeights.TYPES.indexOf(F8_E4M3));
            int rows = problem.blocks.rows();
            int groups = Quantization.FP8.scaleColumns(problem.columns);
            if (trial.gpu
                    && problem.activation == null
                    && problem.weights.weights().matrices.size() == 2
                    && problem.columns % 256 != 0) {
                Gemm gemm = problem.gemm(
                                trial,
                                trial.output(F8_E4M3, rows, problem.columns).tensor())
                        .withOutputScales(trial.output(F32, rows, groups).tensor());
                assertThatIllegalArgumentException()
                        .isThrownBy(() -> trial.gemms.multiply(gemm))
                        .withMessageContaining("multiple of 128");
                return;
            }
            // The alignment of the rows chooses the kernel, so both calls read the same tensor.
            Tensor input = trial.input(problem.input.values);
            Tensor wide = trial.output(F32, rows, problem.columns).tensor();
            Trial.Placed wantedCodes = trial.output(F8_E4M3, rows, problem.columns);
            Trial.Placed wantedScales = trial.output(F32, rows, groups);
            trial.gemms.multiply(problem.gemm(trial, input, wide));
            trial.stream.quantize(Quantization.FP8, wide, wantedCodes.tensor(), wantedScales.tensor());
            Trial.Placed codes = trial.output(F8_E4M3, rows, problem.columns);
            Trial.Placed columnMajor = trial.output(F32, groups, rows);

            trial.gemms.multiply(problem.gemm(trial, input, codes.tensor())
                    .withOutputScales(columnMajor.tensor().transposed()));

            Values scales = trial.read(columnMajor).transposed();
            problem.blocks.requireOthersUnchanged(columnMajor.initial().transposed(), scales);
            requireSameRows(problem.blocks, problem.blocks.read(trial, codes), trial.read(wantedCodes));
            requireSameRows(problem.blocks, scales, trial.read(wantedScales));
        });
    }

    private static void requireSameRows(DrawnBlocks blocks, Values actual, Values wanted) {
        for (int row : blocks.rowsInBlocks()) {
            assertThat(actual.rowBytes(row)).as("row %d", row).isEqualTo(wanted.rowBytes(row));
        }
    }

    @OnEachDevice
    void aRowHasTheSameBitsAloneAndAmongOthers(Device device) {
        Trial.run(device, 5, (trial, number) -> {
            DataType type = DrawnWeights.TYPES.get(number % 5);
            Weights weights = DrawnWeights.draw(trial, type, 1, 80, 160, true).weights();
            Values rows = trial.values(Trial.FLOATS.contains(type) ? type : BF16, 131, 160);
            Values together = swiglu(trial, rows, weights);
            for (int count : new int[] {1, 2, 3, 9}) {
                int first = trial.random.nextInt(rows.rows() - count);
                assertThat(swiglu(trial, rows.slice(first, count), weights)
                                .bytes()
                                .toArray(JAVA_BYTE))
                        .isEqualTo(together.slice(first, count).bytes().toArray(JAVA_BYTE));
            }
        });
    }

    @Test
    void theNumberOfThreadsChangesNoBit() {
        assertThat(largeResults(4)).isEqualTo(largeResults(1));
    }

    private static List<String> largeResults(int threads) {
        List<String> results = new ArrayList<>();
        Trial.run(Device.cpu().withBudget(threads), 1, (trial, _) -> {
            Weights weights = DrawnWeights.draw(trial, BF16, 1, 600, 288, true).weights();
            results.add(Arrays.toString(
                    swiglu(trial, trial.values(BF16, 70, 288), weights).bytes().toArray(JAVA_BYTE)));
        });
        return results;
    }

    private static Values swiglu(Trial trial, Values rows, Weights weights) {
        Trial.Placed outputs = trial.output(F32, rows.rows(), weights.outputs() / 2);
        trial.gemms.multiply(Gemm.of(RowBlocks.DENSE, trial.input(rows), weights, outputs.tensor())
                .withActivation(Activation.SWIGLU));
        return trial.read(outputs);
    }

    @OnEachDevice
    void blocksAreCutOffAtTheShortestTensor(Device device) {
        Trial.run(device, 1, (trial, _) -> {
            RowBlocks blocks = RowBlocks.of(
                    trial.denseInput(Values.ints(-3, 2, Integer.MAX_VALUE, Integer.MAX_VALUE, 1)),
                    trial.denseInput(Values.ints(0, -1, 2, Integer.MAX_VALUE, 5)));
            DrawnWeights weights = DrawnWeights.draw(trial, BF16, 5, 8, 8, false);
            Values rows = trial.values(BF16, 9, 8);
            Trial.Placed outputs = trial.output(F32, 5, 8);

            trial.gemms.multiply(Gemm.of(blocks, trial.input(rows), weights.weights(), outputs.tensor()));

            Values actual = trial.read(outputs);
            assertThat(actual.slice(0, 2)
                            .bytes()
                            .mismatch(outputs.initial().slice(0, 2).bytes()))
                    .isEqualTo(-1);
            for (int row = 2; row < 5; row++) {
                trial.check(
                        "outputs",
                        actual,
                        row,
                        7,
                        Estimate.dot(rows.row(row), weights.exact()[2][7]).plus(weights.biases()[2][7]));
            }
        });
    }

    /** Output n has the exponent n. With 253 and 254 some weights would overflow, so those outputs are not checked. */
    @OnEachDevice
    void everyCodeOfMxfp4IsExactWithEveryScale(Device device) {
        Trial.run(device, 1, (trial, _) -> {
            Values codes = Values.zeros(U8, 256, 16);
            Values exponents = Values.zeros(U8, 256, 1);
            Values identity = Values.zeros(BF16, 32, 32);
            IntStream.range(0, 256 * 16)
                    .forEach(at -> codes.setBits(at / 16, at % 16, at % 16 << 4 | (at + at / 16) % 16));
            IntStream.range(0, 256).forEach(output -> exponents.setBits(output, 0, output));
            IntStream.range(0, 32).forEach(row -> identity.setBits(row, row, 0x3f80));
            Weights weights = Weights.of(trial.denseInput(codes)).withScales(trial.input(exponents));
            Trial.Placed outputs = trial.output(F32, 32, 256);
            trial.gemms.multiply(Gemm.of(RowBlocks.DENSE, trial.denseInput(identity), weights, outputs.tensor()));

            Values actual = trial.read(outputs);
            for (int row = 0; row < 32; row++) {
                for (int output = 0; output < 253; output++) {
                    double code = Values.smallFloat(codes.bits(output, row / 2) >> (row % 2 * 4), 2, 1);
                    Trial.check("outputs", row, output, actual.get(row, output), Math.scalb(code, output - 127), 0);
                }
                assertThat(actual.get(row, 255)).isNaN();
            }
        });
    }

    @OnEachDevice
    void aNanReachesOnlyItsOwnRowAndOutput(Device device) {
        Trial.run(device, 1, (trial, _) -> {
            Values rows = trial.values(BF16, 5, 40);
            Values weights = trial.values(F8_E4M3, 6, 40);
            rows.setBits(3, 39, 0x7fc0);
            weights.setBits(2, 0, 0x7f);
            Weights fp8 = Weights.of(trial.input(weights)).withScales(trial.input(trial.values(F32, 1, 1)));
            Trial.Placed outputs = trial.output(BF16, 5, 6);

            trial.gemms.multiply(Gemm.of(RowBlocks.DENSE, trial.input(rows), fp8, outputs.tensor()));

            Values actual = trial.read(outputs);
            assertThat(IntStream.range(0, 30).filter(at -> Double.isNaN(actual.get(at / 6, at % 6))))
                    .containsExactly(2, 8, 14, 18, 19, 20, 21, 22, 23, 26);
        });
    }
}
