package io.deepep.kernels.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.deepep.kernels.BackendException;
import io.deepep.kernels.Window;
import io.deepep.kernels.layout.WindowLayout;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * Creates and maps windows in GPU memory through CUDA's virtual memory API. Such memory belongs to no context, any GPU
 * with peer access can be granted access to it, and a process that imported it keeps it when its owner dies.
 */
record GpuWindows(Context context, int ordinal) {
    private static final int PROPERTIES_BYTES = 32;
    private static final int PINNED = 1;
    private static final int FILE_DESCRIPTOR = 1;
    private static final int ON_DEVICE = 1;
    private static final int READ_AND_WRITE = 3;

    Window create(long bytes, boolean exported) {
        long memory;
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment properties = arena.allocate(PROPERTIES_BYTES, Long.BYTES)
                    .copyFrom(MemorySegment.ofArray(
                            new int[] {PINNED, exported ? FILE_DESCRIPTOR : 0, ON_DEVICE, ordinal}));
            memory = context.create(Driver.MEMORY_CREATE, bytes, properties.address(), 0, 0);
        }
        return map(memory, bytes, exported);
    }

    Window importFrom(int descriptor, long bytes) {
        return map(context.create(Driver.MEMORY_IMPORT, descriptor, FILE_DESCRIPTOR), bytes, false);
    }

    void grantAccess(long address, long bytes) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment access = arena.allocateFrom(JAVA_INT, ON_DEVICE, ordinal, READ_AND_WRITE);
            context.call(Driver.SET_ACCESS, address, bytes, access.address(), 1);
        }
    }

    /** Maps the memory and releases its handle, since the mapping keeps the memory alive. */
    private Window map(long memory, long bytes, boolean exported) {
        long address = 0;
        try {
            address = context.create(Driver.ADDRESS_RESERVE, bytes, WindowLayout.GRANULARITY, 0, 0);
            context.call(Driver.MAP, address, bytes, 0, memory, 0);
            grantAccess(address, bytes);
            int descriptor = exported
                    ? (int) context.create(Driver.MEMORY_EXPORT, memory, FILE_DESCRIPTOR)
                    : Window.NO_DESCRIPTOR;
            long mapped = address;
            return new Window(address, bytes, descriptor, () -> free(mapped, bytes));
        } catch (BackendException e) {
            if (address != 0) {
                free(address, bytes);
            }
            throw e;
        } finally {
            context.dispose(Driver.MEMORY_RELEASE, memory, 0);
        }
    }

    /** Any rank may be the last to release a window, after its creator's context has ended, so this uses no context. */
    private static void free(long address, long bytes) {
        Driver.UNMAP.invoke(address, bytes, 0, 0, 0, 0);
        Driver.ADDRESS_FREE.invoke(address, bytes, 0, 0, 0, 0);
    }
}
