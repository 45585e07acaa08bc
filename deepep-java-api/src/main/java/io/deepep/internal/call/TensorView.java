package io.deepep.internal.call;

import io.deepep.DataType;
import io.deepep.Tensor;
import io.deepep.foreign.Memory;
import io.deepep.internal.check.Checks;
import io.deepep.kernels.layout.TensorDescriptor;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Objects;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The implementation of {@link Tensor}, which any thread may use. GPU memory is held as a segment too, but such a
 * segment is never dereferenced or given to the user.
 */
public final class TensorView implements Tensor {

    /** A thread that never runs and owns no arena. Memory that it could access is not confined to one thread. */
    private static final Thread OTHER_THREAD =
            Thread.ofVirtual().inheritInheritableThreadLocals(false).unstarted(() -> {});

    private final MemorySegment memory;
    private final boolean onDevice;
    private final DataType type;
    private final TensorShape shape;
    private final @Nullable Lease lease;
    private final boolean ownsLease;
    private final TensorDescriptor descriptor;
    private final Overlap.@Nullable Runs runs;
    private volatile @Nullable MemorySegment scoped;
    private volatile @Nullable IntSupplier localExperts;

    private TensorView(
            MemorySegment memory,
            boolean onDevice,
            DataType type,
            TensorShape shape,
            @Nullable Lease lease,
            boolean owns) {
        long bytes = shape.elements() * type.bytes();
        if (memory.byteSize() < bytes) {
            throw new IllegalArgumentException("a %s tensor of [%d, %d] spans %d bytes, but its memory has %d"
                    .formatted(type, shape.rows(), shape.columns(), bytes, memory.byteSize()));
        }
        if (bytes != 0 && memory.isNative() && (memory.address() == 0 || memory.address() % type.bytes() != 0)) {
            throw new IllegalArgumentException(
                    "a %s tensor's address is 0x%x, but must be a multiple of %d other than 0"
                            .formatted(type, memory.address(), type.bytes()));
        }
        this.memory = memory.asSlice(0, bytes);
        this.onDevice = onDevice;
        this.type = type;
        this.shape = shape;
        this.lease = lease;
        ownsLease = owns;
        descriptor = shape.describe(this.memory, type.bytes(), onDevice);
        runs = bytes == 0 ? null : shape.runsAt(memory.address(), type.bytes());
    }

    /** Checks a shape, and returns the bytes that a tensor of that shape takes without gaps. */
    public static long denseBytes(DataType type, int rows, int columns) {
        return bytes(type, rows, columns, columns);
    }

    /** Checks a shape, and returns the bytes that its rows take, with the gap after each of them. */
    public static long bytes(DataType type, int rows, int columns, long rowStride) {
        TensorShape shape = TensorShape.rowMajor(rows, columns, rowStride);
        return shape.rows() * shape.rowStride() * type.bytes();
    }

    public static Tensor onHost(MemorySegment memory, DataType type, int rows, int columns, long rowStride) {
        return new TensorView(memory, false, type, TensorShape.rowMajor(rows, columns, rowStride), null, false);
    }

    public static Tensor onDevice(long address, DataType type, int rows, int columns, long rowStride) {
        MemorySegment memory = Memory.ALL.asSlice(Checks.inRange("address", address, 0, Long.MAX_VALUE));
        return new TensorView(memory, true, type, TensorShape.rowMajor(rows, columns, rowStride), null, false);
    }

    /**
     * Makes a tensor without gaps in memory that a group gave out. If {@code owns} is set, closing the tensor closes
     * the lease.
     */
    public static TensorView leased(
            MemorySegment memory, boolean onDevice, DataType type, int rows, int columns, Lease lease, boolean owns) {
        return new TensorView(memory, onDevice, type, TensorShape.rowMajor(rows, columns, columns), lease, owns);
    }

    /** Makes a tensor in memory that a group gave out. Closing the tensor closes the lease. */
    public static TensorView owning(
            MemorySegment memory, boolean onDevice, DataType type, int rows, int columns, long rowStride, Lease lease) {
        return new TensorView(memory, onDevice, type, TensorShape.rowMajor(rows, columns, rowStride), lease, true);
    }

    /** Makes a view of part of a lane's memory. Closing the view does not close the lane. */
    public static TensorView ofDescriptor(
            MemorySegment memory, TensorDescriptor descriptor, DataType type, int rows, Lease lease) {
        TensorShape shape = new TensorShape(
                rows,
                descriptor.columns(),
                descriptor.rowStride() / type.bytes(),
                descriptor.columnStride() / type.bytes());
        return new TensorView(memory, descriptor.onGpu(), type, shape, lease, false);
    }

    /** Returns the implementation of a tensor that a user gave as the parameter {@code name}. */
    public static TensorView from(String name, Tensor tensor) {
        if (Objects.requireNonNull(tensor, name) instanceof TensorView view) {
            return view;
        }
        throw new IllegalArgumentException(name + " must come from one of Tensor's factory methods or from a group");
    }

    /** Describes the tensor to kernels, after checking that it is open and, if the call writes it, writable. */
    public TensorDescriptor descriptor(String name, boolean written) {
        requireOpen(name);
        if (written && memory.isReadOnly()) {
            throw new IllegalArgumentException(name + " is read-only, but the call writes it");
        }
        return descriptor;
    }

    /** Makes those of a call's checks that do not depend on the call: that this thread may read the tensor, or write it. */
    public void requireUsable(String name, boolean written) {
        var _ = descriptor(name, written);
        if (!isEmpty()) {
            requireAccessible(name);
        }
    }

