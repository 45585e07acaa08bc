package io.deepep.internal.stream;

import static io.deepep.DataType.BF16;
import static io.deepep.DataType.F16;
import static io.deepep.DataType.F32;
import static io.deepep.DataType.F8_E4M3;
import static io.deepep.DataType.I32;

import io.deepep.DataType;
import io.deepep.Quantization;
import io.deepep.internal.call.Argument;
import io.deepep.internal.call.Arguments;
import io.deepep.internal.call.Lifetime;
import io.deepep.internal.call.TensorView;
import io.deepep.kernels.CastCall;
import io.deepep.kernels.LocalKernels;
import io.deepep.kernels.Pool;
import io.deepep.kernels.Queue;
import io.deepep.kernels.layout.TensorDescriptor;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Checks the tensors of a cast, a quantisation or a dequantisation, and enqueues its kernel. Any thread may call it, and
 * it allocates only to throw.
 */
final class CastLauncher {
    private static final List<DataType> FLOATS = List.of(BF16, F16, F32);
    private static final List<DataType> ONLY_FP8 = List.of(F8_E4M3);
    private static final List<DataType> ONLY_F32 = List.of(F32);
    private static final List<DataType> ONLY_I32 = List.of(I32);
    private static final List<DataType> SCALE_TYPES = List.of(F32, I32);

    private final class Launch extends LocalLaunch {
        private final CastCall call = new CastCall();

        Launch() {
            super(lifetime, graphs);
        }

        @Override
        boolean launch(Queue queue) {
            if (call.rows() == 0 || !call.from().isPresent()) {
                return false;
            }
            kernels.cast(queue, call);
            return true;
        }

        @Override
        void release() {
            call.clear();
            launches.release(this);
        }
    }

    private final LocalKernels kernels;
    private final boolean gpu;
    private final Lifetime lifetime;
    private final GraphLeases graphs;
    private final Pool<Launch> launches = new Pool<>(Launch::new);

    CastLauncher(LocalKernels kernels, boolean gpu, Lifetime lifetime, GraphLeases graphs) {
        this.kernels = kernels;
        this.gpu = gpu;
        this.lifetime = lifetime;
        this.graphs = graphs;
    }

    void cast(QueueStream stream, TensorView from, TensorView to) {
        check(from, FLOATS, to, FLOATS);
        enqueue(stream, from, to, Quantization.NONE, null);
    }

    void quantize(QueueStream stream, Quantization quantization, TensorView from, TensorView to, TensorView scales) {
        if (Objects.requireNonNull(quantization, "quantization") == Quantization.NONE) {
            throw new IllegalArgumentException("the quantization is NONE, but must be one of the FP8 forms");
        }
        check(from, FLOATS, to, ONLY_FP8);
        Argument.requireType("scales", scales, quantization.scaleType() == I32 ? ONLY_I32 : ONLY_F32);
        checkShape(scales, quantization, from);
        enqueue(stream, from, to, quantization, scales);
    }

    void dequantize(QueueStream stream, TensorView from, TensorView scales, TensorView to) {
        check(from, ONLY_FP8, to, FLOATS);
        Argument.requireType("scales", scales, SCALE_TYPES);
        Quantization quantization = scales.type() == I32 ? Quantization.FP8_UE8M0 : Quantization.FP8;
        checkShape(scales, quantization, from);
        enqueue(stream, from, to, quantization, scales);
    }

    private static void check(TensorView from, List<DataType> fromTypes, TensorView to, List<DataType> toTypes) {
        Argument.requireType("from", from, fromTypes);
        Argument.requireType("to", to, toTypes);
        requireShape("to", to, from.rows(), from.columns());
        Argument.requireRowMajor("from", from);
        Argument.requireRowMajor("to", to);
    }

    private static void checkShape(TensorView scales, Quantization quantization, TensorView from) {
        requireShape("scales", scales, from.rows(), quantization.scaleColumns(from.columns()));
    }

    private static void requireShape(String name, TensorView tensor, int rows, int columns) {
        if (tensor.rows() != rows || tensor.columns() != columns) {
            throw new IllegalArgumentException("%s is [%d, %d], but must be [%d, %d]"
                    .formatted(name, tensor.rows(), tensor.columns(), rows, columns));
        }
    }

    private void enqueue(
            QueueStream stream,
            TensorView from,
            TensorView to,
            Quantization quantization,
            @Nullable TensorView scales) {
        boolean writesScales = to.type() == F8_E4M3;
        TensorDescriptor source = Argument.descriptorOf("from", from, gpu, false);
        TensorDescriptor target = Argument.descriptorOf("to", to, gpu, true);
        TensorDescriptor factors =
                scales == null ? TensorDescriptor.NONE : Argument.descriptorOf("scales", scales, gpu, writesScales);
        lifetime.enterOrThrow();
        Launch launch = launches.acquire();
        launch.call.setFrom(source, Arguments.tokenType(from.type()), from.rows());
        launch.call.setTo(target, Arguments.tokenType(to.type()));
        launch.call.setScales(factors, Arguments.scaling(quantization));
        launch.operands.input("from", from).output("to", to);
        if (writesScales) {
            launch.operands.output("scales", scales);
        } else {
            launch.operands.input("scales", scales);
        }
        launch.enqueueAndExit(stream);
    }
}
