package io.deepep;

import io.deepep.internal.group.Implementation;
import java.lang.foreign.MemorySegment;
import java.nio.Buffer;

/**
 * A two-dimensional view of host or GPU memory, with rows and columns of one {@link DataType}. A vector is a tensor of
 * one column. A tensor either views memory of the caller's, which never copies it, or comes from a group:
 *
 * {@snippet :
 * float[] values = new float[tokens * hidden];
 * Tensor onHost = Tensor.of(MemorySegment.ofArray(values), DataType.F32, tokens, hidden);
 * try (Tensor x = group.allocate(DataType.F32, tokens, hidden)) {
 *     group.stream().copy(onHost, x);
 *     Tensor firstHalf = x.sliceRows(0, tokens / 2); // A view of the same memory.
 * }
 * }
 *
 * <p>A tensor may start at any address that is a multiple of its element size. Calls are fastest when each row starts
 * at a multiple of 16 bytes. A call refuses an output that overlaps another of its tensors, except where it says that
 * it works in place.
 *
 * <p>A group on GPUs computes on GPU tensors, and a group on the CPU computes on host tensors.
 * {@link DeviceStream#copy} moves data between the two. The only other calls in which a group on GPUs takes host
 * tensors are broadcast, all-gather and sum.
 *
 * <h2>Threads and lifetime</h2>
 *
 * <p>Any thread may use or close a tensor. A call keeps its tensors' memory valid until it has finished, on this rank
 * and on its peers. If another thread closes a tensor meanwhile, the memory is freed afterwards. Closing the shared
 * {@link java.lang.foreign.Arena} that a tensor views throws while a call uses it, as it does during any native call.
 * Memory of a confined arena serves only calls on that arena's thread.
 */
public interface Tensor extends AutoCloseable {
    /**
     * Returns a view of host memory, native or on the Java heap, whose rows follow each other without gaps.
     *
     * @throws IllegalArgumentException if a number is negative, the memory is too small, or its address is not a
     *     multiple of the element size
     */
    static Tensor of(MemorySegment memory, DataType type, int rows, int columns) {
        return of(memory, type, rows, columns, columns);
    }

    /**
     * Works like {@link #of(MemorySegment, DataType, int, int)}, for rows that start {@code rowStride} elements apart.
     * The stride must be at least the number of columns.
     */
    static Tensor of(MemorySegment memory, DataType type, int rows, int columns, long rowStride) {
        return Implementation.hostTensor(memory, type, rows, columns, rowStride);
    }

    /**
     * Returns a view of a buffer from its position on, whose rows follow each other without gaps.
     *
     * @throws IllegalArgumentException if the buffer is too small, or if it is big-endian and the type has more than
     *     one byte. A new {@code ByteBuffer} is big-endian until {@code order(ByteOrder.LITTLE_ENDIAN)} is called on it
     */
    static Tensor of(Buffer buffer, DataType type, int rows, int columns) {
        return Implementation.bufferTensor(buffer, type, rows, columns);
    }

    /**
     * Returns a view of GPU memory whose rows follow each other without gaps. The library does not own that memory, so
     * the caller must keep it allocated until the stream has finished the calls that use it.
     *
     * @param address a CUDA device pointer, which may be 0 for an empty tensor
     * @throws IllegalArgumentException if a number is negative, or the address is not a multiple of the element size
     */
    static Tensor ofDevice(long address, DataType type, int rows, int columns) {
        return ofDevice(address, type, rows, columns, columns);
    }

    /**
     * Works like {@link #ofDevice(long, DataType, int, int)}, for rows that start {@code rowStride} elements apart. The
     * stride must be at least the number of columns.
     */
    static Tensor ofDevice(long address, DataType type, int rows, int columns, long rowStride) {
        return Implementation.deviceTensor(address, type, rows, columns, rowStride);
    }

    /** Returns the type of the elements. */
    DataType type();

    /** Returns the number of rows, which may be 0. */
    int rows();

    /** Returns the number of elements in each row. */
    int columns();

    /** Returns the distance from the start of one row to the start of the next, in elements. */
    long rowStride();

    /**
     * Returns the distance from one column to the next, in elements. It is 1 unless the view is {@link #transposed}.
     */
    long columnStride();

    /** Returns true for GPU memory, and false for host memory. */
    boolean isOnDevice();

    /**
     * Returns the address of the first element, for the caller's own kernels.
     *
     * @throws IllegalStateException if the tensor lies on the Java heap, or its memory is closed
     */
    long address();

    /**
     * Returns the memory of a host tensor, from its first element to its last. If a group allocated the memory, the
     * segment can no longer be accessed once the tensor or the group is closed. That makes closing the tensor as slow
     * as closing a shared arena, so a loop of short steps should reuse such a tensor.
     *
     * @throws IllegalStateException if the tensor lies on a GPU, or its memory is closed
     */
    MemorySegment segment();

    /**
     * Returns a view of {@code count} rows of the same memory, starting at row {@code first}.
     *
     * @throws IllegalArgumentException if those rows are not all within this tensor
     */
    Tensor sliceRows(int first, int count);

    /**
     * Returns a view of the same memory with rows and columns exchanged. Dispatch takes such a view only for scales,
     * which are then stored column by column.
     */
    Tensor transposed();

    /** Returns whether an element of this tensor shares memory with one of the other. The gaps between rows do not count. */
    boolean overlaps(Tensor other);

    /**
     * Gives memory that a group allocated back to that group. The memory is reused only after the group's calls that
     * use it have finished, on any stream, and after the work already on the group's current stream. Calls refuse the
     * tensor and its views from then on. Closing a view, or a tensor of the caller's own memory, does nothing.
     */
    @Override
    void close();
}
