package io.deepep.layer;

import io.deepep.Combine;
import io.deepep.Dispatch;
import io.deepep.ExpertGroup;
import io.deepep.GatingBackward;
import io.deepep.Route;
import io.deepep.Tensor;
import io.deepep.layer.gemm.GroupedGemms;
import io.deepep.layer.gemm.RowBlocks;

/**
 * Enqueues the backward pass of one batch, which overwrites what the forward pass kept. If it {@code accumulates}, it adds to the
 * weights' gradients.
 */
record Backward(Step step, Route route, boolean accumulates) {
    void run(Tensor dy, Tensor dx) {
        routedExperts(dy, dx);
        if (step.buffers().isTooLarge()) {
            return;
        }
        router(dx);
        Stack shared = step.layer().weights().shared();
        Stack gradients = step.layer().gradients().shared();
        if (shared != null && gradients != null) {
            Tensor products = expert(
                    RowBlocks.DENSE,
                    shared,
                    gradients,
                    step.x(),
                    dy,
                    Buffer.SHARED_HIDDEN,
                    Buffer.SHARED_PRE_ACTIVATIONS);
            step.gemms().rowGradients(RowBlocks.DENSE, products, shared.first(), dx, true);
            step.end(Phase.BACKWARD_SHARED_EXPERT);
        }
    }

    private void routedExperts(Tensor dy, Tensor dx) {
        ExpertGroup group = step.layer().group();
        RowBlocks blocks = RowBlocks.of(route);
        Tensor rowGradients = step.get(Buffer.ROW_GRADIENTS);
        Tensor rowWeights = step.get(Buffer.ROW_WEIGHTS);
        Tensor rowWeightGradients = step.get(Buffer.ROW_WEIGHT_GRADIENTS);
        group.dispatch(route, Dispatch.of(dy, rowGradients).withValues(step.get(Buffer.WEIGHTS), rowWeights));
        step.gemms()
                .weightingBackward(
                        blocks, step.get(Buffer.OUTPUTS), rowWeights, rowGradients, rowGradients, rowWeightGradients);
        step.end(Phase.BACKWARD_DISPATCH);

        Stack weights = step.layer().weights().routed();
        Stack gradients = step.layer().gradients().routed();
        Tensor products = expert(
                blocks, weights, gradients, step.get(Buffer.ROWS), rowGradients, Buffer.HIDDEN, Buffer.PRE_ACTIVATIONS);
        step.gemms().rowGradients(blocks, products, weights.first(), rowGradients, false);
        step.end(Phase.BACKWARD_EXPERTS);

        group.combine(
                route, Combine.of(rowGradients, dx).withValues(rowWeightGradients, step.get(Buffer.WEIGHT_GRADIENTS)));
        step.end(Phase.BACKWARD_COMBINE);
    }

    /** Computes the gradients of an expert's weights, and returns those of its first GEMM's products. */
    private Tensor expert(
            RowBlocks blocks,
            Stack weights,
            Stack gradients,
            Tensor rows,
            Tensor outputGradients,
            Buffer keptHidden,
            Buffer keptProducts) {
        GroupedGemms gemms = step.gemms();
        Tensor hidden = step.get(keptHidden);
        Tensor products = step.get(keptProducts);
        gemms.weightGradients(blocks, outputGradients, hidden, gradients.last(), accumulates);
        gemms.rowGradients(blocks, outputGradients, weights.last(), hidden, false);
        gemms.activationBackward(blocks, step.block().activation(), products, hidden, products);
        gemms.weightGradients(blocks, products, rows, gradients.first(), accumulates);
        return products;
    }

    private void router(Tensor dx) {
        Tensor logitGradients = step.get(Buffer.LOGIT_GRADIENTS);
        GatingBackward gate = GatingBackward.of(
                step.block().gate(),
                step.get(Buffer.LOGITS),
                step.get(Buffer.IDS),
                step.get(Buffer.WEIGHT_GRADIENTS),
                logitGradients);
        boolean hasBalanceLoss = step.buffers().has(Buffer.SCORE_GRADIENTS);
        step.stream().gateBackward(hasBalanceLoss ? gate.withScoreGradients(step.get(Buffer.SCORE_GRADIENTS)) : gate);
        LayerState layer = step.layer();
        step.gemms()
                .weightGradients(
                        RowBlocks.DENSE,
                        logitGradients,
                        step.x(),
                        layer.gradients().router().first(),
                        accumulates);
        step.gemms()
                .rowGradients(
                        RowBlocks.DENSE,
                        logitGradients,
                        layer.weights().router().first(),
                        dx,
                        true);
        step.end(Phase.BACKWARD_ROUTER);
    }
}
