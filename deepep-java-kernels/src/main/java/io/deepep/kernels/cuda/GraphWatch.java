package io.deepep.kernels.cuda;

import io.deepep.foreign.Libc;
import io.deepep.foreign.NativeCallException;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Tells when an application's CUDA graph has been destroyed, through a semaphore that the driver then posts. That may
 * happen after the group has closed.
 */
final class GraphWatch implements Queue.GraphLifetime {
    /** The size of a {@code sem_t} on 64-bit Linux, on both x86-64 and AArch64. */
    private static final int SEMAPHORE_BYTES = 32;

    /** Creating a watch frees those of these that have been posted, because a closed group does not poll its own. */
    private static final Set<GraphWatch> UNFREED = ConcurrentHashMap.newKeySet();

    private final long semaphore = Libc.call("malloc", SEMAPHORE_BYTES);
    private boolean ended;

    private GraphWatch() {
        try {
            Libc.checked("watch a graph", "sem_init", semaphore, 0, 0);
        } catch (NativeCallException e) {
            throw new BackendException(e);
        }
    }

    static GraphWatch create() {
        UNFREED.removeIf(GraphWatch::hasEnded);
        GraphWatch watch = new GraphWatch();
        UNFREED.add(watch);
        return watch;
    }

    long semaphore() {
        return semaphore;
    }

    @Override
    public synchronized boolean hasEnded() {
        if (!ended && (int) Libc.call("sem_trywait", semaphore) == 0) {
            Libc.call("free", semaphore);
            ended = true;
        }
        return ended;
    }
}
