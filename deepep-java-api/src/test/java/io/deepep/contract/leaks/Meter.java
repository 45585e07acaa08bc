package io.deepep.contract.leaks;

import io.deepep.contract.system.CudaContext;
import io.deepep.contract.system.Nvml;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Reads the figures of this process, which must be one of the {@link MeteredJvms} and at rest. */
final class Meter {
    private static final int LOOKS = 5;
    private static final int MOST_LOOKS = 100;

    private Meter() {}

    /** Each figure is the median of a few looks, since the JVM opens files and compiles by itself. */
    static Map<Figure, Long> read(Optional<CudaContext> gpu) throws IOException, InterruptedException {
        Map<Figure, Long> figures = new EnumMap<>(Figure.class);
        gpu.ifPresent(context -> Nvml.bytesOfThisProcess()
                .ifPresentOrElse(
                        bytes -> figures.put(Figure.DEVICE_BYTES_OF_PROCESS, bytes),
                        () -> figures.put(Figure.DEVICE_BYTES_OF_ALL_PROCESSES, context.bytesUsedOnGpu())));
        collect();
        List<Map<Figure, Long>> looks = steadyLooks();
        for (Figure figure : looks.getFirst().keySet()) {
            figures.put(
                    figure,
                    looks.stream()
                            .map(look -> look.get(figure))
                            .sorted()
                            .toList()
                            .get(LOOKS / 2));
        }
        figures.put(Figure.HEAP_BYTES, collect());
        return figures;
    }

    /** A thread lasts a little longer than its {@code join} takes, and glibc keeps its stack until another ends. */
    private static List<Map<Figure, Long>> steadyLooks() throws IOException, InterruptedException {
        List<Map<Figure, Long>> looks = new ArrayList<>();
        for (int count = 0; looks.size() < LOOKS; count++) {
            Thread.ofPlatform().start(() -> {}).join();
            Thread.sleep(10);
            Map<Figure, Long> look = look();
            boolean moved =
                    !looks.isEmpty() && !looks.getLast().get(Figure.THREADS).equals(look.get(Figure.THREADS));
            if (moved && count < MOST_LOOKS) {
                looks.clear();
            }
            looks.add(look);
        }
        return looks;
    }

    private static Map<Figure, Long> look() throws IOException {
        NativeMemory memory = NativeMemory.read();
        return Map.of(
                Figure.THREADS, entries("/proc/self/task"),
                Figure.DESCRIPTORS, entries("/proc/self/fd"),
                Figure.SHARED_MAPPINGS, lines("/proc/self/maps", "\\S+ ...s .*"),
                Figure.FILES, entries(System.getProperty("java.io.tmpdir")) + entries("/dev/shm") + segments(),
                Figure.MALLOC_BYTES, memory.mallocBytes(),
                Figure.MAPPED_BYTES, memory.mappedBytes());
    }

    /** Returns the heap that is left. */
    private static long collect() {
        System.gc();
        return ManagementFactory.getMemoryPoolMXBeans().stream()
                .filter(pool -> pool.getType() == MemoryType.HEAP)
                .map(MemoryPoolMXBean::getCollectionUsage)
                .mapToLong(usage -> usage.getUsed())
                .sum();
    }

    /** The fifth column is the creator. */
    private static long segments() throws IOException {
        String table = "/proc/sysvipc/shm";
        String own = "\\s*(\\S+\\s+){4}" + ProcessHandle.current().pid() + "\\s.*";
        return Files.exists(Path.of(table)) ? lines(table, own) : 0;
    }

    private static long entries(String folder) throws IOException {
        try (Stream<Path> entries = Files.list(Path.of(folder))) {
            return entries.count();
        }
    }

    private static long lines(String file, String pattern) throws IOException {
        try (Stream<String> lines = Files.lines(Path.of(file))) {
            return lines.filter(Pattern.compile(pattern).asMatchPredicate()).count();
        }
    }
}
