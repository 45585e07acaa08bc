package io.deepep.cli.doctor;

import java.io.Serializable;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * All that was found out about a machine. A part is null if its probe failed. The components' names, here and below, are
 * those of the JSON's fields.
 */
record Facts(
        Jvm jvm,
        Host host,
        @Nullable SharedMemory sharedMemory,
        @Nullable List<Interface> interfaces,
        @Nullable Launcher launcher,
        @Nullable Cuda cuda,
        List<Copy> copies,
        List<FailedProbe> failedProbes) {

    record Jvm(String version, String vendor, List<Flag> missingFlags) {}

    /**
     * @param board a Jetson's model
     * @param privateIpc whether the IPC namespace is another than the host's
     * @param nvidiaGpusOnPci whether or not a driver serves them
     * @param variables those that are set, of the ones that change what the library does
     */
    record Host(
            String os,
            String arch,
            int processors,
            @Nullable String board,
            boolean container,
            boolean privateIpc,
            int nvidiaGpusOnPci,
            @Nullable String nvidiaModule,
            List<String> rdmaDevices,
            Map<String, String> variables) {}

    /** {@code memoryBytes} is the host's memory, or the container's limit. Without /dev/shm, its sizes are 0. */
    record SharedMemory(long memoryBytes, long devShmBytes, long devShmFreeBytes) {}

    /** One that is up, with those of its addresses that are not link-local. */
    record Interface(String name, boolean loopback, int mtu, List<String> addresses) {}

    /** {@code detail} is the rendezvous, or why there is none. */
    record Launcher(boolean found, boolean usable, String detail) {}

    record Cuda(
            int driverVersion,
            int requiredDriverVersion,
            @Nullable String whyUnusable,
            List<Gpu> gpus) implements Serializable {
        static String spell(int version) {
            return version / 1000 + "." + version % 1000 / 10;
        }

        List<Integer> usableGpus() {
            return gpus.stream()
                    .filter(gpu -> whyUnusable == null && gpu.kernels() != null)
                    .map(Gpu::ordinal)
                    .toList();
        }
    }

    record Gpu(
            int ordinal,
            String name,
            String uuid,
            String computeCapability,
            @Nullable String kernels,
            @Nullable String pciAddress,
            @Nullable Integer socket,
            List<Integer> peers)
            implements Serializable {}

    record FailedProbe(String subject, String error) {}

    List<Gpu> gpus() {
        return cuda == null ? List.of() : cuda.gpus();
    }
}
