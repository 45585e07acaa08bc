package io.deepep.kernels.cuda;

import io.deepep.kernels.BackendException;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.SymbolLookup;
import java.nio.channels.FileChannel;
import java.nio.channels.FileLock;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Optional;
import jcuda.driver.JCudaDriver;

/** Finds out once whether CUDA can be used, and keeps the reason. JCuda is touched only where there is a driver. */
public final class CudaProbe {
    /** The bundled PTX is version 8.4. */
    public static final int OLDEST_CUDA = 12040;

    private static final Optional<String> WHY_NOT = probe();

    private CudaProbe() {}

    public static Optional<String> whyUnavailable() {
        return WHY_NOT;
    }

    @SuppressWarnings("restricted")
    static boolean hasDriver() {
        try {
            SymbolLookup.libraryLookup(Driver.LIBRARY, Arena.global());
            return true;
        } catch (IllegalArgumentException e) {
            return false;
        }
    }

    private static Optional<String> probe() {
        if (!hasDriver()) {
            return Optional.of("no NVIDIA driver is installed (" + Driver.LIBRARY + " cannot be loaded)");
        }
        try {
            Driver.check("cuInit", startJcuda());
            return whyTooOld();
        } catch (BackendException e) {
            return Optional.of("the NVIDIA driver found no usable GPU: " + e.getMessage());
        } catch (IOException | LinkageError e) {
            return Optional.of("JCuda's native library for %s cannot be loaded from %s: %s"
                    .formatted(
                            System.getProperty("os.arch"),
                            System.getProperty("java.io.tmpdir"),
                            e.toString().lines().findFirst().orElse("")));
        }
    }

    /** JCuda unpacks its library to a fixed name, so processes take turns lest one load half a file. */
    private static int startJcuda() throws IOException {
        Path lock = Path.of(
                System.getProperty("java.io.tmpdir"), "deepep-jcuda-" + System.getProperty("user.name") + ".lock");
        try (FileChannel file = FileChannel.open(
                        lock, StandardOpenOption.CREATE, StandardOpenOption.WRITE, LinkOption.NOFOLLOW_LINKS);
                FileLock _ = file.lock()) {
            JCudaDriver.cuDriverGetVersion(new int[1]);
        }
        return JCudaDriver.cuInit(0);
    }

    private static Optional<String> whyTooOld() {
        int[] version = new int[1];
        Driver.check("cuDriverGetVersion", JCudaDriver.cuDriverGetVersion(version));
        return version[0] >= OLDEST_CUDA
                ? Optional.empty()
                : Optional.of("the NVIDIA driver supports CUDA %d.%d, but 12.4 is needed: install version 550 or later"
                        .formatted(version[0] / 1000, version[0] % 1000 / 10));
    }
}
