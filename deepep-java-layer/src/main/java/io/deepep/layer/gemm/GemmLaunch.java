package io.deepep.layer.gemm;

import static io.deepep.DataType.BF16;
import static io.deepep.DataType.F16;
import static io.deepep.DataType.F32;
import static io.deepep.DataType.F8_E4M3;
import static io.deepep.DataType.I32;
import static io.deepep.layer.gemm.Weights.FLOATS;

import io.deepep.DataType;
import io.deepep.Quantization;
import io.deepep.internal.call.Argument;
import io.deepep.internal.call.TensorView;
import io.deepep.internal.stream.StreamAccess;
import io.deepep.kernels.Queue;
import io.deepep.layer.kernels.ActivationRule;
import io.deepep.layer.kernels.CallTensor;
import io.deepep.layer.kernels.GemmCall;
import io.deepep.layer.kernels.GemmKernels;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Checks one call at a time, and enqueues its kernel. It allocates only to throw, and must not be used again after that. */
final class GemmLaunch {
    private static final List<DataType> FLOATS_AND_FP8 = List.of(BF16, F16, F32, F8_E4M3);
    private static final List<DataType> ONLY_F32 = List.of(F32);
    private static final List<DataType> SCALE_TYPES = List.of(F32, I32);

    private interface Kernel {
        void enqueue(GemmKernels kernels, Queue queue, GemmCall call);
    }

    private final GemmCall call = new GemmCall();
    private final boolean gpu;
    private final StreamAccess.Call launch;
    private Kernel kernel = GemmKernels::multiply;

    /** The name of a tensor that has as many rows as the call's capacity, if one has been added. */
    private @Nullable String shortest;

    GemmLaunch(StreamAccess stream, GemmKernels kernels) {
        gpu = stream.isGpu();
        launch = stream.newCall(queue -> kernel.enqueue(kernels, queue, call));
    }

    void multiply(Gemm gemm) {
        Weights weights = gemm.weights;
        begin(gemm.blocks);
        addWeights("weights", weights, false);
        int columns = gemm.activation == null ? weights.outputs() : addActivation(gemm.activation, weights);
        addRows(gemm.blocks, gemm.rows, FLOATS_AND_FP8, weights.inputs());
        requireScalesIfFp8("rows", gemm.rows, "rowScales", gemm.rowScales);
        if (gemm.rowScales != null) {
            addScales(call.rowScales, "rowScales", gemm.rowScales, SCALE_TYPES, gemm.rows, false);
        }
        addBlockRows(call.outputs, "outputs", gemm.outputs, FLOATS_AND_FP8, columns, true);
        requireScalesIfFp8("outputs", gemm.outputs, "outputScales", gemm.outputScales);
        if (gemm.outputScales != null) {
            addScales(call.outputScales, "outputScales", gemm.outputScales, ONLY_F32, gemm.outputs, true);
        }
        if (gemm.preActivations != null) {
            if (gemm.activation == null) {
                throw new IllegalArgumentException("preActivations was given, but the GEMM has no activation");
            }
            addBlockRows(call.preActivations, "preActivations", gemm.preActivations, FLOATS, weights.outputs(), true);
        }
        run(GemmKernels::multiply);
    }

    void propagateNans(TensorView logits, TensorView y) {
        begin(RowBlocks.DENSE);
        addBlockRows(call.rows, "logits", logits, FLOATS, logits.columns(), false);
        addBlockRows(call.outputs, "y", y, FLOATS, y.columns(), true);
        run(GemmKernels::propagateNans);
    }

    void rowGradients(
            RowBlocks blocks,
            TensorView outputGradients,
            Weights weights,
            TensorView rowGradients,
            boolean accumulate) {
        begin(blocks);
        requireUnquantized("weights", weights);
        addWeights("weights", weights, false);
        addBlockRows(call.outputGradients, "outputGradients", outputGradients, FLOATS, weights.outputs(), false);
        addBlockRows(call.inputGradients, "rowGradients", rowGradients, FLOATS, weights.inputs(), true);
        call.accumulates = accumulate;
        run(GemmKernels::rowGradients);
    }

