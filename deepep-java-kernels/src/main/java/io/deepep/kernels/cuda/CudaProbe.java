package io.deepep.kernels.cuda;

import io.deepep.kernels.BackendException;
import java.lang.foreign.Arena;
import java.lang.foreign.SymbolLookup;
import java.nio.file.Path;
import java.util.Optional;

/** Finds out once whether this process can use CUDA, and keeps the reason if it cannot. */
public final class CudaProbe {
    /** The oldest CUDA version, 12.4, whose driver can load the bundled PTX, which is version 8.4. */
    public static final int OLDEST_CUDA = 12040;

    private static final int STUB_LIBRARY = 34;
    private static final int NO_DEVICE = 100;

    /**
     * Why CUDA cannot be used. {@code hidesGpu} is true if there is a GPU that this process could otherwise use, and
     * false if it simply has none.
     */
    public record Obstacle(String reason, boolean hidesGpu) {}

    private static final Optional<Obstacle> OBSTACLE = probe(new NvidiaFiles(Path.of("/")));

    private CudaProbe() {}

    public static Optional<Obstacle> obstacle() {
        return OBSTACLE;
    }

    public static Optional<String> whyUnavailable() {
        return OBSTACLE.map(Obstacle::reason);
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

    private static Optional<Obstacle> probe(NvidiaFiles host) {
        if (!hasDriver()) {
            String reason = "no NVIDIA driver is installed (" + Driver.LIBRARY + " cannot be loaded)";
            return Optional.of(new Obstacle(reason, host.showGpu()));
        }
        int status = Driver.SUCCESS;
        try {
            status = Driver.INIT.invoke(0, 0, 0, 0, 0, 0);
            Driver.INIT.check(status);
            return Gpu.count() == 0
                    ? Optional.of(new Obstacle("the NVIDIA driver lists no GPU", false))
                    : tooOld(Driver.VERSION.askInt(0, 0));
        } catch (BackendException e) {
            boolean hidesGpu = switch (status) {
                case STUB_LIBRARY -> host.showGpu();
                case NO_DEVICE -> host.showGpuWithoutModule();
                default -> true;
            };
            return Optional.of(new Obstacle("the NVIDIA driver found no usable GPU: " + e.getMessage(), hidesGpu));
        }
    }

    private static Optional<Obstacle> tooOld(int version) {
        String reason = "the NVIDIA driver supports CUDA %d.%d, but 12.4 is needed: install version 550 or later"
                .formatted(version / 1000, version % 1000 / 10);
        return version < OLDEST_CUDA ? Optional.of(new Obstacle(reason, true)) : Optional.empty();
    }
}
