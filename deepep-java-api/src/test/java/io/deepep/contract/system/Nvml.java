package io.deepep.contract.system;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.LongStream;

/** Asks NVIDIA's management library what this process holds of the GPUs. */
public final class Nvml {
    private static final int MOST_PROCESSES = 256;

    // An nvmlProcessInfo_v2_t.
    private static final int PID = 0;
    private static final int USED_BYTES = 8;
    private static final int ENTRY_BYTES = 24;

    private static final Optional<Library> LIBRARY = start();

    private Nvml() {}

    /** Empty without the library, or if it does not list this process, as happens in a container with its own pids. */
    public static OptionalLong bytesOfThisProcess() {
        return LIBRARY.stream()
                .flatMapToLong(nvml ->
                        LongStream.range(0, nvml.get("nvmlDeviceGetCount_v2")).flatMap(gpu -> bytesOn(nvml, gpu)))
                .reduce(Long::sum);
    }

    private static LongStream bytesOn(Library nvml, long gpu) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment device = arena.allocate(JAVA_LONG);
            MemorySegment count = arena.allocateFrom(JAVA_INT, MOST_PROCESSES);
            MemorySegment entries = arena.allocate(MOST_PROCESSES * (long) ENTRY_BYTES, Long.BYTES);
            String list = "nvmlDeviceGetComputeRunningProcesses_v2";
            boolean listed = (int) nvml.call("nvmlDeviceGetHandleByIndex_v2", gpu, device.address()) == 0
                    && (int) nvml.call(list, device.get(JAVA_LONG, 0), count.address(), entries.address()) == 0;
            return LongStream.of(LongStream.range(0, listed ? count.get(JAVA_INT, 0) : 0)
                    .filter(entry -> entries.get(JAVA_INT, entry * ENTRY_BYTES + PID)
                            == ProcessHandle.current().pid())
                    .map(entry -> entries.get(JAVA_LONG, entry * ENTRY_BYTES + USED_BYTES))
                    .filter(bytes -> bytes > 0) // -1 stands for "not available".
                    .toArray());
        }
    }

    private static Optional<Library> start() {
        try {
            return Optional.of(Library.named("libnvidia-ml.so.1")).filter(nvml -> (int) nvml.call("nvmlInit_v2") == 0);
        } catch (IllegalArgumentException _) {
            return Optional.empty();
        }
    }
}
