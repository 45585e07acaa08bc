package io.deepep.layer.model;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32C;

/**
 * Says which original a checkpoint was saved from, and which layers have been replaced since. A save keeps both in its index's metadata,
 * so that a later one can tell what it would overwrite.
 *
 * @param original a checksum of the ends of the original's shards, which tells apart models with equal settings
 * @param savedLayers for each replaced layer's number, the name of the save that replaced it last
 */
record Lineage(String original, Map<String, String> savedLayers) {
    private static final String ORIGINAL = "deepep_original";
    private static final String SAVED_LAYERS = "deepep_saved_layers";
    private static final long SAMPLE_BYTES = 1 << 20;

    static Lineage of(Shards shards) {
        JsonNode metadata = shards.metadata();
        Map<String, String> layers = new LinkedHashMap<>();
        metadata.path(SAVED_LAYERS).forEachEntry((layer, save) -> layers.put(layer, save.asText()));
        return new Lineage(metadata.has(ORIGINAL) ? metadata.path(ORIGINAL).asText() : checksum(shards), layers);
    }

    private static String checksum(Shards shards) {
        var checksum = new CRC32C();
        for (Path shard : shards.files()) {
            try (FileChannel file = FileChannel.open(CheckpointFiles.requireContent(shard));
                    Arena arena = Arena.ofConfined()) {
                long bytes = Math.min(SAMPLE_BYTES, file.size());
                checksum.update(file.map(FileChannel.MapMode.READ_ONLY, file.size() - bytes, bytes, arena)
                        .asByteBuffer());
            } catch (IOException e) {
                throw CheckpointException.cannot("read", shard, e);
            }
        }
        return "%08x".formatted(checksum.getValue());
    }

    /** See {@link StoredLayer#version}. The router stands for the layer, because it is all that every rank reads. */
    static String versionOf(Shards shards, int layer, String router) {
        JsonNode save = shards.metadata().path(SAVED_LAYERS).path(Integer.toString(layer));
        if (!save.isMissingNode()) {
            return versionOf(save.asText());
        }
        MemorySegment bytes = shards.fileOf(router).bytes(router);
        var checksum = new CRC32C();
        checksum.update(
                bytes.asSlice(0, Math.min(SAMPLE_BYTES, bytes.byteSize())).asByteBuffer());
        return "a router with the checksum %08x".formatted(checksum.getValue());
    }

    static String versionOf(String save) {
        return "the weights of the save " + save;
    }

    Lineage with(Collection<Integer> layers, String save) {
        var all = new LinkedHashMap<>(savedLayers);
        layers.forEach(layer -> all.put(layer.toString(), save));
        return new Lineage(original, all);
    }

    /** Returns the saved layers that another checkpoint has neither with the same weights, nor from the save of this name. */
    List<String> undoneBy(Lineage other, String save) {
        return savedLayers.entrySet().stream()
                .filter(own ->
                        !List.of(own.getValue(), save).contains(other.savedLayers.getOrDefault(own.getKey(), "")))
                .map(Map.Entry::getKey)
                .toList();
    }

    void writeTo(ObjectNode metadata) {
        savedLayers.forEach(metadata.put(ORIGINAL, original).putObject(SAVED_LAYERS)::put);
    }
}
