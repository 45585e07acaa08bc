package io.deepep.internal.stream;

import io.deepep.internal.call.Lifetime;
import io.deepep.internal.call.Operands;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.Queue;
import org.jspecify.annotations.Nullable;

/**
 * The state of one call of a kernel that needs no group. It comes from a pool, so that concurrent calls neither share it nor
 * allocate.
 */
abstract class LocalLaunch implements Runnable {
    final Operands operands;

    private final Lifetime lifetime;
    private @Nullable QueueStream stream;

    LocalLaunch(Lifetime lifetime, GraphLeases graphs) {
        this.lifetime = lifetime;
        operands = new Operands(graphs);
    }

    /** Launches the kernel, or returns false if it would have nothing to do. */
    abstract boolean launch(Queue queue);

    /** Forgets the call, and returns this object to its pool. */
    abstract void release();

    /** Enqueues the kernel on its operands, releases this object, and exits the lifetime that the caller has entered. */
    final void enqueueAndExit(QueueStream target) {
        try {
            stream = target;
            operands.run(target.queue(), target.work(), this);
        } catch (BackendException e) {
            throw lifetime.failure(e);
        } finally {
            stream = null;
            release();
            lifetime.exit();
        }
    }

    @Override
    public final void run() {
        if (stream != null && launch(stream.queue())) {
            stream.pending().add(stream.queue());
        }
    }
}
