package io.deepep.kernels.cuda;

import io.deepep.kernels.BackendException;
import java.util.List;
import java.util.Locale;
import java.util.Optional;

/**
 * Lists what the driver reports about itself and its GPUs. It needs no CUDA context, so it also works on a machine
 * where a group cannot form.
 */
public final class Inventory {
    /**
     * One GPU. {@code build} names the PTX that it would run, and is empty if the GPU is too old. {@code peers} are the
     * ordinals of the GPUs whose memory it can access.
     */
    public record Item(
            String name,
            String uuid,
            int major,
            int minor,
            String pciAddress,
            Optional<String> build,
            List<Integer> peers) {}

    private Inventory() {}

    /** Returns the newest CUDA version that the driver supports, such as 12040, or 0 if there is no driver or only the toolkit's stub. */
    public static int driverVersion() {
        if (!CudaProbe.hasDriver()) {
            return 0;
        }
        try {
            return Driver.VERSION.askInt(0, 0);
        } catch (BackendException stub) {
            return 0;
        }
    }

    /** Returns the GPUs by ordinal, each with the build that these options choose, or none if the driver does not start. */
    public static List<Item> gpus(CudaBackend.Options options) {
        if (!CudaProbe.hasDriver() || Driver.INIT.invoke(0, 0, 0, 0, 0, 0) != Driver.SUCCESS) {
            return List.of();
        }
        List<Gpu> all = Gpu.all();
        return all.stream().map(gpu -> describe(gpu, all, options)).toList();
    }

    private static Item describe(Gpu gpu, List<Gpu> all, CudaBackend.Options options) {
        return new Item(
                gpu.name(),
                gpu.uuid(),
                gpu.majorVersion(),
                gpu.minorVersion(),
                pciAddress(gpu),
                build(gpu.majorVersion(), options),
                all.stream().filter(gpu::canAccess).map(Gpu::ordinal).toList());
    }

    private static String pciAddress(Gpu gpu) {
        try {
            return gpu.pciAddress().toLowerCase(Locale.ROOT);
        } catch (BackendException notOnPci) {
            return "";
        }
    }

    private static Optional<String> build(int major, CudaBackend.Options options) {
        try {
            return Optional.of(PtxBuild.choose(major, options, System.getenv()).label());
        } catch (BackendException tooOld) {
            return Optional.empty();
        }
    }
}
