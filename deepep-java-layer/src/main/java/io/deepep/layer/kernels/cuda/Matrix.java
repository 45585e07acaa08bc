package io.deepep.layer.kernels.cuda;

import io.deepep.kernels.layout.TensorDescriptor;
import io.deepep.layer.kernels.CallTensor;
import io.deepep.layer.kernels.PerExpert;
import java.nio.ByteBuffer;

/** A tensor, or one for each expert, as the struct of this name in {@code ptx/layer/parameters.cuh}. Strides are in bytes. */
final class Matrix {
    private static final int ALIGNMENT = 16;

    long address;
    long rowStride;
    long columnStride;
    long expertStride;
    int rows;
    int columns;
    ElementType type = ElementType.F32;

    Matrix set(CallTensor tensor) {
        return set(tensor.memory(), ElementType.of(tensor.type()), 0, tensor.rows());
    }

    Matrix set(PerExpert tensors, int rowsOfEach) {
        TensorDescriptor first = tensors.isPresent() ? tensors.of(0) : TensorDescriptor.NONE;
        return set(first, ElementType.of(tensors.type()), tensors.expertStride(), rowsOfEach);
    }

    void clear() {
        set(TensorDescriptor.NONE, ElementType.F32, 0, 0);
    }

    private Matrix set(TensorDescriptor memory, ElementType newType, long newExpertStride, int newRows) {
        address = memory.address();
        rowStride = memory.rowStride();
        columnStride = memory.columnStride();
        expertStride = newExpertStride;
        rows = newRows;
        columns = memory.columns();
        type = newType;
        return this;
    }

    boolean isPresent() {
        return columns != 0;
    }

    void keepColumns(int first, int count) {
        if (isPresent()) {
            address += first * columnStride;
            columns = count;
        }
    }

    /** Keeps the gates (part 0) or the ups (part 1) of a matrix that has both in its columns. */
    void keepPartOfColumns(int part, boolean interleaved) {
        keepColumns(interleaved ? part : part * (columns / 2), columns / 2);
        columnStride *= interleaved ? 2 : 1;
    }

    void keepEverySecondRow(int first) {
        address += first * rowStride;
        rowStride *= 2;
        rows /= 2;
    }

    /** MXFP4 weights have two columns in each stored element. */
    int storedColumns() {
        return type == ElementType.MXFP4 ? columns / 2 : columns;
    }

    /** Returns whether the columns are adjacent, and every row starts at a multiple of 16 bytes. */
    boolean isAligned() {
        return columnStride == type.bytes && (address | rowStride | expertStride) % ALIGNMENT == 0;
    }

    boolean allowsBulkLoads() {
        return isAligned()
                && rows > 0
                && rowStride >= (long) storedColumns() * type.bytes
                && rowStride <= Integer.MAX_VALUE;
    }

    /** Bulk stores are used only where each row also ends at a multiple of 16 bytes. */
    boolean allowsBulkStores() {
        boolean evenlySpaced = expertStride == 0 || expertStride == rows * rowStride;
        return allowsBulkLoads() && evenlySpaced && (long) columns * type.bytes % ALIGNMENT == 0;
    }

    void write(ByteBuffer to) {
        to.putLong(address).putLong(rowStride).putLong(columnStride).putLong(expertStride);
        to.putInt(rows).putInt(columns).putInt(type.ordinal()).putInt(isAligned() ? 1 : 0);
    }
}
