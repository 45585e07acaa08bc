package io.deepep.layer.kernels.cuda;

import static io.deepep.layer.kernels.Matrices.FP8_BLOCK;

import io.deepep.layer.kernels.ActivationRule;
import io.deepep.layer.kernels.GemmCall;
import io.deepep.layer.kernels.Matrices;

/** The operands of one launch of a GEMM kernel. The struct {@code Gemm} in {@code ptx/layer/parameters.cuh} explains them. */
final class GemmOperands {
    enum Product {
        FORWARD,
        ROW_GRADIENTS,
        WEIGHT_GRADIENTS
    }

    final Matrix[] left = {new Matrix(), new Matrix()};
    final Matrix[] preActivations = {new Matrix(), new Matrix()};
    final Matrix right = new Matrix();
    final Matrix rightScales = new Matrix();
    final Matrix outputs = new Matrix();
    Product product = Product.FORWARD;
    int parts;

    private final Matrix[] leftScales = {new Matrix(), new Matrix()};
    private final Matrix[] biases = {new Matrix(), new Matrix()};
    private final Matrix outputScales = new Matrix();
    private int rowsPerScale;

    /** Describes a forward GEMM without an activation, for one part of the weights. */
    void setForward(GemmCall call, int part) {
        Matrices weights = call.weights.get(part);
        startForward(call, 1);
        setWeights(0, weights);
        int first = part * weights.outputs();
        outputs.keepColumns(first, weights.outputs());
        outputScales.keepColumns(first / FP8_BLOCK, Math.ceilDiv(weights.outputs(), FP8_BLOCK));
    }

    void setGatedForward(GemmCall call) {
        boolean interleaved = call.activation.kind() == ActivationRule.Kind.CLAMPED_SWIGLU;
        startForward(call, 2);
        for (int part = 0; part < parts; part++) {
            setWeights(part, call.weights.get(interleaved ? 0 : part));
            preActivations[part].set(call.preActivations).keepPartOfColumns(part, interleaved);
            if (interleaved) {
                keepInterleavedPart(part);
            }
        }
    }

    private void keepInterleavedPart(int part) {
        left[part].keepEverySecondRow(part);
        biases[part].keepPartOfColumns(part, true);
        rowsPerScale = FP8_BLOCK / 2;
        if (left[part].type == ElementType.MXFP4) {
            leftScales[part].keepEverySecondRow(part);
        }
    }

    void setRowGradients(GemmCall call) {
        start(Product.ROW_GRADIENTS, call.weights.size());
        for (int part = 0; part < parts; part++) {
            setWeights(part, call.weights.get(part));
        }
        right.set(call.outputGradients);
        outputs.set(call.inputGradients);
    }

    void setWeightGradients(GemmCall call, int part) {
        Matrices gradients = call.weights.get(part);
        start(Product.WEIGHT_GRADIENTS, 1);
        left[0].set(call.rows);
        right.set(call.outputGradients).keepColumns(part * gradients.outputs(), gradients.outputs());
        outputs.set(gradients.values(), gradients.outputs());
    }

    private void startForward(GemmCall call, int newParts) {
        start(Product.FORWARD, newParts);
        right.set(call.rows);
        rightScales.set(call.rowScales);
        outputs.set(call.outputs);
        outputScales.set(call.outputScales);
    }

    private void start(Product newProduct, int newParts) {
        product = newProduct;
        parts = newParts;
        rowsPerScale = FP8_BLOCK;
        preActivations[0].clear();
        preActivations[1].clear();
    }

    private void setWeights(int part, Matrices weights) {
        left[part].set(weights.values(), weights.outputs()).columns = weights.inputs();
        leftScales[part].set(weights.scales(), weights.outputs());
        biases[part].set(weights.biases(), 1);
    }

    void write(Parameters to, GemmCall call, boolean storesInBulk, int firstTile, int endTile) {
        to.start(call).add(left).add(leftScales).add(biases).add(preActivations);
        to.add(right).add(rightScales).add(outputs).add(outputScales).add(call.activation);
        to.add(product.ordinal())
                .add(parts)
                .add(call.accumulates)
                .add(rowsPerScale)
                .add(storesInBulk);
        to.add(firstTile).add(endTile);
    }
}
