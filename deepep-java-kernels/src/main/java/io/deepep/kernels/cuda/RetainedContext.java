package io.deepep.kernels.cuda;

import io.deepep.kernels.DeviceContext;
import java.util.function.Supplier;

/** A CUDA context that lasts until {@code release} has run. */
record RetainedContext(Context context, Runnable release) implements DeviceContext {
    private static final int TARGET_CURRENT_CONTEXT = 0;
    private static final int SCOPE_OWNER = 100;

    @Override
    public <T> T within(Supplier<T> work) {
        return context.within(work);
    }

    @Override
    public void flushRdmaWrites() {
        context.call(Driver.FLUSH_RDMA_WRITES, TARGET_CURRENT_CONTEXT, SCOPE_OWNER);
    }

    @Override
    public void close() {
        release.run();
    }
}
