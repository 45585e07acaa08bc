package io.deepep.layer.kernels.cuda;

import static io.deepep.layer.kernels.Matrices.FP8_BLOCK;

import io.deepep.MoeException;
import io.deepep.kernels.Pool;
import io.deepep.kernels.Queue;
import io.deepep.kernels.cuda.CudaBackend;
import io.deepep.kernels.cuda.PtxLoader;
import io.deepep.layer.kernels.ActivationRule;
import io.deepep.layer.kernels.GemmCall;
import io.deepep.layer.kernels.GemmKernels;
import java.util.List;

/** The grouped GEMMs on a GPU. A launcher whose call has thrown is not used again. */
public final class CudaGemms implements GemmKernels {
    private static final int AMPERE = 8;

    private final Pool<GemmLauncher> gemmLaunchers;
    private final Pool<RowLauncher> rowLaunchers;

    /** Loads the kernels, or throws a {@link MoeException} if the GPU is too old for them. */
    public CudaGemms(CudaBackend backend) {
        PtxLoader loader = backend.ptxLoader();
        requireAmpere(backend.description().name(), loader.majorVersion());
        var kernels = new BundledKernels(loader);
        gemmLaunchers = new Pool<>(() -> new GemmLauncher(loader, kernels, backend.processors()));
        rowLaunchers = new Pool<>(() -> new RowLauncher(loader.newLauncher(), kernels, backend.processors()));
    }

    static void requireAmpere(String gpu, int majorVersion) {
        if (majorVersion < AMPERE) {
            String message = "%s has compute capability %d.x, but the grouped GEMMs need %d.0 (Ampere) or later"
                    .formatted(gpu, majorVersion, AMPERE);
            throw new MoeException(MoeException.Kind.DEVICE, MoeException.Remedy.CONTINUE, List.of(), message, null);
        }
    }

    @Override
    public void multiply(Queue queue, GemmCall call) {
        boolean gated = call.activation.kind() != ActivationRule.Kind.NONE;
        if (!gated) {
            requireScalesWithinParts(call);
        }
        GemmLauncher launcher = gemmLaunchers.acquire();
        if (gated) {
            launcher.operands.setGatedForward(call);
            launcher.launch(queue, call);
        } else {
            for (int part = 0; part < call.weights.size(); part++) {
                launcher.operands.setForward(call, part);
                launcher.launch(queue, call);
            }
        }
        gemmLaunchers.release(launcher);
    }

    private static void requireScalesWithinParts(GemmCall call) {
        int outputs = call.weights.getFirst().outputs();
        if (call.weights.size() > 1 && call.outputScales.isPresent() && outputs % FP8_BLOCK != 0) {
            throw new IllegalArgumentException(
                    "gate and up have %d outputs each, but FP8 outputs without an activation need a multiple of %d on a GPU"
                            .formatted(outputs, FP8_BLOCK));
        }
    }

    @Override
    public void propagateNans(Queue queue, GemmCall call) {
        RowLauncher launcher = rowLaunchers.acquire();
        launcher.propagateNans(queue, call);
        rowLaunchers.release(launcher);
    }

    @Override
    public void rowGradients(Queue queue, GemmCall call) {
        GemmLauncher launcher = gemmLaunchers.acquire();
        launcher.operands.setRowGradients(call);
        launcher.launch(queue, call);
        gemmLaunchers.release(launcher);
    }

    @Override
    public void weightGradients(Queue queue, GemmCall call) {
        GemmLauncher launcher = gemmLaunchers.acquire();
        RowLauncher ofBiases = rowLaunchers.acquire();
        for (int part = 0; part < call.weights.size(); part++) {
            launcher.operands.setWeightGradients(call, part);
            launcher.launch(queue, call);
            if (call.weights.get(part).biases().isPresent()) {
                ofBiases.biasGradients(queue, call, part);
            }
        }
        rowLaunchers.release(ofBiases);
        gemmLaunchers.release(launcher);
    }

    @Override
    public void activationBackward(Queue queue, GemmCall call) {
        RowLauncher launcher = rowLaunchers.acquire();
        launcher.activationBackward(queue, call);
        rowLaunchers.release(launcher);
    }

    @Override
    public void weightingBackward(Queue queue, GemmCall call) {
        RowLauncher launcher = rowLaunchers.acquire();
        launcher.weightingBackward(queue, call);
        rowLaunchers.release(launcher);
    }

    /** The kernels stay loaded until their context ends, for the other ranks in it. */
    @Override
    public void close() {}
}