    void weightGradients(
            RowBlocks blocks, TensorView outputGradients, TensorView rows, Weights gradients, boolean accumulate) {
        begin(blocks);
        requireUnquantized("weightGradients", gradients);
        addWeights("weightGradients", gradients, true);
        addBlockRows(call.outputGradients, "outputGradients", outputGradients, FLOATS, gradients.outputs(), false);
        addRows(blocks, rows, FLOATS, gradients.inputs());
        call.accumulates = accumulate;
        run(GemmKernels::weightGradients);
    }

    void activationBackward(
            RowBlocks blocks,
            Activation activation,
            TensorView preActivations,
            TensorView outputGradients,
            TensorView gradients) {
        begin(blocks);
        int columns = 2 * outputGradients.columns();
        call.activation = activation.rule;
        addBlockRows(call.outputGradients, "outputGradients", outputGradients, FLOATS, columns / 2, false);
        addBlockRows(call.inputGradients, "preActivationGradients", gradients, FLOATS, columns, true);
        addInputOrInPlace(call.preActivations, "preActivations", preActivations, gradients);
        run(GemmKernels::activationBackward);
    }

    void weightingBackward(
            RowBlocks blocks,
            TensorView rows,
            TensorView rowWeights,
            TensorView outputGradients,
            TensorView rowGradients,
            TensorView rowWeightGradients) {
        begin(blocks);
        addBlockRows(call.rows, "rows", rows, FLOATS, rows.columns(), false);
        addBlockRows(call.rowWeights, "rowWeights", rowWeights, ONLY_F32, 1, false);
        addBlockRows(call.inputGradients, "rowGradients", rowGradients, FLOATS, rows.columns(), true);
        addBlockRows(call.rowWeightGradients, "rowWeightGradients", rowWeightGradients, ONLY_F32, 1, true);
        addInputOrInPlace(call.outputGradients, "outputGradients", outputGradients, rowGradients);
        run(GemmKernels::weightingBackward);
    }

    private void begin(RowBlocks blocks) {
        shortest = null;
        call.experts = 1;
        if (blocks.counts != null && blocks.firstRows != null) {
            call.experts = blocks.counts.rows();
            add(call.counts, "counts", blocks.counts, false);
            add(call.firstRows, "firstRows", blocks.firstRows, false);
        }
    }

    private void run(Kernel chosen) {
        kernel = chosen;
        launch.run();
        call.clear();
    }

    private static void requireUnquantized(String name, Weights weights) {
        if (!FLOATS.contains(weights.type())) {
            throw new IllegalArgumentException(
                    "%s is %s, but the backward pass needs one of %s".formatted(name, weights, FLOATS));
        }
    }

    private static void requireScalesIfFp8(
            String name, TensorView tensor, String scalesName, @Nullable TensorView scales) {
        if ((tensor.type() == F8_E4M3) != (scales != null)) {
            throw new IllegalArgumentException("%s is %s, which %s %s"
                    .formatted(name, tensor.type(), scales == null ? "needs" : "takes no", scalesName));
        }
    }

    private void addWeights(String name, Weights weights, boolean written) {
        if (weights.experts() < call.experts) {
            throw new IllegalArgumentException(
                    "%s has %d experts, but the blocks have %d".formatted(name, weights.experts(), call.experts));
        }
        if (!FLOATS.contains(weights.type())
                && !weights.matrices.getFirst().scales().isPresent()) {
            throw new IllegalArgumentException("%s is %s, which needs scales".formatted(name, weights));
        }
        for (int index = 0; index < weights.views.size(); index++) {
            ExpertViews views = weights.views.get(index);
            for (int expert = 0; expert < views.tensors().size(); expert++) {
                TensorView tensor = views.tensors().get(expert);
                Argument.descriptorOf(written ? name : views.name(), tensor, gpu, written);
                addOperand(written ? name : views.name(), tensor, written);
            }
        }
        call.weights = weights.matrices;
    }

