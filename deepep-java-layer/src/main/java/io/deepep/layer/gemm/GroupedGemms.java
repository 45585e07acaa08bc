package io.deepep.layer.gemm;

import io.deepep.DeviceStream;
import io.deepep.MoeException;
import io.deepep.Tensor;
import io.deepep.internal.call.TensorView;
import io.deepep.internal.stream.StreamAccess;
import io.deepep.kernels.Backend;
import io.deepep.kernels.Pool;
import io.deepep.kernels.cpu.CpuBackend;
import io.deepep.kernels.cuda.CudaBackend;
import io.deepep.layer.kernels.GemmKernels;
import io.deepep.layer.kernels.cpu.CpuGemms;
import io.deepep.layer.kernels.cuda.CudaGemms;

/**
 * Runs the experts' matrix multiplications on a stream, forward and backward. This runs SwiGLU experts on a lane's rows:
 *
 * {@snippet :
 * GroupedGemms gemms = GroupedGemms.on(lane.stream());
 * RowBlocks blocks = RowBlocks.of(lane);
 * gemms.multiply(Gemm.of(blocks, lane.rows(), gateAndUp, hidden).withActivation(Activation.SWIGLU));
 * gemms.multiply(Gemm.of(blocks.withoutIndex(), hidden, down, lane.outputs()));
 * }
 *
 * <p>A call involves no other rank, and only its stream orders it. It only enqueues, it can be captured, and any thread may make
 * it. On the CPU it runs at once, on the threads of the device's budget.
 *
 * <p>Sums are taken in F32 and rounded once. A row's result depends on that row and its expert's weights alone, and not on the other
 * rows or the number of threads. A CPU and a GPU sum in different orders, so their bits differ.
 *
 * <p>Tensors lie on the stream's device, and are BF16, F16 or F32 unless a method says otherwise. A call throws {@link
 * IllegalArgumentException} if a tensor is not as described, is transposed, or overlaps one that the call writes, and {@link
 * IllegalStateException} if a tensor or the stream is closed.
 */
public final class GroupedGemms {
    private final Pool<GemmLaunch> launches;

    private GroupedGemms(StreamAccess stream) {
        GemmKernels kernels = stream.kernels(GemmKernels.class, GroupedGemms::load, GemmKernels::close);
        launches = new Pool<>(() -> new GemmLaunch(stream, kernels));
    }

    /**
     * Returns the GEMMs for a stream, with or without a group. The first call for a group or a stream without one loads the
     * kernels, which may wait for the whole GPU. A GPU keeps them until its context ends.
     *
     * @throws MoeException if the device is a GPU from before Ampere
     */
    public static GroupedGemms on(DeviceStream stream) {
        return new GroupedGemms(new StreamAccess(stream));
    }

    private static GemmKernels load(Backend backend) {
        return backend instanceof CpuBackend cpu ? new CpuGemms(cpu.workers()) : new CudaGemms((CudaBackend) backend);
    }

    /** Multiplies each expert's rows by its matrix, as the {@link Gemm} describes. */
    public void multiply(Gemm gemm) {
        GemmLaunch launch = launches.acquire();
        launch.multiply(gemm);
        launches.release(launch);
    }

    /**
     * Fills a token's row of {@code y} with NaNs if one of its logits is a NaN, and leaves the other rows alone. A gate never chooses an
     * expert with such a logit, so without this call after combine, a NaN in the token or the router would leave no trace in y.
     *
     * @param y has as many rows as {@code logits}
     */
    public void propagateNans(Tensor logits, Tensor y) {
        GemmLaunch launch = launches.acquire();
        launch.propagateNans(TensorView.from("logits", logits), TensorView.from("y", y));
        launches.release(launch);
    }

    /**
     * Computes {@code rowGradients = outputGradients * weights} for each expert's block. There is a gradient for each row of the
     * blocks, even if they have an index.
     *
     * @param outputGradients has N columns. After a GEMM with an activation, it comes from {@link #activationBackward}
     * @param weights unquantised, with N outputs and K inputs
     * @param rowGradients has K columns
     * @param accumulate whether to add to what {@code rowGradients} holds
     */
    public void rowGradients(
            RowBlocks blocks, Tensor outputGradients, Weights weights, Tensor rowGradients, boolean accumulate) {
        GemmLaunch launch = launches.acquire();
        launch.rowGradients(
                blocks,
                TensorView.from("outputGradients", outputGradients),
                weights,
                TensorView.from("rowGradients", rowGradients),
                accumulate);
        launches.release(launch);
    }

    /**
     * Computes {@code weightGradients = transpose(outputGradients) * rows} for each expert of the blocks. If the gradients have
     * biases, those get the sum of the expert's output gradients.
     *
     * @param outputGradients has N columns
     * @param rows the forward GEMM's rows, with K columns
     * @param weightGradients unquantised, with N outputs and K inputs
     * @param accumulate whether to add to what the gradients hold. If not, an expert without rows gets zeros
     */
    public void weightGradients(
            RowBlocks blocks, Tensor outputGradients, Tensor rows, Weights weightGradients, boolean accumulate) {
        GemmLaunch launch = launches.acquire();
        launch.weightGradients(
                blocks,
                TensorView.from("outputGradients", outputGradients),
                TensorView.from("rows", rows),
                weightGradients,
                accumulate);
        launches.release(launch);
    }

    /**
     * Computes the gradients of an activation's inputs, for the rows of the blocks.
     *
     * @param preActivations what {@link Gemm#withPreActivations} stored, with 2 I columns
     * @param outputGradients has I columns
     * @param preActivationGradients has 2 I columns, and may be {@code preActivations} itself
     */
    public void activationBackward(
            RowBlocks blocks,
            Activation activation,
            Tensor preActivations,
            Tensor outputGradients,
            Tensor preActivationGradients) {
        GemmLaunch launch = launches.acquire();
        launch.activationBackward(
                blocks,
                activation,
                TensorView.from("preActivations", preActivations),
                TensorView.from("outputGradients", outputGradients),
                TensorView.from("preActivationGradients", preActivationGradients));
        launches.release(launch);
    }

    /**
     * Computes the backward pass of the weighting in combine, which multiplies each row of the blocks by its slot's weight. A row's
     * gradient is its weight times its output gradient, and a weight's gradient is the dot product of the row and its output gradient.
     *
     * @param rows the experts' outputs in the forward pass
     * @param rowWeights F32 of one column, as dispatch delivers a slot's values
     * @param outputGradients the dispatched gradients of combine's result, with as many columns as {@code rows}
     * @param rowGradients has as many columns too, and may be {@code outputGradients} itself
     * @param rowWeightGradients F32 of one column, as combine takes a slot's values
     */
    public void weightingBackward(
            RowBlocks blocks,
            Tensor rows,
            Tensor rowWeights,
            Tensor outputGradients,
            Tensor rowGradients,
            Tensor rowWeightGradients) {
        GemmLaunch launch = launches.acquire();
        launch.weightingBackward(
                blocks,
                TensorView.from("rows", rows),
                TensorView.from("rowWeights", rowWeights),
                TensorView.from("outputGradients", outputGradients),
                TensorView.from("rowGradients", rowGradients),
                TensorView.from("rowWeightGradients", rowWeightGradients));
        launches.release(launch);
    }
}
