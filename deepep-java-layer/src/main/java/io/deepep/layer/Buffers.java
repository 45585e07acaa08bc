package io.deepep.layer;

import io.deepep.DataType;
import io.deepep.Tensor;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** The buffers of one step. Each is taken when it is first needed, from a workspace or else from the window. */
final class Buffers implements AutoCloseable {
    private record Taken(Tensor view, Runnable release) {}

    private final Map<Buffer, Taken> taken = new EnumMap<>(Buffer.class);
    private final LayerState layer;
    private final @Nullable Workspace workspace;
    private final DataType tokenType;
    private final int tokens;
    private final boolean isTooLarge;
    private int received;

    Buffers(LayerState layer, @Nullable Workspace workspace, Tensor x) {
        this.layer = layer;
        this.workspace = workspace;
        tokenType = x.type();
        tokens = x.rows();
        int groupLimit = layer.group().config().maxTokensPerRank();
        int limit = workspace == null ? groupLimit : workspace.rowsOf(Buffer.IDS);
        isTooLarge = tokens > (workspace != null && workspace.lane().isPresent() ? limit : groupLimit);
        if (isTooLarge ? !takeSlotsFromWindow() : tokens > limit) {
            close();
            throw new IllegalArgumentException("x has %d rows, but may have at most %d".formatted(tokens, limit));
        }
    }

    /** The exchange refuses a batch that is too large on all ranks, but even for that it needs tensors for the batch's slots. */
    private boolean takeSlotsFromWindow() {
        for (Buffer buffer : List.of(Buffer.IDS, Buffer.WEIGHTS, Buffer.WEIGHT_GRADIENTS)) {
            Optional<Tensor> own = layer.group()
                    .tryAllocate(buffer.type(layer.block(), tokenType), tokens, buffer.columns(layer.block()));
            if (own.isEmpty()) {
                return false;
            }
            taken.put(buffer, new Taken(own.get(), own.get()::close));
        }
        return true;
    }

    /** Returns whether the exchange will refuse the batch. A step then makes only the calls in which other ranks take part. */
    boolean isTooLarge() {
        return isTooLarge;
    }

    void setReceivedRows(int rows) {
        received = rows;
    }

    Tensor get(Buffer buffer) {
        return taken.computeIfAbsent(buffer, this::take).view();
    }

    boolean has(Buffer buffer) {
        return taken.containsKey(buffer);
    }

    private Taken take(Buffer buffer) {
        int rows = buffer.rows(tokens, received);
        Workspace pool = workspace;
        if (pool != null) {
            Tensor whole = pool.take(buffer);
            return new Taken(whole.sliceRows(0, rows), () -> pool.giveBack(buffer, whole));
        }
        Tensor own = layer.group().allocate(buffer.type(layer.block(), tokenType), rows, buffer.columns(layer.block()));
        return new Taken(own, own::close);
    }

    void release(Buffer buffer) {
        Taken released = taken.remove(buffer);
        if (released != null) {
            released.release().run();
        }
    }

    @Override
    public void close() {
        taken.values().forEach(buffer -> buffer.release().run());
        taken.clear();
    }
}