    /** Returns the number of columns that the activation leaves. */
    private int addActivation(Activation activation, Weights weights) {
        if (weights.outputs() % 2 != 0) {
            throw new IllegalArgumentException(
                    "weights has %d outputs, but an activation needs an even number".formatted(weights.outputs()));
        }
        call.activation = activation.rule;
        if (activation.rule.kind() == ActivationRule.Kind.SWIGLU) {
            call.weights = weights.halves();
        } else if (weights.matrices.size() != 1) {
            throw new IllegalArgumentException(
                    "weights comes from gateAndUp, but the clamped activation needs one interleaved matrix");
        }
        return weights.outputs() / 2;
    }

    private void addRows(RowBlocks blocks, TensorView rows, List<DataType> types, int columns) {
        if (blocks.rowIndex == null) {
            addBlockRows(call.rows, "rows", rows, types, columns, false);
        } else {
            requireForm("rows", rows, types, columns);
            add(call.rows, "rows", rows, false);
            add(call.rowIndex, "rowIndex", blocks.rowIndex, false);
            limitCapacity("rowIndex", blocks.rowIndex);
        }
    }

    private void addScales(
            CallTensor to, String name, TensorView scales, List<DataType> types, TensorView of, boolean written) {
        Argument.requireType(name, scales, types);
        int columns = (scales.type() == I32 ? Quantization.FP8_UE8M0 : Quantization.FP8).scaleColumns(of.columns());
        if (scales.columns() != columns || scales.rows() < of.rows()) {
            throw new IllegalArgumentException("%s is [%d, %d], but must have %d columns and at least %d rows"
                    .formatted(name, scales.rows(), scales.columns(), columns, of.rows()));
        }
        add(to, name, scales, written);
    }

    /** Adds a tensor that has a row for each row of the blocks. */
    private void addBlockRows(
            CallTensor to, String name, TensorView tensor, List<DataType> types, int columns, boolean written) {
        requireForm(name, tensor, types, columns);
        limitCapacity(name, tensor);
        add(to, name, tensor, written);
    }

    private void addInputOrInPlace(CallTensor to, String name, TensorView tensor, TensorView output) {
        requireForm(name, tensor, FLOATS, output.columns());
        limitCapacity(name, tensor);
        to.set(Argument.descriptorOf(name, tensor, gpu, false), tensor.type(), tensor.rows());
        launch.operands().inputOrInPlace(name, tensor, output);
    }

    private static void requireForm(String name, TensorView tensor, List<DataType> types, int columns) {
        Argument.requireType(name, tensor, types);
        Argument.requireColumns(name, tensor, Math.max(1, columns), Math.max(1, columns));
        Argument.requireRowMajor(name, tensor);
    }

    private void limitCapacity(String name, TensorView tensor) {
        if (shortest != null && tensor.rows() != call.capacity && !call.counts.isPresent()) {
            throw new IllegalArgumentException("%s has %d rows, but in a dense call must have %d, as %s has"
                    .formatted(name, tensor.rows(), call.capacity, shortest));
        }
        if (shortest == null || tensor.rows() < call.capacity) {
            shortest = name;
            call.capacity = tensor.rows();
        }
    }

    private void add(CallTensor to, String name, TensorView tensor, boolean written) {
        to.set(Argument.descriptorOf(name, tensor, gpu, written), tensor.type(), tensor.rows());
        addOperand(name, tensor, written);
    }

    private void addOperand(String name, TensorView tensor, boolean written) {
        if (written) {
            launch.operands().output(name, tensor);
        } else {
            launch.operands().input(name, tensor);
        }
    }
}