    private void requireAccessible(String name) {
        if (!memory.isAccessibleBy(Thread.currentThread())) {
            throw new IllegalArgumentException(
                    name + " views an arena that is confined to another thread; use Arena.ofShared");
        }
    }

    /** Marks the tensor as having a row for each local expert, so that it is refused once their number has changed. */
    public TensorView withRowPerExpert(IntSupplier experts) {
        localExperts = experts;
        return this;
    }

    boolean hasRowPerExpert() {
        return localExperts != null;
    }

    /** A captured kernel keeps the tensor's number of rows, and so would miss some experts or find stale ones. */
    void requireExpertsOfCapture() {
        int experts = Objects.requireNonNull(localExperts).getAsInt();
        if (experts != shape.rows()) {
            throw new IllegalStateException(
                    "the graph was captured for %d local experts, but the rank now holds %d; capture it again"
                            .formatted(shape.rows(), experts));
        }
    }

    private void requireOpen(String name) {
        IntSupplier experts = localExperts;
        if (experts != null && experts.getAsInt() != shape.rows()) {
            throw new IllegalStateException(
                    "%s has %d rows, but the rank now holds %d experts; ask for it again after setPlacement"
                            .formatted(name, shape.rows(), experts.getAsInt()));
        }
        if (lease != null) {
            lease.requireOpen(name);
        }
        if (!memory.scope().isAlive()) {
            throw new IllegalStateException(name + " views memory whose arena is closed");
        }
    }

    @Nullable
    Lease lease() {
        return lease;
    }

    /**
     * Adds the memory's arena to a hold if another thread could close it. A confined arena is refused on any thread but
     * its owner.
     */
    void holdArena(String name, ArenaHold hold) {
        if (lease != null
                || onDevice
                || !memory.isNative()
                || isEmpty()
                || memory.scope().equals(Arena.global().scope())) {
            return;
        }
        if (memory.isAccessibleBy(OTHER_THREAD)) {
            hold.add(memory);
        } else {
            requireAccessible(name);
        }
    }

    @Override
    public boolean overlaps(Tensor tensor) {
        TensorView other = from("other", tensor);
        return runs != null && other.runs != null && Overlap.exists(runs, other.runs) && hasAddressSpaceOf(other);
    }

    /** Returns whether both tensors have the same elements at the same addresses. */
    public boolean isSameMemoryAs(TensorView other) {
        return runs != null
                && other.runs != null
                && memory.address() == other.memory.address()
                && type == other.type
                && shape.hasSameOffsetsAs(other.shape)
                && hasAddressSpaceOf(other);
    }

    /**
     * Returns whether two tensors whose addresses overlap really share memory. The host, the GPU and each Java array
     * have addresses of their own. A read-only segment does not reveal its array, so heap segments are asked for their
     * overlap instead.
     */
    @SuppressWarnings("ReferenceEquality")
    private boolean hasAddressSpaceOf(TensorView other) {
        return this == other
                || (memory.isNative()
                        ? other.memory.isNative() && onDevice == other.onDevice
                        : memory.asOverlappingSlice(other.memory).isPresent());
    }

    /** Returns whether the memory has not been freed, as far as the view can tell. */
    public boolean isOpen() {
        return (lease == null || (lease.isOpen() && !lease.group().isClosed()))
                && memory.scope().isAlive();
    }

    /** Returns whether a group gave this memory out. */
    public boolean isLeased() {
        return lease != null;
    }

    /** Returns whether the group with this lifetime gave this memory out. */
    public boolean isLeasedFrom(Lifetime group) {
        return lease != null && lease.group().equals(group);
    }

    public boolean isEmpty() {
        return memory.byteSize() == 0;
    }

    public boolean hasAdjacentColumns() {
        return shape.hasAdjacentColumns();
    }

    @Override
    public DataType type() {
        return type;
    }

    @Override
    public int rows() {
        return shape.rows();
    }

    @Override
    public int columns() {
        return shape.columns();
    }

    @Override
    public long rowStride() {
        return shape.rowStride();
    }

    @Override
    public long columnStride() {
        return shape.columnStride();
    }

    @Override
    public boolean isOnDevice() {
        return onDevice;
    }

    @Override
    public long address() {
        requireOpen("the tensor");
        if (!memory.isNative()) {
            throw new IllegalStateException("a tensor on the Java heap has no address; use segment()");
        }
        if (lease != null) {
            lease.keepUntilClosed();
        }
        return memory.address();
    }

    @Override
    public MemorySegment segment() {
        requireOpen("the tensor");
        if (onDevice) {
            throw new IllegalStateException("a GPU tensor has no host memory; copy it with DeviceStream.copy");
        }
        if (lease == null) {
            return memory;
        }
        MemorySegment known = scoped;
        if (known == null) {
            known = lease.scope(memory, "the tensor");
            scoped = known;
        }
        return known;
    }

    @Override
    public TensorView sliceRows(int first, int count) {
        Checks.inRange("first", first, 0, shape.rows());
        Checks.inRange("count", count, 0, shape.rows() - first);
        TensorShape slice = shape.withRows(count);
        long offset = slice.elements() == 0 ? 0 : first * shape.rowStride() * type.bytes();
        return new TensorView(memory.asSlice(offset), onDevice, type, slice, lease, false);
    }

    @Override
    public TensorView transposed() {
        return new TensorView(memory, onDevice, type, shape.transposed(), lease, false);
    }

    @Override
    public void close() {
        if (ownsLease && lease != null) {
            lease.close();
        }
    }

    @Override
    public String toString() {
        return "%s [%d, %d] on the %s".formatted(type, shape.rows(), shape.columns(), onDevice ? "GPU" : "host");
    }
}
