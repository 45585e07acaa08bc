package io.deepep;

import io.deepep.internal.check.Checks;
import io.deepep.internal.group.Implementation;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;

/**
 * Says where a rank keeps its tensors and runs its kernels: on the CPU, or on an NVIDIA GPU through CUDA. A device is
 * an immutable description, and nothing is opened until it is given to {@link ExpertGroup#join}, or asked for
 * {@link #openStream a stream}. Devices with the same
 * settings are equal.
 *
 * <p>A CUDA <i>context</i> owns a process's memory and streams on one GPU. Each GPU has a <i>primary context</i>, which
 * most libraries share.
 */
public final class Device {
    /** The largest number of SMs or threads that {@link #withBudget} takes. */
    public static final int MAX_BUDGET = 1024;

    private static final int UNSET = -1;
    private static final int PASCAL = 6;
    private static final int AMPERE = 8;
    private static final int HOPPER = 9;

    private final boolean cuda;
    private final int ordinal;
    private final long context;
    private final int budget;
    private final boolean aggressiveLoads;
    private final int maxCapability;

    private Device(boolean cuda, int ordinal, long context, int budget, boolean aggressiveLoads, int maxCapability) {
        this.cuda = cuda;
        this.ordinal = ordinal;
        this.context = context;
        this.budget = budget;
        this.aggressiveLoads = aggressiveLoads;
        this.maxCapability = maxCapability;
    }

    /** Returns the CPU, with tensors in host memory. On this device every call has finished when it returns. */
    public static Device cpu() {
        return new Device(false, UNSET, 0, UNSET, true, UNSET);
    }

    /**
     * Returns a GPU that is chosen when the rank joins, in its primary context. The GPU's number is the <i>local
     * rank</i> (the rank's number among the job's processes on its host) modulo the number of visible GPUs. If no
     * launcher gave a local rank, the rank itself is used.
     */
    public static Device cuda() {
        return new Device(true, UNSET, 0, UNSET, true, UNSET);
    }

    /**
     * Returns the GPU with this number, counted from 0 among the visible GPUs, in its primary context.
     *
     * @throws IllegalArgumentException if the number is negative
     */
    public static Device cuda(int ordinal) {
        return new Device(true, Checks.inRange("ordinal", ordinal, 0, Integer.MAX_VALUE), 0, UNSET, true, UNSET);
    }

    /**
     * Returns the GPU of a CUDA context of the caller's, who must keep the context alive until the group or
     * stream is closed.
     *
     * @param context a raw {@code CUcontext} handle
     * @throws IllegalArgumentException if the handle is 0
     */
    public static Device cudaContext(long context) {
        if (context == 0) {
            throw new IllegalArgumentException("context is 0, which is no CUDA context");
        }
        return new Device(true, UNSET, context, UNSET, true, UNSET);
    }

    /**
     * Returns {@link #cuda()} if there is a usable GPU, and {@link #cpu()} otherwise. If there is a GPU that cannot be
     * used, as under an old or broken driver, the first call logs a warning with the reason.
     */
    public static Device best() {
        return Implementation.hasCudaOrWarns() ? cuda() : cpu();
    }

    /** Returns the reason why this process can use no GPU, or empty if it can use one. */
    public static Optional<String> whyNoCuda() {
        return Implementation.whyNoCuda();
    }

    /**
     * Returns a copy that limits how much of the device the rank uses. On a GPU this is the most SMs that dispatch and
     * combine occupy, by default 16, or all in a group that does not {@linkplain MoeConfig.Builder#overlapCompute overlap
     * compute}. On the CPU it is the most threads that work for it, including the calling thread. The default there is
     * the number of cores divided by the ranks on this host, but from 1 to 8.
     *
     * @throws IllegalArgumentException unless the number is from 1 to {@link #MAX_BUDGET}
     */
    public Device withBudget(int smsOrThreads) {
        Checks.inRange("the budget of SMs or threads", smsOrThreads, 1, MAX_BUDGET);
        return new Device(cuda, ordinal, context, smsOrThreads, aggressiveLoads, maxCapability);
    }

    /**
     * Returns a copy that says whether a GPU of the Hopper generation, such as the H100, reads rows with non-coherent
     * loads that bypass its L1 cache. They are on by default, and {@code DISABLE_AGGRESSIVE_PTX_INSTRS=1} in the
     * environment also turns them off. Other devices never use them.
     */
    public Device withAggressiveLoads(boolean enabled) {
        return new Device(cuda, ordinal, context, budget, enabled, maxCapability);
    }

