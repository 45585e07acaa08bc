package io.deepep.layer;

import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.DeviceStream;
import io.deepep.Tensor;
import io.deepep.internal.call.TensorView;
import java.lang.foreign.Arena;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/** Makes other views of a tensor's memory, and checks the tensors that a layer is given. */
final class Views {
    private Views() {}

    /** Views a dense tensor's elements from {@code first} on. The view must not be used once that tensor is closed. */
    static Tensor of(Tensor dense, long first, int rows, int columns, long rowStride) {
        long offset = first * dense.type().bytes();
        return dense.isOnDevice()
                ? Tensor.ofDevice(dense.address() + offset, dense.type(), rows, columns, rowStride)
                : Tensor.of(dense.segment().asSlice(offset), dense.type(), rows, columns, rowStride);
    }

    static Tensor onHost(Arena arena, DataType type, int rows, int columns) {
        return Tensor.of(arena.allocate((long) rows * columns * type.bytes(), Long.BYTES), type, rows, columns);
    }

    static Tensor onHostLike(Arena arena, Tensor form) {
        return onHost(arena, form.type(), form.rows(), form.columns());
    }

    static DataType requireFloat(String name, DataType type) {
        if (type != DataType.BF16 && type != DataType.F16 && type != DataType.F32) {
            throw new IllegalArgumentException("%s is %s, but must be BF16, F16 or F32".formatted(name, type));
        }
        return type;
    }

    static void clear(Tensor tensor, DeviceStream stream) {
        try (Arena arena = Arena.ofConfined()) {
            stream.copy(onHostLike(arena, tensor), tensor);
        }
    }

    /** Checks a tensor before anything is sent, since a refusal in the middle of a step would put the ranks out of step. */
    static void requireInput(String name, Tensor tensor, Device device, int rows, int columns, DataType type) {
        requireForm(name, tensor, device, rows, columns, type);
        requireUsable(name, tensor, false);
    }

    /** Works like {@link #requireInput}, for a tensor that is written, and may also be F32. */
    static void requireResult(String name, Tensor tensor, Device device, int rows, int columns, DataType type) {
        requireForm(name, tensor, device, rows, columns, type, DataType.F32);
        requireUsable(name, tensor, true);
    }

    static void requireUsable(String name, Tensor tensor, boolean written) {
        TensorView.from(name, tensor).requireUsable(name, written);
    }

    private static void requireForm(
            String name, Tensor tensor, Device device, int rows, int columns, DataType... types) {
        if (tensor.rows() != rows
                || tensor.columns() != columns
                || tensor.columnStride() != 1
                || tensor.isOnDevice() != device.isCuda()
                || !List.of(types).contains(tensor.type())) {
            String wanted = Arrays.stream(types).distinct().map(DataType::name).collect(Collectors.joining(" or "));
            throw new IllegalArgumentException("%s is %s, but must be %s [%d, %d] on the %s, and not transposed"
                    .formatted(name, tensor, wanted, rows, columns, device.isCuda() ? "GPU" : "host"));
        }
    }
}
