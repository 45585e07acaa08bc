package io.deepep.kernels.cuda;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** Looks for NVIDIA GPUs in Linux's {@code /dev} and {@code /sys}, for when the driver's library is missing or finds none. */
record NvidiaFiles(Path root) {
    private static final String NVIDIA_VENDOR = "0x10de";
    private static final String DISPLAY_CLASS = "0x03";

    boolean showGpu() {
        return hasControlDevice() || hasGpuOnPci();
    }

    /**
     * Returns whether there is a GPU but no kernel module for it. If the module runs, a GPU that it does not offer was
     * hidden on purpose, for example by a job scheduler.
     */
    boolean showGpuWithoutModule() {
        return !hasControlDevice() && !Files.exists(root.resolve("sys/module/nvidia")) && hasGpuOnPci();
    }

    private boolean hasControlDevice() {
        return Files.exists(root.resolve("dev/nvidiactl"));
    }

    private boolean hasGpuOnPci() {
        try (Stream<Path> devices = Files.list(root.resolve("sys/bus/pci/devices"))) {
            return devices.anyMatch(device -> startsWith(device.resolve("vendor"), NVIDIA_VENDOR)
                    && startsWith(device.resolve("class"), DISPLAY_CLASS));
        } catch (IOException | UncheckedIOException _) {
            return false;
        }
    }

    private static boolean startsWith(Path file, String text) {
        try {
            return Files.readString(file).startsWith(text);
        } catch (IOException _) {
            return false;
        }
    }
}