    /**
     * Returns a copy in which a GPU runs no newer kernels than those for this major compute capability: 6 or 7 for the
     * portable kernels, 8 for those of Ampere and Ada, and 9 for those of Hopper and later GPUs. By default a GPU runs the
     * newest that it can. Dispatch, combine and gating give the same bits with all of them.
     *
     * @throws IllegalArgumentException unless the number is from 6 to 9
     */
    public Device withMaxCapability(int major) {
        Checks.inRange("the major compute capability", major, PASCAL, HOPPER);
        return new Device(cuda, ordinal, context, budget, aggressiveLoads, major);
    }

    /**
     * Returns a copy that says whether a GPU runs the portable kernels instead of the newest that it can. True is the same
     * as {@code withMaxCapability(6)}, and false removes that setting.
     */
    public Device withPortableKernels(boolean enabled) {
        return new Device(cuda, ordinal, context, budget, aggressiveLoads, enabled ? PASCAL : UNSET);
    }

    /**
     * Opens this device without a group, and returns a stream of its own on it. The caller closes the stream, which also
     * frees the tensors, events and graphs that came from it. {@link #cuda()} stands for GPU 0 here.
     *
     * <p>Opening and closing may wait for the whole GPU, so keep the stream, and do neither while a rank of this process
     * may be waiting for its peers.
     *
     * @throws MoeException if the device cannot be used
     */
    public DeviceStream openStream() {
        return Implementation.openStream(this);
    }

    /**
     * Works like {@link #openStream}, but enqueues on a CUDA stream of the caller's, which closing leaves alone.
     * This enqueues an empty kernel on it, so wrap each stream once and before the calls that use it.
     *
     * @param handle a raw {@code CUstream} or {@code cudaStream_t} of this device's context; on the CPU, 0
     * @throws IllegalArgumentException on the CPU, unless the handle is 0
     */
    public DeviceStream wrapStream(long handle) {
        return Implementation.wrapStream(this, handle);
    }

    /** Returns true for a GPU, and false for the CPU. */
    public boolean isCuda() {
        return cuda;
    }

    /** Returns the number given to {@link #cuda(int)}, if any. */
    public OptionalInt ordinal() {
        return ordinal == UNSET ? OptionalInt.empty() : OptionalInt.of(ordinal);
    }

    /** Returns the handle given to {@link #cudaContext}, or 0 if there is none. */
    public long context() {
        return context;
    }

    /** Returns the number given to {@link #withBudget}, if any. {@link DeviceInfo#budget} tells the number in use. */
    public OptionalInt budget() {
        return budget == UNSET ? OptionalInt.empty() : OptionalInt.of(budget);
    }

    /** Returns the setting of {@link #withAggressiveLoads}. */
    public boolean aggressiveLoads() {
        return aggressiveLoads;
    }

    /** Returns the setting of {@link #withMaxCapability}, if any. */
    public OptionalInt maxCapability() {
        return maxCapability == UNSET ? OptionalInt.empty() : OptionalInt.of(maxCapability);
    }

    /** Returns whether the settings allow only the portable kernels. */
    public boolean portableKernels() {
        return maxCapability != UNSET && maxCapability < AMPERE;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Device that
                && cuda == that.cuda
                && ordinal == that.ordinal
                && context == that.context
                && budget == that.budget
                && aggressiveLoads == that.aggressiveLoads
                && maxCapability == that.maxCapability;
    }

    @Override
    public int hashCode() {
        return Objects.hash(cuda, ordinal, context, budget, aggressiveLoads, maxCapability);
    }

    /** Returns {@code cpu}, {@code cuda} or {@code cuda:N}, followed by the settings that differ from their defaults. */
    @Override
    public String toString() {
        return (!cuda ? "cpu" : ordinal == UNSET ? "cuda" : "cuda:" + ordinal)
                + (context == 0 ? "" : ", context 0x%x".formatted(context))
                + (budget == UNSET ? "" : ", budget " + budget)
                + (aggressiveLoads ? "" : ", no aggressive loads")
                + (maxCapability == UNSET ? "" : ", max capability " + maxCapability);
    }
}
