package io.deepep.kernels.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.deepep.foreign.Memory;
import java.lang.foreign.Arena;
import java.util.function.Supplier;

/**
 * Makes driver calls in one CUDA context. The context is pushed and popped around each call with nothing that blocks in
 * between, so the thread's own current context is kept, and a virtual thread stays on its carrier.
 */
record Context(long handle) {
    /** The address to which the driver writes each popped context. Nothing reads it. */
    private static final long POPPED = Arena.global().allocate(JAVA_LONG).address();

    int status(Driver function, long a, long b, long c, long d, long e, long f) {
        push();
        try {
            return function.invoke(a, b, c, d, e, f);
        } finally {
            pop();
        }
    }

    void call(Driver function, long a, long b, long c, long d, long e) {
        function.check(status(function, a, b, c, d, e, 0));
    }

    void call(Driver function, long a, long b, long c, long d) {
        call(function, a, b, c, d, 0);
    }

    void call(Driver function, long a, long b) {
        call(function, a, b, 0, 0, 0);
    }

    /** Calls a function whose first parameter receives a result of up to 64 bits, and returns that. */
    long create(Driver function, long b, long c, long d, long e) {
        try (Arena arena = Arena.ofConfined()) {
            long result = arena.allocate(JAVA_LONG).address();
            call(function, result, b, c, d, e);
            return Memory.getLong(result);
        }
    }

    long create(Driver function, long b, long c) {
        return create(function, b, c, 0, 0);
    }

    /** Returns the context's id, which is unique for the life of the process. */
    long id() {
        try (Arena arena = Arena.ofConfined()) {
            long result = arena.allocate(JAVA_LONG).address();
            call(Driver.CONTEXT_ID, handle, result);
            return Memory.getLong(result);
        }
    }

    /** Returns whether the work of a stream or an event has finished. */
    boolean isReady(Driver query, long subject) {
        int status = status(query, subject, 0, 0, 0, 0, 0);
        if (status != Driver.NOT_READY) {
            query.check(status);
        }
        return status == Driver.SUCCESS;
    }

    /**
     * Calls a function that frees a resource. Errors are ignored, because it fails only once the context is lost, and
     * that has freed everything.
     */
    void dispose(Driver function, long a, long b) {
        if (Driver.CONTEXT_PUSH.invoke(handle, 0, 0, 0, 0, 0) == Driver.SUCCESS) {
            function.invoke(a, b, 0, 0, 0, 0);
            pop();
        }
    }

    /** Runs code that calls the driver itself. It also runs once the context is lost, since it may have more to free. */
    <T> T within(Supplier<T> work) {
        if (Driver.CONTEXT_PUSH.invoke(handle, 0, 0, 0, 0, 0) != Driver.SUCCESS) {
            return work.get();
        }
        try {
            return work.get();
        } finally {
            pop();
        }
    }

    void push() {
        Driver.CONTEXT_PUSH.check(Driver.CONTEXT_PUSH.invoke(handle, 0, 0, 0, 0, 0));
    }

    static void pop() {
        Driver.CONTEXT_POP.invoke(POPPED, 0, 0, 0, 0, 0);
    }
}
