package io.deepep.layer;

import io.deepep.DataType;
import io.deepep.ExpertGroup;
import io.deepep.Placement;
import io.deepep.Tensor;
import io.deepep.Transfer;
import io.deepep.layer.model.CheckpointWriter;
import io.deepep.layer.model.MoeCheckpoint;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Saves layers. The lowest member writes all files, and receives one expert at a time from a rank that holds it. */
final class Saving implements AutoCloseable {
    private final ExpertGroup group;
    private final Agreement agreement;
    private final int root;

    /** Only the root has one. */
    private @Nullable CheckpointWriter writer;

    private Saving(ExpertGroup group) {
        this.group = group;
        agreement = new Agreement(group);
        root = group.members().getFirst();
    }

    static void save(List<LayerState> layers, Path target) {
        if (layers.isEmpty()) {
            throw new IllegalArgumentException("there are no layers to save");
        }
        LayerState first = layers.getFirst();
        layers.forEach(layer -> requireSavable(layer, first));
        try (var saving = new Saving(first.group())) {
            saving.run(layers, originOf(first).checkpoint(), target);
        }
    }

    private static void requireSavable(LayerState layer, LayerState first) {
        Path folder = originOf(layer).checkpoint().folder();
        if (!layer.group().equals(first.group())
                || !folder.equals(originOf(first).checkpoint().folder())) {
            throw new IllegalArgumentException("the layers to save must come from one checkpoint, and be in one group");
        }
        if (!layer.experts().lostExperts().isEmpty()) {
            throw new IllegalStateException(
                    "no member holds the experts " + layer.experts().lostExperts());
        }
    }

    private static Origin.Stored originOf(LayerState layer) {
        if (layer.origin() instanceof Origin.Stored stored) {
            return stored;
        }
        throw new IllegalArgumentException("a layer that was not loaded from a checkpoint cannot be saved as one");
    }

    private void run(List<LayerState> layers, MoeCheckpoint source, Path target) {
        List<Integer> numbers =
                layers.stream().map(layer -> originOf(layer).layer()).toList();
        agreement.requireSame("the layers to save", numbers.toString());
        agreement.run(() -> writer = group.rank() == root ? source.startCopy(target, numbers) : null);
        String folder = agreement.textOf(root, target.toAbsolutePath().toString());
        String version = agreement.textOf(root, writer == null ? "" : writer.version());
        for (LayerState layer : layers) {
            write(layer, Stack.Kind.ROUTER, layer.weights().router(), 0, new Placement.Replica(root, 0));
            Stack shared = layer.weights().shared();
            if (shared != null) {
                write(layer, Stack.Kind.SHARED, shared, 0, new Placement.Replica(root, 0));
            }
            layer.firstReplicasOn(group.members())
                    .forEach((expert, holder) ->
                            write(layer, Stack.Kind.ROUTED, layer.weights().routed(), expert, holder));
        }
        layers.forEach(layer -> layer.setLatest(layer.origin().latest().orVersion(version)));
        copyOtherShards();
        onRoot(CheckpointWriter::commit);
        layers.forEach(layer -> layer.setLatest(new Origin.Latest(folder, List.of(version))));
    }

    private void write(LayerState layer, Stack.Kind kind, Stack stack, int expert, Placement.Replica holder) {
        try (Arena arena = Arena.ofShared()) {
            List<Tensor> copies = stack.storageOf(holder.localId()).stream()
                    .flatMap(tensor -> fetch(tensor, holder.rank(), arena).stream())
                    .toList();
            group.synchronize();
            onRoot(files -> {
                Stack copy = Stack.ofOneExpert(layer.block(), kind, copies);
                files.replace(originOf(layer).layer(), copy.weights(), expert, (weight, _) -> copy.all(weight));
            });
        }
    }

    /** Returns the holder's tensor in host memory on the root, and nothing elsewhere. */
    private Optional<Tensor> fetch(Tensor tensor, int holder, Arena arena) {
        if (group.rank() != root) {
            if (holder != root) {
                group.transfer(group.rank() == holder ? Transfer.send(tensor, root) : Transfer.none());
            }
            return Optional.empty();
        }
        Tensor copy = Views.onHostLike(arena, tensor);
        if (holder == root) {
            group.stream().copy(tensor, copy);
        } else {
            group.transfer(Transfer.receive(copy, holder));
        }
        return Optional.of(copy);
    }

    /** The ranks meet after each shard, so that only one shard's copy has to fit in the timeout. */
    private void copyOtherShards() {
        int[] hasCopied = {1};
        while (hasCopied[0] != 0) {
            onRoot(files -> hasCopied[0] = files.copyNextShard() ? 1 : 0);
            group.broadcast(Tensor.of(MemorySegment.ofArray(hasCopied), DataType.I32, 1, 1), root);
            group.synchronize();
        }
    }

    private void onRoot(Consumer<CheckpointWriter> step) {
        agreement.run(() -> Optional.ofNullable(writer).ifPresent(step));
    }

    @Override
    public void close() {
        if (writer != null) {
            writer.close();
        }
    }
}
