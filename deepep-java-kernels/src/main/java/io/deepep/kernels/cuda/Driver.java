package io.deepep.kernels.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.deepep.foreign.Memory;
import io.deepep.kernels.BackendException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Collections;
import java.util.Optional;

/** The functions of the CUDA driver, called through {@code java.lang.foreign}.
 *
 * <p>One method handle with six 64-bit arguments serves them all. That is sound because each function takes at most six
 * arguments, all of them integers or pointers, and none is variadic. Linux passes such arguments in registers: six on
 * x86-64, and eight on AArch64. On both, a function ignores the registers that it has no parameter for, and reads a
 * 32-bit parameter from the low half of its register. A function with a floating-point argument, a struct passed by
 * value or more than six arguments needs a handle of its own. */
@SuppressWarnings({"restricted", "ImmutableEnumChecker"})
enum Driver {
    INIT("cuInit"),
    VERSION("cuDriverGetVersion"),
    DEVICE_COUNT("cuDeviceGetCount"),
    DEVICE("cuDeviceGet"),
    DEVICE_NAME("cuDeviceGetName"),
    DEVICE_UUID("cuDeviceGetUuid"),
    DEVICE_ATTRIBUTE("cuDeviceGetAttribute"),
    DEVICE_PCI_ADDRESS("cuDeviceGetPCIBusId"),
    DEVICE_CAN_ACCESS_PEER("cuDeviceCanAccessPeer"),
    PRIMARY_CONTEXT_RETAIN("cuDevicePrimaryCtxRetain"),
    PRIMARY_CONTEXT_RELEASE("cuDevicePrimaryCtxRelease_v2"),
    CONTEXT_PUSH("cuCtxPushCurrent_v2"),
    CONTEXT_POP("cuCtxPopCurrent_v2"),
    CONTEXT_DEVICE("cuCtxGetDevice"),
    CONTEXT_ID("cuCtxGetId"),
    ERROR_NAME("cuGetErrorName"),
    ERROR_STRING("cuGetErrorString"),
    MODULE_LOAD("cuModuleLoadData"),
    MODULE_FUNCTION("cuModuleGetFunction"),
    FUNCTION_SET_ATTRIBUTE("cuFuncSetAttribute"),
    TENSOR_MAP_ENCODE("cuTensorMapEncodeTiled"),
    LAUNCH("cuLaunchKernelEx"),
    ALLOCATE("cuMemAlloc_v2"),
    FREE("cuMemFree_v2"),
    ALLOCATE_PINNED("cuMemHostAlloc"),
    PINNED_DEVICE_ADDRESS("cuMemHostGetDevicePointer_v2"),
    FREE_PINNED("cuMemFreeHost"),
    PIN("cuMemHostRegister_v2"),
    UNPIN("cuMemHostUnregister"),
    MEMORY_CREATE("cuMemCreate"),
    MEMORY_RELEASE("cuMemRelease"),
    MEMORY_EXPORT("cuMemExportToShareableHandle"),
    MEMORY_IMPORT("cuMemImportFromShareableHandle"),
    ADDRESS_RESERVE("cuMemAddressReserve"),
    ADDRESS_FREE("cuMemAddressFree"),
    MAP("cuMemMap"),
    UNMAP("cuMemUnmap"),
    SET_ACCESS("cuMemSetAccess"),
    FLUSH_RDMA_WRITES("cuFlushGPUDirectRDMAWrites"),
    COPY("cuMemcpyAsync"),
    COPY_2D("cuMemcpy2DAsync_v2"),
    STREAM_CREATE("cuStreamCreate"),
    STREAM_QUERY("cuStreamQuery"),
    STREAM_SYNCHRONIZE("cuStreamSynchronize"),
    STREAM_WAIT_EVENT("cuStreamWaitEvent"),
    EVENT_CREATE("cuEventCreate"),
    EVENT_DESTROY("cuEventDestroy_v2"),
    EVENT_RECORD("cuEventRecord"),
    EVENT_QUERY("cuEventQuery"),
    EVENT_ELAPSED("cuEventElapsedTime"),
    CAPTURE_BEGIN("cuStreamBeginCapture_v2"),
    CAPTURE_END("cuStreamEndCapture"),
    CAPTURE_INFO("cuStreamGetCaptureInfo_v2"),
    GRAPH_INSTANTIATE("cuGraphInstantiateWithFlags"),
    GRAPH_DESTROY("cuGraphDestroy"),
    GRAPH_UPLOAD("cuGraphUpload"),
    GRAPH_LAUNCH("cuGraphLaunch"),
    GRAPH_EXEC_DESTROY("cuGraphExecDestroy"),
    GRAPH_RETAIN_OBJECT("cuGraphRetainUserObject"),
    USER_OBJECT_CREATE("cuUserObjectCreate");

    static final String LIBRARY = "libcuda.so.1";
    static final int SUCCESS = 0;
    static final int NOT_READY = 600;

    private static final int OUT_OF_MEMORY = 2;
    private static final MethodHandle SIX_ARGUMENTS = Linker.nativeLinker()
            .downcallHandle(FunctionDescriptor.of(
                    JAVA_INT, Collections.nCopies(6, JAVA_LONG).toArray(MemoryLayout[]::new)));

    private final String symbol;
    private final Optional<MemorySegment> function;

    Driver(String symbol) {
        this.symbol = symbol;
        function = Library.SYMBOLS.find(symbol);
    }

    private static final class Library {
        static final SymbolLookup SYMBOLS = SymbolLookup.libraryLookup(LIBRARY, Arena.global());
    }

    /** Calls the function, and returns its {@code CUresult}. Arguments that it does not have are ignored. */
    int invoke(long a, long b, long c, long d, long e, long f) {
        MemorySegment target = target();
        try {
            return (int) SIX_ARGUMENTS.invokeExact(target, a, b, c, d, e, f);
        } catch (Throwable cause) {
            throw new BackendException("cannot call " + symbol, false, cause);
        }
    }

    /** Calls a function that needs no context, and whose first parameter receives its result. */
    MemorySegment ask(int bytes, long b, long c) {
        MemorySegment result = Arena.ofAuto().allocate(bytes, Long.BYTES);
        check(invoke(result.address(), b, c, 0, 0, 0));
        return result;
    }

    int askInt(long b, long c) {
        return ask(Integer.BYTES, b, c).get(JAVA_INT, 0);
    }

    void check(int status) {
        if (status != SUCCESS) {
            String message =
                    "%s failed with %s (%s)".formatted(symbol, ERROR_NAME.text(status), ERROR_STRING.text(status));
            throw new BackendException(message, status == OUT_OF_MEMORY, null);
        }
    }

    MemorySegment target() {
        if (function.isEmpty()) {
            throw new BackendException("the NVIDIA driver has no " + symbol + "; install version 550 or later");
        }
        return function.get();
    }

    private String text(int status) {
        try (Arena arena = Arena.ofConfined()) {
            long result = arena.allocate(JAVA_LONG).address();
            return invoke(status, result, 0, 0, 0, 0) == SUCCESS
                    ? Memory.ALL.getString(Memory.getLong(result))
                    : "error " + status;
        }
    }
}
