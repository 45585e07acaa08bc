package io.deepep.kernels.cuda;

import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;

/**
 * Holds the modules and streams that all ranks and groups in one CUDA context share. They stay until the context ends.
 * Any thread may use it.
 */
final class ContextStore {
    private static final Map<Context, ContextStore> STORES = new HashMap<>();

    private record ModuleKey(PtxBuild build, boolean spansNodes) {}

    private final Context context;

    /** A later context may get the handle of one that has ended, but never its id. */
    private final long contextId;

    private final Map<ModuleKey, CudaModule> modules = new HashMap<>();
    private final Map<String, CudaModule> otherModules = new HashMap<>();
    private final StreamPool streams;

    private ContextStore(Context context, long contextId) {
        this.context = context;
        this.contextId = contextId;
        streams = new StreamPool(context);
    }

    static ContextStore of(Context context) {
        long id = context.id();
        synchronized (STORES) {
            return STORES.compute(
                    context,
                    (_, known) -> known != null && known.contextId == id ? known : new ContextStore(context, id));
        }
    }

    /**
     * Returns the module of a build. The kernels hold no state, so ranks that share a module stay independent. They
     * also join sooner, and share its instructions in the GPU's caches. A module is never unloaded, because driver 580
     * leaks about 100 KB of host memory each time.
     */
    synchronized CudaModule module(PtxBuild build, boolean spansNodes) {
        return modules.computeIfAbsent(
                new ModuleKey(build, spansNodes), _ -> new CudaModule(context, build.ptx(spansNodes)));
    }

    synchronized CudaModule module(String name, Supplier<String> ptx) {
        return otherModules.computeIfAbsent(name, _ -> new CudaModule(context, ptx.get()));
    }

    StreamPool streams() {
        return streams;
    }
}
