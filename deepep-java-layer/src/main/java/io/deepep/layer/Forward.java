package io.deepep.layer;

import io.deepep.Combine;
import io.deepep.Dispatch;
import io.deepep.ExpertGroup;
import io.deepep.Gating;
import io.deepep.Lane;
import io.deepep.Layout;
import io.deepep.Quantization;
import io.deepep.Route;
import io.deepep.Routing;
import io.deepep.Tensor;
import io.deepep.layer.gemm.Gemm;
import io.deepep.layer.gemm.RowBlocks;
import io.deepep.layer.gemm.Weights;
import io.deepep.layer.model.Weight;
import java.util.Optional;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/** Enqueues the forward pass of one batch. If it {@code keeps}, it leaves in the buffers what the backward pass reads. */
record Forward(Step step, boolean keeps) {
    static final Layout LAYOUT = Layout.byExpert();

    /** An operand of a GEMM, which has scales if it is FP8. */
    private record Rows(Tensor values, @Nullable Tensor scales) {}

    /** Runs in normal mode, and returns the route, which the caller closes. */
    Route run(Tensor y, OptionalInt capacity) {
        chooseExperts();
        Routing routing = Routing.of(step.get(Buffer.IDS), LAYOUT)
                .withExperts(step.layer().experts());
        Route route =
                step.layer().group().route(capacity.isPresent() ? routing.withCapacity(capacity.getAsInt()) : routing);
        try {
            exchange(route, y);
            return route;
        } catch (RuntimeException | Error e) {
            route.close();
            throw e;
        }
    }

    private void exchange(Route route, Tensor y) {
        ExpertGroup group = step.layer().group();
        step.buffers().setReceivedRows(route.capacity());
        boolean isFp8 = Buffer.hasFp8Rows(step.block());
        var rows = new Rows(step.get(Buffer.ROWS), isFp8 ? step.get(Buffer.ROW_SCALES) : null);
        Dispatch dispatch = Dispatch.of(step.x(), rows.values());
        group.dispatch(route, rows.scales() == null ? dispatch : dispatch.quantized(Quantization.FP8, rows.scales()));
        step.end(Phase.DISPATCH);
        Tensor outputs = keeps || isFp8 ? step.get(Buffer.OUTPUTS) : rows.values();
        runRoutedExperts(RowBlocks.of(route), rows, outputs);
        Combine combine = Combine.of(outputs, y).withWeights(step.get(Buffer.WEIGHTS));
        group.combine(route, runSharedExpert().map(combine::withBias).orElse(combine));
        step.buffers().release(Buffer.SHARED_OUTPUTS);
        finish(y);
    }

    /** Runs on a lane, with the shared expert while the tokens travel. */
    void run(Tensor y, Lane lane) {
        chooseExperts();
        lane.sendDispatch(step.layer().experts(), step.x(), step.get(Buffer.IDS), step.get(Buffer.WEIGHTS));
        step.end(Phase.DISPATCH);
        Optional<Tensor> shared = runSharedExpert();
        lane.receiveDispatch();
        step.end(Phase.DISPATCH);
        step.buffers().setReceivedRows(lane.rows().rows());
        boolean isFp8 = Buffer.hasFp8Rows(step.block());
        Tensor outputs = isFp8 ? lane.outputs() : lane.rows();
        runRoutedExperts(RowBlocks.of(lane), new Rows(lane.rows(), isFp8 ? lane.scales() : null), outputs);
        lane.sendCombine(outputs);
        shared.ifPresentOrElse(bias -> lane.receiveCombine(y, bias), () -> lane.receiveCombine(y));
        finish(y);
    }

    private void finish(Tensor y) {
        if (!step.buffers().isTooLarge()) {
            step.gemms().propagateNans(step.get(Buffer.LOGITS), y);
        }
        step.end(Phase.COMBINE);
    }

    private void chooseExperts() {
        if (step.buffers().isTooLarge()) {
            return;
        }
        Stack router = step.layer().weights().router();
        Tensor logits = step.get(Buffer.LOGITS);
        step.gemms().multiply(Gemm.of(RowBlocks.DENSE, step.x(), router.first(), logits));
        step.end(Phase.ROUTER);
        Gating gating = Gating.of(step.block().gate(), logits, step.get(Buffer.IDS), step.get(Buffer.WEIGHTS));
        step.stream()
                .gate(step.block().hasSelectionBias() ? gating.withBias(router.all(Weight.SELECTION_BIAS)) : gating);
        step.end(Phase.GATE);
    }

    private void runRoutedExperts(RowBlocks blocks, Rows rows, Tensor outputs) {
        Stack experts = step.layer().weights().routed();
        var hidden = new Rows(step.get(Buffer.HIDDEN), rows.scales() == null ? null : step.get(Buffer.HIDDEN_SCALES));
        gateAndUp(blocks, rows, experts, hidden, Buffer.PRE_ACTIVATIONS);
        step.end(Phase.GATE_AND_UP);
        step.gemms().multiply(gemm(blocks, hidden, experts.last(), outputs));
        step.end(Phase.DOWN);
    }

    private Optional<Tensor> runSharedExpert() {
        Stack expert = step.layer().weights().shared();
        if (expert == null || step.buffers().isTooLarge()) {
            return Optional.empty();
        }
        boolean isFp8 = Buffer.hasFp8SharedRows(step.block());
        Rows hidden = isFp8
                ? new Rows(step.get(Buffer.SHARED_HIDDEN_FP8), step.get(Buffer.SHARED_HIDDEN_SCALES))
                : new Rows(step.get(Buffer.SHARED_HIDDEN), null);
        gateAndUp(
                RowBlocks.DENSE,
                isFp8 ? quantizedX() : new Rows(step.x(), null),
                expert,
                hidden,
                Buffer.SHARED_PRE_ACTIVATIONS);
        Tensor outputs = step.get(Buffer.SHARED_OUTPUTS);
        step.gemms().multiply(gemm(RowBlocks.DENSE, hidden, expert.last(), outputs));
        step.end(Phase.SHARED_EXPERT);
        return Optional.of(outputs);
    }

    private Rows quantizedX() {
        step.stream().quantize(Quantization.FP8, step.x(), step.get(Buffer.X_FP8), step.get(Buffer.X_SCALES));
        return new Rows(step.get(Buffer.X_FP8), step.get(Buffer.X_SCALES));
    }

    private void gateAndUp(RowBlocks blocks, Rows rows, Stack experts, Rows hidden, Buffer preActivations) {
        Gemm gemm = gemm(blocks, rows, experts.first(), hidden.values())
                .withActivation(step.block().activation());
        gemm = hidden.scales() == null ? gemm : gemm.withOutputScales(hidden.scales());
        step.gemms().multiply(keeps ? gemm.withPreActivations(step.get(preActivations)) : gemm);
    }

    private static Gemm gemm(RowBlocks blocks, Rows rows, Weights weights, Tensor outputs) {
        Gemm gemm = Gemm.of(blocks, rows.values(), weights, outputs);
        return rows.scales() == null ? gemm : gemm.withRowScales(rows.scales());
    }
}
