package io.deepep.contract.system;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;

/** Has the kernel refuse one thread's shared mappings of one size, by a seccomp filter that ends with the thread. */
public final class MappingBan {
    private static final Map<String, Integer> MMAP = Map.of("amd64", 9, "aarch64", 222);
    private static final int PR_GET_SECCOMP = 21;
    private static final int PR_SET_SECCOMP = 22;
    private static final int PR_SET_NO_NEW_PRIVS = 38;
    private static final int MODE_FILTER = 2;
    private static final int MAP_SHARED = 1;

    // Classic BPF's instructions, the offsets in a struct seccomp_data, and a filter's answers.
    private static final int LOAD = 0x20;
    private static final int JUMP_IF_EQUAL = 0x15;
    private static final int RETURN = 0x06;
    private static final int CALL_NUMBER = 0;
    private static final int LENGTH = 24;
    private static final int FLAGS = 40;
    private static final int FAIL_WITH_EACCES = 0x0005_0000 + 13;
    private static final int ALLOW = 0x7FFF_0000;

    private MappingBan() {}

    public static boolean isAvailable() {
        return MMAP.containsKey(System.getProperty("os.arch"))
                && Library.C.symbols().find("prctl").isPresent()
                && (int) Library.C.call("prctl", PR_GET_SECCOMP) >= 0;
    }

    /** Runs the action on a new thread that cannot map {@code bytes} of a shared file, and waits for it. */
    public static <T> T during(int bytes, Callable<T> action) throws Exception {
        FutureTask<T> task = new FutureTask<>(() -> {
            ban(bytes);
            return action.call();
        });
        Thread.ofPlatform().daemon().start(task);
        return task.get();
    }

    private static void ban(int bytes) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment filter = arena.allocateFrom(
                    JAVA_LONG,
                    instruction(LOAD, CALL_NUMBER, 0),
                    instruction(JUMP_IF_EQUAL, MMAP.get(System.getProperty("os.arch")), 5),
                    instruction(LOAD, LENGTH, 0),
                    instruction(JUMP_IF_EQUAL, bytes, 3),
                    instruction(LOAD, FLAGS, 0),
                    instruction(JUMP_IF_EQUAL, MAP_SHARED, 1),
                    instruction(RETURN, FAIL_WITH_EACCES, 0),
                    instruction(RETURN, ALLOW, 0));
            MemorySegment program = arena.allocateFrom(JAVA_LONG, filter.byteSize() / Long.BYTES, filter.address());
            Library.C.check("prctl", PR_SET_NO_NEW_PRIVS, 1);
            Library.C.check("prctl", PR_SET_SECCOMP, MODE_FILTER, program.address());
        }
    }

    /** A little-endian struct sock_filter. */
    private static long instruction(int code, int operand, int skipIfFalse) {
        return code | (long) skipIfFalse << 24 | (long) operand << 32;
    }
}
