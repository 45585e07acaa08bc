package io.deepep.layer.model;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Collection;
import java.util.SortedSet;
import java.util.TreeSet;
import java.util.zip.CRC32C;

/**
 * Says which original a checkpoint was saved from, and which layers have been replaced since. A save keeps both in its index's metadata,
 * so that a later one can tell what it would overwrite.
 *
 * @param original a checksum of the ends of the original's shards, which tells apart models with equal settings
 */
record Lineage(String original, SortedSet<Integer> savedLayers) {
    private static final String ORIGINAL = "deepep_original";
    private static final String SAVED_LAYERS = "deepep_saved_layers";
    private static final long SAMPLE_BYTES = 1 << 20;

    static Lineage of(Shards shards) {
        JsonNode metadata = shards.metadata();
        var layers = new TreeSet<Integer>();
        metadata.path(SAVED_LAYERS).forEach(layer -> layers.add(layer.asInt()));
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

    Lineage with(Collection<Integer> layers) {
        var all = new TreeSet<>(savedLayers);
        all.addAll(layers);
        return new Lineage(original, all);
    }

    void writeTo(ObjectNode metadata) {
        savedLayers.forEach(metadata.put(ORIGINAL, original).putArray(SAVED_LAYERS)::add);
    }
}
