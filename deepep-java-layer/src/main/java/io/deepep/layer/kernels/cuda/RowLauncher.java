package io.deepep.layer.kernels.cuda;

import io.deepep.kernels.Queue;
import io.deepep.kernels.cuda.Launcher;
import io.deepep.kernels.cuda.PtxLoader.Kernel;
import io.deepep.layer.kernels.ActivationRule;
import io.deepep.layer.kernels.CallTensor;
import io.deepep.layer.kernels.GemmCall;
import io.deepep.layer.kernels.Matrices;

/** Launches the kernels of {@code ptx/layer/rows.cuh}. */
final class RowLauncher {
    private static final int BLOCKS_PER_SM = 8;
    private static final int WARP_THREADS = 32;

    private final Parameters parameters = new Parameters();
    private final Matrix matrix = new Matrix();
    private final BundledKernels kernels;
    private final Launcher launcher;
    private final int sms;

    RowLauncher(Launcher launcher, BundledKernels kernels, int sms) {
        this.launcher = launcher;
        this.kernels = kernels;
        this.sms = sms;
    }

    void propagateNans(Queue queue, GemmCall call) {
        if (call.capacity > 0) {
            parameters.start(call).add(matrix.set(call.rows)).add(matrix.set(call.outputs));
            int warps = kernels.propagateNans.threads() / WARP_THREADS;
            launch(kernels.propagateNans, Math.ceilDiv(call.capacity, warps), queue);
        }
    }

    void activationBackward(Queue queue, GemmCall call) {
        parameters.start(call);
        addGatesAndUps(call.preActivations, call.activation);
        addGatesAndUps(call.inputGradients, call.activation);
        parameters.add(matrix.set(call.outputGradients)).add(call.activation);
        launch(kernels.activationBackward, BLOCKS_PER_SM * sms, queue);
    }

    private void addGatesAndUps(CallTensor tensor, ActivationRule rule) {
        for (int part = 0; part < 2; part++) {
            matrix.set(tensor).keepPartOfColumns(part, rule.kind() == ActivationRule.Kind.CLAMPED_SWIGLU);
            parameters.add(matrix);
        }
    }

    void weightingBackward(Queue queue, GemmCall call) {
        parameters.start(call).add(matrix.set(call.rows)).add(matrix.set(call.rowWeights));
        parameters.add(matrix.set(call.outputGradients)).add(matrix.set(call.inputGradients));
        parameters.add(matrix.set(call.rowWeightGradients));
        launch(kernels.weightingBackward, BLOCKS_PER_SM * sms, queue);
    }

    void biasGradients(Queue queue, GemmCall call, int part) {
        if (call.experts == 0) {
            // The driver refuses an empty grid.
            return;
        }
        Matrices gradients = call.weights.get(part);
        matrix.set(call.outputGradients).keepColumns(part * gradients.outputs(), gradients.outputs());
        parameters
                .start(call)
                .add(matrix)
                .add(matrix.set(gradients.biases(), 1))
                .add(call.accumulates);
        int blocksAcross = Math.ceilDiv(gradients.outputs(), kernels.biasGradients.threads());
        launch(kernels.biasGradients, call.experts * blocksAcross, queue);
    }

    private void launch(Kernel kernel, int blocks, Queue queue) {
        launcher.launch(kernel, blocks, parameters.addresses(false), queue);
    }
}
