package io.deepep.examples.support;

import static java.lang.foreign.ValueLayout.ADDRESS;

import io.deepep.DeviceStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.stream.Stream;

/**
 * The CUDA driver, in a stream's context. The driver and cuDNN work in their thread's current context, which a group never
 * sets. So this makes the stream's context current until it is closed, and belongs to one platform thread.
 */
public final class CudaDriver implements AutoCloseable {
    private final NativeLibrary driver = NativeLibrary.load("libcuda.so.1").orElseThrow();
    private final MemorySegment result = Arena.ofAuto().allocate(ADDRESS);

    public CudaDriver(DeviceStream stream) {
        call("cuStreamGetCtx", MemorySegment.ofAddress(stream.handle()), result);
        call("cuCtxPushCurrent_v2", result.get(ADDRESS, 0));
    }

    public void call(String function, Object... arguments) {
        int status = driver.callForInt(function, arguments);
        if (status != 0) {
            throw new IllegalStateException(function + " failed with CUDA error " + status);
        }
    }

    /** Calls a function whose first parameter receives a handle. */
    public MemorySegment create(String function, Object... arguments) {
        call(
                function,
                Stream.concat(Stream.of(result), Arrays.stream(arguments)).toArray());
        return result.get(ADDRESS, 0);
    }

    @Override
    public void close() {
        driver.callForInt("cuCtxPopCurrent_v2", result);
    }
}
