package io.deepep.contract.leaks;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.deepep.contract.system.Library;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SegmentAllocator;
import java.lang.invoke.MethodHandle;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.management.JMException;
import javax.management.ObjectName;

/**
 * The native memory that is not the JVM's own. The JVM's moves by megabytes as it compiles, so what its native memory
 * tracking reports is taken from the totals of glibc and Linux. Arenas and direct buffers stay in.
 */
record NativeMemory(long mallocBytes, long mappedBytes) {
    /** What glibc adds to one of the JVM's blocks on average: a header of 8 bytes, and 6 or 14 of rounding. */
    private static final int BLOCK_OVERHEAD = 18;

    // The words of a struct mallinfo2.
    private static final int HEAP_SIZE = 0;
    private static final int LARGE_BLOCKS = 4;
    private static final int IN_USE = 7;
    private static final int WORDS = 10;

    @SuppressWarnings("restricted")
    private static final MethodHandle CALL = Linker.nativeLinker()
            .downcallHandle(FunctionDescriptor.of(MemoryLayout.structLayout(
                    Collections.nCopies(WORDS, JAVA_LONG).toArray(MemoryLayout[]::new))));

    /** It came with glibc 2.33. */
    static boolean isAvailable() {
        return Library.C.symbols().find("mallinfo2").isPresent();
    }

    static NativeMemory read() throws IOException {
        String jvm = trackingSummary();
        long[] malloc = mallinfo();
        long addressSpace = 1024 * number(Files.readString(Path.of("/proc/self/status")), "VmSize:\\s+(\\d+)");
        long jvmMalloc = number(jvm, "malloc: (\\d+)")
                + BLOCK_OVERHEAD * number(jvm, "malloc: \\d+ #(\\d+)")
                - number(jvm, "Other \\(reserved=(\\d+)");
        return new NativeMemory(
                malloc[IN_USE] + malloc[LARGE_BLOCKS] - jvmMalloc,
                addressSpace - malloc[HEAP_SIZE] - malloc[LARGE_BLOCKS] - number(jvm, "mmap: +reserved=(\\d+)"));
    }

    private static String trackingSummary() {
        try {
            return (String) ManagementFactory.getPlatformMBeanServer()
                    .invoke(
                            new ObjectName("com.sun.management:type=DiagnosticCommand"),
                            "vmNativeMemory",
                            new Object[] {new String[] {"summary", "scale=b"}},
                            new String[] {String[].class.getName()});
        } catch (JMException e) {
            throw new IllegalStateException("the JVM does not report its native memory", e);
        }
    }

    private static long[] mallinfo() {
        MemorySegment function = Library.C.symbols().findOrThrow("mallinfo2");
        try (Arena arena = Arena.ofConfined()) {
            return ((MemorySegment) CALL.invokeExact(function, (SegmentAllocator) arena)).toArray(JAVA_LONG);
        } catch (Throwable e) {
            throw new IllegalStateException("cannot call mallinfo2", e);
        }
    }

    private static long number(String text, String pattern) {
        Matcher matcher = Pattern.compile(pattern).matcher(text);
        if (!matcher.find()) {
            throw new IllegalStateException("nothing matches '%s' in:%n%s".formatted(pattern, text));
        }
        return Long.parseLong(matcher.group(1));
    }
}
