package io.deepep.layer.model;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

import io.deepep.DataType;
import io.deepep.Tensor;
import io.deepep.safetensors.SafetensorsFile;
import io.deepep.safetensors.TensorInfo;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * One layer's MoE block in a checkpoint's mapped files, from {@link MoeCheckpoint#read}. Only the weights that are asked for
 * are read. One thread at a time may use it.
 */
public final class StoredLayer implements WeightSource, AutoCloseable {
    /** Takes pieces of a checkpoint's tensors. */
    @FunctionalInterface
    public interface PieceSink {
        /** Takes the bytes at an offset within a tensor. They last only for this call. */
        void accept(TensorInfo tensor, long byteOffset, MemorySegment bytes);
    }

    private final Shards shards;
    private final TensorNames names;
    private final MoeBlock block;
    private final String version;
    private final HostBuffer buffer = new HostBuffer();

    StoredLayer(Shards shards, int layer, TensorNames names, MoeBlock configured) {
        this.shards = shards;
        this.names = names;
        MoeBlock routed = configured
                .withWeightType(matrixType(configured, Weight.GATE))
                .withRouterType(matrixType(configured, Weight.ROUTER));
        block = routed.sharedWidth() == 0 ? routed : routed.withSharedType(matrixType(routed, Weight.SHARED_GATE));
        requireNoOtherTensors();
        version = Lineage.versionOf(
                shards, layer, names.locate(block, Weight.ROUTER, 0).name());
    }

    /**
     * A tensor in the block that is not read, such as a scale or a bias, would change the result. Scales for the activations do not,
     * because the layer computes its own.
     */
    private void requireNoOtherTensors() {
        String prefix =
                TensorNames.prefixOf(names.locate(block, Weight.ROUTER, 0).name());
        Set<String> known = block.weights().stream()
                .flatMap(weight -> IntStream.range(0, weight.isRouted() ? block.experts() : 1)
                        .mapToObj(expert -> names.locate(block, weight, expert).name()))
                .collect(toSet());
        for (String name : shards.fileOfTensor().keySet()) {
            if (name.startsWith(prefix) && !known.contains(name) && !name.matches(".*(input|activation)_scale")) {
                throw new CheckpointException(
                        shards.pathOf(name),
                        "tensor %s has no place in the block that %s and the types of the weights describe"
                                .formatted(name, ModelConfig.FILE_NAME));
            }
        }
    }

    /** A quantised model may leave some modules unquantised, and {@code dtype} is often stale. */
    private DataType matrixType(MoeBlock configured, Weight weight) {
        String name = names.locate(configured, weight, 0).name();
        DataType named = weight.type(configured);
        return shards.fileOf(name)
                .info(name)
                .type()
                .filter(HostElements::isFloat)
                .orElse(named);
    }

    /** Returns the block, with the types that its matrices are stored in. */
    public MoeBlock block() {
        return block;
    }

    /**
     * Returns a text that tells these weights from the layer's in other checkpoints, and that a copy of the folder keeps. It names the
     * save that wrote the layer, or else has a checksum of the router's first MiB.
     */
    public String version() {
        return version;
    }

    /**
     * Returns a weight in its stored type. The tensor is a view of the file, unless that has the matrix transposed or misaligned.
     *
     * @throws CheckpointException if the tensor or its file is missing or damaged, or has the wrong shape or type
     */
    @Override
    public Tensor get(Weight weight, int expert) {
        Location location = locate(weight, expert);
        SafetensorsFile file = shards.fileOf(location.name());
        DataType type = file.info(location.name()).type().orElseThrow();
        MemorySegment chunk = file.bytes(location.name()).asSlice(chunkOffset(location, type));
        var stored = HostElements.of(chunk, type, location);
        int rows = weight.rows(block);
        int columns = weight.columns(block);
        if (location.columnStride() == 1 && location.rowStride() >= columns && chunk.address() % type.bytes() == 0) {
            return Tensor.of(stored.memory(), type, rows, columns, location.rowStride());
        }
        Tensor copy = buffer.tensor(type, rows, columns);
        stored.copyTo(HostElements.of(copy), rows, columns);
        return copy;
    }

    /**
     * Arranges values as this checkpoint stores its weights, which suits trained weights and gradients alike. The sink gets a
     * piece for each stored tensor that has one of the weights, with that tensor's name, shape and type.
     *
     * @param weights some of the block's weights. Those that share a stored tensor, as a gate and an up matrix may, must all be
     *     among them
     * @param expert the routed expert, or 0 for weights that are not routed
     */
    public void arrange(List<Weight> weights, int expert, WeightSource values, PieceSink sink) throws IOException {
        Map<String, List<Weight>> byTensor = weights.stream()
                .collect(groupingBy(weight -> locate(weight, expert).name(), LinkedHashMap::new, toList()));
        for (List<Weight> together : byTensor.values()) {
            Location location = locate(together.getFirst(), expert);
            TensorInfo info = shards.fileOf(location.name()).info(location.name());
            DataType type = info.type().orElseThrow();
            try (Arena arena = Arena.ofConfined()) {
                MemorySegment chunk = arena.allocate(location.chunkElements() * type.bytes(), Long.BYTES);
                for (Weight weight : together) {
                    HostElements.of(block.check(weight, expert, values.get(weight, expert)))
                            .copyTo(
                                    HostElements.of(chunk, type, locate(weight, expert)),
                                    weight.rows(block),
                                    weight.columns(block));
                }
                sink.accept(info, chunkOffset(location, type), chunk);
            }
        }
    }

    private static long chunkOffset(Location location, DataType type) {
        return location.chunk() * location.chunkElements() * type.bytes();
    }

    private Location locate(Weight weight, int expert) {
        block.check(weight, expert);
        Location location = names.locate(block, weight, expert);
        String name = location.name();
        TensorInfo info = shards.fileOf(name).info(name);
        if (!info.shape().equals(location.shape())) {
            throw new CheckpointException(
                    shards.pathOf(name),
                    "tensor %s has shape %s, but %s implies %s"
                            .formatted(name, info.shape(), ModelConfig.FILE_NAME, location.shape()));
        }
        DataType wanted = weight.type(block);
        if (info.type().filter(type -> HostElements.converts(type, wanted)).isEmpty()) {
            throw new CheckpointException(
                    shards.pathOf(name),
                    "tensor %s is %s, but must be %s for this %s"
                            .formatted(
                                    name,
                                    info.dtype(),
                                    HostElements.isFloat(wanted) ? "BF16, F16 or F32" : wanted,
                                    ModelConfig.FILE_NAME));
        }
        return location;
    }

    /** Unmaps the files, after which the tensors from {@link #get} can no longer be used. */
    @Override
    public void close() {
        buffer.close();
        shards.close();
    }
}
