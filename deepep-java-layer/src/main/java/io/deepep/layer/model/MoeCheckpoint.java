package io.deepep.layer.model;

import io.deepep.layer.gemm.Activation;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * A Hugging Face checkpoint: a folder with {@code config.json}, and either {@code model.safetensors} or shards with their
 * index. The {@code model_type} must be {@code deepseek_v3}, {@code gpt_oss}, {@code mixtral}, {@code olmoe} or {@code qwen3_moe}.
 *
 * <p>An instance holds only the configuration, so it is immutable and needs no closing. The weights' files are mapped while a
 * layer is read. All methods throw {@link CheckpointException} if a file is missing or invalid.
 */
public final class MoeCheckpoint {
    private static final Map<String, Architecture> ARCHITECTURES = new TreeMap<>(Map.of(
            "deepseek_v3", new DeepseekV3(),
            "gpt_oss", new GptOss(),
            "mixtral", new Mixtral(),
            "olmoe", new Olmoe(),
            "qwen3_moe", new Qwen3Moe()));

    private static final int MAX_LAYERS = 1 << 16;

    private final Path folder;
    private final ModelConfig config;
    private final String modelType;
    private final Architecture architecture;
    private final MoeBlock block;
    private final int layers;
    private final List<Integer> moeLayers;

    private MoeCheckpoint(Path folder) {
        this.folder = folder;
        config = ModelConfig.read(folder);
        modelType = config.word("model_type", ARCHITECTURES.keySet())
                .orElseThrow(() -> config.invalid("model_type is missing"));
        architecture = Objects.requireNonNull(ARCHITECTURES.get(modelType));
        config.word("hidden_act", List.of("silu", "swish"));
        config.requireAbsent("transformers_weights");
        MoeBlock configured;
        try {
            configured = architecture.block(config).withWeightType(config.weightType());
            layers = MoeBlock.inRange("num_hidden_layers", config.size("num_hidden_layers"), 1, MAX_LAYERS);
        } catch (IllegalArgumentException e) {
            throw config.invalid(String.valueOf(e.getMessage()));
        }
        moeLayers = IntStream.range(0, layers)
                .filter(layer -> architecture.isSparse(config, layer))
                .boxed()
                .toList();
        if (configured.activation().equals(Activation.SWIGLU)) {
            config.requireAbsent("swiglu_limit");
        }
        block = configured.isQuantized() && wasDequantized(configured)
                ? configured.withWeightType(config.floatType())
                : configured;
    }

    /** Scripts that dequantise a model often leave its {@code quantization_config} in place. */
    private boolean wasDequantized(MoeBlock configured) {
        try (var shards = new Shards(folder)) {
            Set<Boolean> hasScales = moeLayers.stream()
                    .map(layer -> architecture.names(layer, shards::has))
                    .filter(names ->
                            shards.has(names.locate(configured, Weight.DOWN, 0).name()))
                    .map(names -> shards.has(
                            names.locate(configured, Weight.DOWN_SCALES, 0).name()))
                    .collect(Collectors.toSet());
            return hasScales.equals(Set.of(false));
        } catch (CheckpointException reportedOnAllRanksByLoad) {
            return false;
        }
    }

    /** Reads the configuration in a model's folder. If that names a quantisation, it also looks whether the tensors have scales. */
    public static MoeCheckpoint open(Path folder) {
        if (Files.isRegularFile(folder)) {
            throw new CheckpointException(folder, "it is a file, but must be the model's folder");
        }
        return new MoeCheckpoint(folder);
    }

    /** Returns the folder given to {@link #open}. */
    public Path folder() {
        return folder;
    }

    /** Returns the configuration's {@code model_type}. */
    public String modelType() {
        return modelType;
    }

    /** Returns the block that each MoE layer has. Its types are those that the configuration names. */
    public MoeBlock block() {
        return block;
    }

    /** Returns the numbers of the layers that have an MoE block, counted from 0 as in the tensors' names. */
    public List<Integer> moeLayers() {
        return moeLayers;
    }

    /** Opens one layer's weights, which the caller closes. It fails if the model has no such layer, or a dense one. */
    public StoredLayer read(int layer) {
        requireMoe(layer);
        var shards = new Shards(folder);
        try {
            return stored(shards, layer);
        } catch (RuntimeException e) {
            shards.close();
            throw e;
        }
    }

    /**
     * Starts a copy of this checkpoint in which some layers get other weights. The caller closes the writer.
     *
     * @param target a folder, which is created if necessary. It may be this checkpoint's own, or hold an earlier copy of it. The new
     *     copy must then replace again, or have the same weights for, every layer that the earlier one replaced
     */
    public CheckpointWriter startCopy(Path target, Collection<Integer> replacedLayers) {
        return new CheckpointWriter(this, target, replacedLayers);
    }

    /** Returns the files that hold the weights. */
    public List<Path> shards() {
        try (var shards = new Shards(folder)) {
            return shards.files();
        }
    }

    StoredLayer stored(Shards shards, int layer) {
        requireMoe(layer);
        return new StoredLayer(shards, layer, architecture.names(layer, shards::has), block);
    }

    private void requireMoe(int layer) {
        if (layer < 0 || layer >= layers) {
            throw config.invalid("the layer is %d, but must be from 0 to %d".formatted(layer, layers - 1));
        }
        if (!moeLayers.contains(layer)) {
            String others =
                    moeLayers.isEmpty() ? "so are all others" : "the first MoE layer is " + moeLayers.getFirst();
            throw config.invalid("layer %d is dense, and %s".formatted(layer, others));
        }
    }

    @Override
    public String toString() {
        return modelType + " checkpoint in " + folder;
    }
}
