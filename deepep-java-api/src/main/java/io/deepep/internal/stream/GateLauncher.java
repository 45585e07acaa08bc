package io.deepep.internal.stream;

import static io.deepep.DataType.BF16;
import static io.deepep.DataType.F16;
import static io.deepep.DataType.F32;
import static io.deepep.DataType.I32;
import static io.deepep.DataType.I64;

import io.deepep.DataType;
import io.deepep.internal.call.Argument;
import io.deepep.internal.call.GatingBackwardRequest;
import io.deepep.internal.call.GatingRequest;
import io.deepep.internal.call.Lifetime;
import io.deepep.internal.call.TensorView;
import io.deepep.kernels.GateCall;
import io.deepep.kernels.GateRule;
import io.deepep.kernels.LocalKernels;
import io.deepep.kernels.Pool;
import io.deepep.kernels.Queue;
import io.deepep.kernels.layout.RouteEntry;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Checks the tensors of a gating call, and enqueues its kernel. Any thread may call
 * it, and it allocates only to throw.
 */
final class GateLauncher {
    private static final List<DataType> LOGIT_TYPES = List.of(BF16, F16, F32);
    private static final List<DataType> ID_TYPES = List.of(I32, I64);
    private static final List<DataType> ONLY_F32 = List.of(F32);

    private final class Launch extends LocalLaunch {
        private @Nullable GateCall call;

        Launch() {
            super(lifetime, graphs);
        }

        @Override
        boolean launch(Queue queue) {
            if (call == null || call.input().tokens() == 0) {
                return false;
            }
            kernels.gate(queue, call);
            return true;
        }

        @Override
        void release() {
            call = null;
            launches.release(this);
        }
    }

    private final LocalKernels kernels;
    private final boolean gpu;
    private final Lifetime lifetime;
    private final GraphLeases graphs;
    private final Pool<Launch> launches = new Pool<>(Launch::new);

    GateLauncher(LocalKernels kernels, boolean gpu, Lifetime lifetime, GraphLeases graphs) {
        this.kernels = kernels;
        this.gpu = gpu;
        this.lifetime = lifetime;
        this.graphs = graphs;
    }

    void forward(QueueStream stream, GatingRequest request) {
        int tokens = request.logits().rows();
        checkChoice(request.call(), request.logits(), request.ids());
        check("topkWeights", request.weights(), ONLY_F32, tokens, request.ids().columns());
        check("scores", request.scores(), ONLY_F32, tokens, request.logits().columns());
        checkBias(request.bias(), request.logits().columns());
        lifetime.enterOrThrow();
        Launch launch = launches.acquire();
        launch.operands.input("logits", request.logits()).input("bias", request.bias());
        if (request.call().chooses()) {
            launch.operands.output("topkIds", request.ids());
        } else {
            launch.operands.input("topkIds", request.ids());
        }
        launch.operands.output("topkWeights", request.weights()).output("scores", request.scores());
        launch.call = request.call();
        launch.enqueueAndExit(stream);
    }

    void backward(QueueStream stream, GatingBackwardRequest request) {
        int tokens = request.logits().rows();
        checkChoice(request.call(), request.logits(), request.ids());
        check(
                "weightGradients",
                request.weightGradients(),
                ONLY_F32,
                tokens,
                request.ids().columns());
        check(
                "scoreGradients",
                request.scoreGradients(),
                ONLY_F32,
                tokens,
                request.logits().columns());
        check(
                "logitGradients",
                request.logitGradients(),
                LOGIT_TYPES,
                tokens,
                request.logits().columns());
        lifetime.enterOrThrow();
        Launch launch = launches.acquire();
        launch.operands.input("logits", request.logits()).input("topkIds", request.ids());
        launch.operands
                .input("weightGradients", request.weightGradients())
                .input("scoreGradients", request.scoreGradients());
        launch.operands.output("logitGradients", request.logitGradients());
        launch.call = request.call();
        launch.enqueueAndExit(stream);
    }

    private void checkChoice(GateCall call, TensorView logits, TensorView ids) {
        Argument.requireColumns("logits", logits, 1, GateRule.MAX_EXPERTS);
        Argument.requireColumns("topkIds", ids, 1, RouteEntry.MAX_TOP_K);
        int experts = logits.columns();
        int groups = call.input().rule().groups();
        if (experts % groups != 0) {
            throw new IllegalArgumentException(
                    "the gate has %d groups, but that must divide the %d experts".formatted(groups, experts));
        }
        check("logits", logits, LOGIT_TYPES, logits.rows(), experts);
        check("topkIds", ids, ID_TYPES, logits.rows(), ids.columns());
    }

    private void checkBias(@Nullable TensorView bias, int experts) {
        if (bias != null && (bias.rows() != experts || bias.columns() != 1)) {
            throw new IllegalArgumentException("bias is [%d, %d], but must be [%d, 1], with a row for each expert"
                    .formatted(bias.rows(), bias.columns(), experts));
        }
        check("bias", bias, ONLY_F32, experts, 1);
    }

    /** Checks one tensor. The request has already checked that its outputs are writable. */
    private void check(String name, @Nullable TensorView tensor, List<DataType> types, int rows, int columns) {
        if (tensor != null) {
            Argument.requireType(name, tensor, types);
            Argument.requireColumns(name, tensor, columns, columns);
            Argument.requireTokens(name, tensor, rows);
            Argument.requireRowMajor(name, tensor);
            Argument.descriptorOf(name, tensor, gpu, false);
        }
    }
}
