package io.deepep.kernels.cuda;

import io.deepep.kernels.BackendException;
import java.util.List;
import java.util.Locale;
import java.util.Optional;

/** What the driver says of itself and its GPUs. It needs no context, so it answers where groups cannot form. */
public final class Inventory {
    /** {@code build} is empty if the GPU is too old for any; {@code peers} are those whose memory it can access. */
    public record Item(
            String name,
            String uuid,
            int major,
            int minor,
            String pciAddress,
            Optional<String> build,
            List<Integer> peers) {}

    private Inventory() {}

    /** The newest CUDA that the driver supports, such as 12040; 0 without a driver, or with the toolkit's stub. */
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

    /** By ordinal, each with the build that these options give it. Empty if the driver does not start. */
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
