package io.deepep.kernels.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.deepep.foreign.Libc;
import io.deepep.foreign.Memory;
import io.deepep.kernels.Queue;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;

/** Captures CUDA graphs on one stream, and detects when the application is capturing one of its own there. */
final class Captures {
    /** In this capture mode, calls of other threads do not invalidate a capture, and it may move between threads. */
    private static final int RELAXED = 2;

    private static final int NO_DESTRUCTOR_SYNC = 1;
    private static final int MOVE_OWNERSHIP = 1;

    // Offsets in the results of cuStreamGetCaptureInfo.
    private static final int STATUS = 0;
    private static final int ID = Long.BYTES;
    private static final int GRAPH = 2 * Long.BYTES;

    /**
     * The captures that {@link #record} is making, by id, which other streams may join. Each flag is set when the
     * capture's graph is destroyed.
     */
    private static final Map<Long, AtomicBoolean> OWN = new ConcurrentHashMap<>();

    private final Context context;
    private final long stream;

    /** The driver's last answer about the stream, kept so that asking allocates nothing. */
    private final MemorySegment info = Arena.ofAuto().allocate(JAVA_LONG, 3);

    Captures(Context context, long stream) {
        this.context = context;
        this.stream = stream;
    }

    synchronized long id() {
        long at = info.address();
        context.call(Driver.CAPTURE_INFO, stream, at + STATUS, at + ID, at + GRAPH);
        return Memory.getInt(at + STATUS) == 0 ? Queue.NOT_CAPTURING : Memory.getLong(at + ID) + 1;
    }

    private synchronized long graphBeingCaptured() {
        return id() == Queue.NOT_CAPTURING ? 0 : info.get(JAVA_LONG, GRAPH);
    }

    Queue.GraphLifetime watch() {
        AtomicBoolean ended = OWN.get(id());
        return ended == null ? watchCallersGraph() : ended::get;
    }

    /**
     * Gives the application's graph a user object whose destructor posts a semaphore, so that the driver never calls
     * into Java. Driver 580 leaks 208 bytes for each such object, so the library's own graphs have none.
     */
    private Queue.GraphLifetime watchCallersGraph() {
        GraphWatch watch = GraphWatch.create();
        long post = Libc.function("sem_post").address();
        long object = context.create(Driver.USER_OBJECT_CREATE, watch.semaphore(), post, 1, NO_DESTRUCTOR_SYNC);
        context.call(Driver.GRAPH_RETAIN_OBJECT, graphBeingCaptured(), object, 1, MOVE_OWNERSHIP);
        return watch;
    }

    Queue.Recording record(Runnable work) {
        var ended = new AtomicBoolean();
        try {
            return new Graph(context, stream, instantiate(() -> runAsOwn(work, ended)), ended);
        } catch (RuntimeException | Error e) {
            ended.set(true);
            throw e;
        }
    }

    private void runAsOwn(Runnable work, AtomicBoolean ended) {
        long id = id();
        OWN.put(id, ended);
        try {
            work.run();
        } finally {
            OWN.remove(id);
        }
    }

    /** Returns an executable graph of what the work enqueues. */
    private long instantiate(Runnable work) {
        try (Arena arena = Arena.ofConfined()) {
            long graph = arena.allocate(JAVA_LONG).address();
            context.call(Driver.CAPTURE_BEGIN, stream, RELAXED);
            try {
                int status;
                try {
                    work.run();
                } finally {
                    status = context.status(Driver.CAPTURE_END, stream, graph, 0, 0, 0, 0);
                }
                Driver.CAPTURE_END.check(status);
                long executable = context.create(Driver.GRAPH_INSTANTIATE, Memory.getLong(graph), 0);
                context.call(Driver.GRAPH_UPLOAD, executable, stream);
                return executable;
            } finally {
                if (Memory.getLong(graph) != 0) {
                    context.dispose(Driver.GRAPH_DESTROY, Memory.getLong(graph), 0);
                }
            }
        }
    }

    private record Graph(Context context, long stream, long executable, AtomicBoolean ended)
            implements Queue.Recording {
        @Override
        public void replay() {
            context.call(Driver.GRAPH_LAUNCH, executable, stream);
        }

        @Override
        public void close() {
            context.dispose(Driver.GRAPH_EXEC_DESTROY, executable, 0);
            ended.set(true);
        }
    }
}
