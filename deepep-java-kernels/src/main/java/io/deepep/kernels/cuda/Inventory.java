package io.deepep.kernels.cuda;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.deepep.kernels.BackendException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.UUID;
import java.util.stream.IntStream;

/** What the driver says of itself and its GPUs. It needs no JCuda and no context, so it answers where groups cannot form. */
public final class Inventory {
    private static final int COMPUTE_CAPABILITY_MAJOR = 75;
    private static final int COMPUTE_CAPABILITY_MINOR = 76;
    private static final int TEXT_BYTES = 256;
    private static final int UUID_BYTES = 16;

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
            return number(Driver.VERSION, 0, 0);
        } catch (BackendException stub) {
            return 0;
        }
    }

    /** By ordinal, each with the build that these options give it. Empty if the driver does not start. */
    public static List<Item> gpus(CudaBackend.Options options) {
        if (!CudaProbe.hasDriver() || Driver.INIT.invoke(0, 0, 0, 0, 0, 0) != Driver.SUCCESS) {
            return List.of();
        }
        List<Integer> devices = IntStream.range(0, number(Driver.DEVICE_COUNT, 0, 0))
                .mapToObj(ordinal -> number(Driver.DEVICE, ordinal, 0))
                .toList();
        return devices.stream()
                .map(device -> describe(device, devices, options))
                .toList();
    }

    private static Item describe(int device, List<Integer> devices, CudaBackend.Options options) {
        int major = number(Driver.DEVICE_ATTRIBUTE, COMPUTE_CAPABILITY_MAJOR, device);
        return new Item(
                text(Driver.DEVICE_NAME, device),
                uuid(device),
                major,
                number(Driver.DEVICE_ATTRIBUTE, COMPUTE_CAPABILITY_MINOR, device),
                pciAddress(device),
                build(major, options),
                peers(device, devices));
    }

    private static String pciAddress(int device) {
        try {
            return text(Driver.DEVICE_PCI_ADDRESS, device).toLowerCase(Locale.ROOT);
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

    private static List<Integer> peers(int device, List<Integer> devices) {
        return IntStream.range(0, devices.size())
                .filter(peer -> devices.get(peer) != device)
                .filter(peer -> number(Driver.DEVICE_CAN_ACCESS_PEER, device, devices.get(peer)) != 0)
                .boxed()
                .toList();
    }

    private static int number(Driver function, long b, long c) {
        return ask(function, Integer.BYTES, b, c).get(JAVA_INT, 0);
    }

    private static String text(Driver function, int device) {
        return ask(function, TEXT_BYTES, TEXT_BYTES - 1, device).getString(0);
    }

    private static String uuid(int device) {
        ByteBuffer bytes =
                ByteBuffer.wrap(ask(Driver.DEVICE_UUID, UUID_BYTES, device, 0).toArray(JAVA_BYTE));
        return "GPU-" + new UUID(bytes.getLong(), bytes.getLong());
    }

    /** Calls a function whose first parameter receives its result. */
    private static MemorySegment ask(Driver function, int bytes, long b, long c) {
        MemorySegment result = Arena.ofAuto().allocate(bytes, Long.BYTES);
        function.check(function.invoke(result.address(), b, c, 0, 0, 0));
        return result;
    }
}
