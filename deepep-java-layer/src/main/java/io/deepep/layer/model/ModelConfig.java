package io.deepep.layer.model;

import com.fasterxml.jackson.databind.JsonNode;
import io.deepep.DataType;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;

/** A model's {@code config.json}. A setting that is null counts as absent, and each accessor checks its type. */
record ModelConfig(Path file, JsonNode json) {
    static final String FILE_NAME = "config.json";

    static ModelConfig read(Path folder) {
        Path file = folder.resolve(FILE_NAME);
        return new ModelConfig(file, CheckpointFiles.readJson(file));
    }

    /** Returns a positive number that must be there, under the first of its spellings that is. */
    int size(String... spellings) {
        return Arrays.stream(spellings)
                .filter(json::hasNonNull)
                .findFirst()
                .map(key -> count(key, 1, 0))
                .orElseThrow(() -> invalid(String.join(" or ", spellings) + " is missing"));
    }

    int count(String key, int least, int absent) {
        String wanted = "a whole number from " + least + " up";
        return setting(key, wanted, node -> node.isInt() && node.asInt() >= least)
                .map(JsonNode::asInt)
                .orElse(absent);
    }

    float positive(String key, float absent) {
        return setting(key, "a positive number", node -> node.floatValue() > 0 && Float.isFinite(node.floatValue()))
                .map(JsonNode::floatValue)
                .orElse(absent);
    }

    /** Unlike for other settings, null does not stand for the default, because Python takes it as false. */
    boolean flag(String key, boolean absent) {
        return setting(key, "true or false", JsonNode::isBoolean)
                .map(JsonNode::asBoolean)
                .orElse(absent && !json.has(key));
    }

    /** Refuses a setting that would change the block or its files in a way that the layer does not follow. */
    void requireAbsent(String key) {
        var _ = setting(key, "left out, because the layer does not support it for this model", _ -> false);
    }

    List<Integer> numbers(String key) {
        return setting(
                        key,
                        "a list of whole numbers",
                        node -> node.isArray() && node.valueStream().allMatch(JsonNode::isInt))
                .map(list -> list.valueStream().map(JsonNode::asInt).toList())
                .orElse(List.of());
    }

    /** Returns a setting that, if it is there, must be one of some words. */
    Optional<String> word(String key, Collection<String> words) {
        return setting(key, "one of " + words, node -> words.contains(node.asText()))
                .map(JsonNode::asText);
    }

    /** Returns the type of the matrices that are not quantised. */
    DataType floatType() {
        return switch (json.path(json.hasNonNull("dtype") ? "dtype" : "torch_dtype")
                .asText()) {
            case "float32" -> DataType.F32;
            case "float16" -> DataType.F16;
            default -> DataType.BF16;
        };
    }

    /** Returns the type of the experts' matrices, as far as this file tells it. */
    DataType weightType() {
        if (!json.hasNonNull("quantization_config")) {
            return floatType();
        }
        var quantization = new ModelConfig(file, json.path("quantization_config"));
        String method = quantization
                .word("quant_method", List.of("fp8", "mxfp4"))
                .orElseThrow(() -> invalid("quantization_config has no quant_method"));
        if (method.equals("mxfp4")) {
            return DataType.U8;
        }
        List<Integer> blockSize = quantization.numbers("weight_block_size");
        if (!blockSize.equals(List.of(Weight.FP8_BLOCK, Weight.FP8_BLOCK))) {
            throw invalid("weight_block_size is %s, but FP8 weights need [128, 128]".formatted(blockSize));
        }
        return DataType.F8_E4M3;
    }

    CheckpointException invalid(String reason) {
        return new CheckpointException(file, reason);
    }

    private Optional<JsonNode> setting(String key, String wanted, Predicate<JsonNode> isValid) {
        if (!json.hasNonNull(key)) {
            return Optional.empty();
        }
        JsonNode node = json.path(key);
        if (!isValid.test(node)) {
            throw invalid("%s is %s, but must be %s".formatted(key, node, wanted));
        }
        return Optional.of(node);
    }
}
