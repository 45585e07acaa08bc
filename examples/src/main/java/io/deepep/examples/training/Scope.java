package io.deepep.examples.training;

import static io.deepep.DataType.F32;

import io.deepep.DataType;
import io.deepep.ExpertGroup;
import io.deepep.Layout;
import io.deepep.Route;
import io.deepep.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/**
 * Tensors and routes that are freed together, such as one step's. They lie in the group's window, where allocating and
 * freeing follow the stream's order and never wait for the GPU.
 */
final class Scope implements AutoCloseable {
    private final ExpertGroup group;
    private final List<Runnable> releases = new ArrayList<>();

    Scope(ExpertGroup group) {
        this.group = group;
    }

    Tensor tensor(DataType type, int rows, int columns) {
        Tensor tensor = group.allocate(type, rows, columns);
        releases.add(tensor::close);
        return tensor;
    }

    Tensor floats(int rows, int columns) {
        return tensor(F32, rows, columns);
    }

    Tensor like(Tensor other) {
        return tensor(other.type(), other.rows(), other.columns());
    }

    Tensor copyOf(Tensor other) {
        Tensor copy = like(other);
        group.stream().copy(other, copy);
        return copy;
    }

    Tensor upload(float[] values, int columns) {
        return copyOf(Tensor.of(MemorySegment.ofArray(values), F32, values.length / columns, columns));
    }

    Route route(Tensor topkIds, Layout layout) {
        Route route = group.route(topkIds, layout);
        releases.add(route::close);
        return route;
    }

    @Override
    public void close() {
        releases.forEach(Runnable::run);
    }
}
