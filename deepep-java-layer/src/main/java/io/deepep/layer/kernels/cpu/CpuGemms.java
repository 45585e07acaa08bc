package io.deepep.layer.kernels.cpu;

import io.deepep.kernels.Pool;
import io.deepep.kernels.Queue;
import io.deepep.kernels.cpu.math.Scratch;
import io.deepep.kernels.cpu.math.Workers;
import io.deepep.layer.kernels.GemmCall;
import io.deepep.layer.kernels.GemmKernels;
import java.lang.foreign.Arena;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Runs the grouped GEMMs on the CPU, each to its end, and shares their items of work among a rank's threads. */
public final class CpuGemms implements GemmKernels {
    private enum Operation {
        MULTIPLY,
        PROPAGATE_NANS,
        ROW_GRADIENTS,
        WEIGHT_GRADIENTS,
        ACTIVATION_BACKWARD,
        WEIGHTING_BACKWARD
    }

    /** The kernels for one thread, which share a workspace. */
    private static final class ThreadKernels {
        private final BlockKernel[] byOperation;

        ThreadKernels(TileMath math) {
            var workspace = new Workspace(math);
            byOperation = new BlockKernel[] {
                new Multiply(workspace),
                new NanPropagation(workspace),
                new RowGradients(workspace),
                new WeightGradients(workspace),
                new ActivationBackward(workspace),
                new WeightingBackward(workspace)
            };
        }

        BlockKernel of(Operation operation) {
            return byOperation[operation.ordinal()];
        }
    }

    /** Presents a call as the workers' task. Instances are reused, so that a call allocates nothing. */
    private final class Job implements Workers.Task {
        private final Chunks chunks = new Chunks();
        private Operation operation = Operation.MULTIPLY;
        private @Nullable GemmCall call;
        private int parts;

        @Override
        public void run(int item, Scratch unused) {
            ThreadKernels kernels = threadKernels.acquire();
            try {
                chunks.run(item / parts, kernels.of(operation), Objects.requireNonNull(call), item % parts);
            } finally {
                threadKernels.release(kernels);
            }
        }
    }

    private final Workers workers;
    private final Pool<Job> jobs = new Pool<>(Job::new);
    private final Pool<ThreadKernels> threadKernels;

    /** The workers ask for one, and only pass it on. */
    private final Scratch unusedScratch = new Scratch(Arena.ofAuto(), 1);

    public CpuGemms(Workers workers) {
        this.workers = workers;
        TileMath math = TileMath.best();
        threadKernels = new Pool<>(() -> new ThreadKernels(math));
    }

    @Override
    public void multiply(Queue queue, GemmCall call) {
        run(Operation.MULTIPLY, call, call.rows.columns());
    }

    @Override
    public void propagateNans(Queue queue, GemmCall call) {
        run(Operation.PROPAGATE_NANS, call, Workspace.ROWS);
    }

    @Override
    public void rowGradients(Queue queue, GemmCall call) {
        run(Operation.ROW_GRADIENTS, call, call.outputGradients.columns());
    }

    @Override
    public void weightGradients(Queue queue, GemmCall call) {
        run(Operation.WEIGHT_GRADIENTS, call, Workspace.ROWS);
    }

    @Override
    public void activationBackward(Queue queue, GemmCall call) {
        run(Operation.ACTIVATION_BACKWARD, call, Workspace.ROWS);
    }

    @Override
    public void weightingBackward(Queue queue, GemmCall call) {
        run(Operation.WEIGHTING_BACKWARD, call, Workspace.ROWS);
    }

    /** An item moves about {@code length} rows of the workspace's width, which tells the workers whether to share the call. */
    private void run(Operation operation, GemmCall call, int length) {
        Job job = jobs.acquire();
        ThreadKernels kernels = threadKernels.acquire();
        int chunkRows = kernels.of(operation).chunkRows(call);
        job.parts = kernels.of(operation).parts(call);
        threadKernels.release(kernels);
        try {
            job.operation = operation;
            job.call = call;
            int items = Math.multiplyExact(job.chunks.cut(call, chunkRows), job.parts);
            workers.forEach(items, length * Workspace.WIDE_STRIDE, job, unusedScratch);
        } finally {
            job.call = null;
            jobs.release(job);
        }
    }

    @Override
    public void close() {
        // The collector frees the workspaces.
    }
}
