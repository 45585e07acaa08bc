package io.deepep.examples.server;

import static java.lang.foreign.MemorySegment.NULL;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.US_ASCII;

import io.deepep.DeviceStream;
import io.deepep.Tensor;
import io.deepep.examples.support.CudaDriver;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Objects;

/** Launches the kernels of {@code toy_model.cu} on a group's stream, where a graph captures them like the group's own. */
final class CudaKernels implements Kernels {
    private final MemorySegment stream;
    private final CudaDriver driver;
    private final MemorySegment module;
    private final MemorySegment logits;
    private final MemorySegment experts;

    CudaKernels(DeviceStream stream) {
        this.stream = MemorySegment.ofAddress(stream.handle());
        driver = new CudaDriver(stream);
        try (Arena arena = Arena.ofConfined()) {
            module = driver.create("cuModuleLoadData", arena.allocateFrom(ptx()));
            logits = driver.create("cuModuleGetFunction", module, arena.allocateFrom("logits"));
            experts = driver.create("cuModuleGetFunction", module, arena.allocateFrom("experts"));
        }
    }

    private static String ptx() {
        try (InputStream in = Objects.requireNonNull(CudaKernels.class.getResourceAsStream("toy_model.ptx"))) {
            return new String(in.readAllBytes(), US_ASCII);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    @Override
    public void logits(Tensor x, Tensor router, Tensor out) {
        launch(logits, x.rows(), router.rows(), x.address(), router.address(), out.address());
    }

    @Override
    public void experts(Tensor rows, Tensor rowWeights, Tensor firstRows, Tensor counts, Tensor matrices) {
        launch(
                experts,
                rows.rows(),
                ToyModel.HIDDEN,
                rows.address(),
                rowWeights.address(),
                firstRows.address(),
                counts.address(),
                matrices.address(),
                counts.rows());
    }

    /** A parameter that is an int takes the low half of its long. */
    private void launch(MemorySegment kernel, int blocks, int threads, long... arguments) {
        if (blocks == 0) {
            return;
        }
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment pointers = arena.allocate(ADDRESS, arguments.length);
            for (int i = 0; i < arguments.length; i++) {
                pointers.setAtIndex(ADDRESS, i, arena.allocateFrom(JAVA_LONG, arguments[i]));
            }
            driver.call("cuLaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, 0, stream, pointers, NULL);
        }
    }

    /** Waits first: after a failure, kernels of the module may still be on the stream. */
    @Override
    public void close() {
        try (driver) {
            driver.call("cuStreamSynchronize", stream);
            driver.call("cuModuleUnload", module);
        }
    }
}
