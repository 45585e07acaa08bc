package io.deepep.layer.model;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.deepep.safetensors.SafetensorsFile;
import java.lang.foreign.Arena;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Finds a checkpoint's tensors in its one file or through its index, and maps each file when it is first needed. */
final class Shards implements AutoCloseable {
    static final String WHOLE = "model.safetensors";
    static final String INDEX = "model.safetensors.index.json";
    static final String WEIGHT_MAP = "weight_map";
    static final String METADATA = "metadata";

    private final Path folder;
    private final Arena arena = Arena.ofShared();
    private final Map<Path, SafetensorsFile> mapped = new HashMap<>();
    private final Map<String, Path> fileOfTensor = new LinkedHashMap<>();

    /** The file that lists the tensors. */
    private final Path listing;

    private JsonNode metadata = MissingNode.getInstance();

    /** A folder that has both a whole file and an index is read as {@code transformers} reads it, from the former. */
    Shards(Path folder) {
        this.folder = folder;
        boolean isWhole = Files.exists(folder.resolve(WHOLE), LinkOption.NOFOLLOW_LINKS);
        listing = folder.resolve(isWhole ? WHOLE : INDEX);
        try {
            if (isWhole) {
                map(listing).names().forEach(name -> fileOfTensor.put(name, listing));
            } else {
                readIndex();
            }
        } catch (RuntimeException e) {
            arena.close();
            throw e;
        }
    }

    static boolean existIn(Path folder) {
        return Stream.of(WHOLE, INDEX).anyMatch(name -> Files.exists(folder.resolve(name), LinkOption.NOFOLLOW_LINKS));
    }

    private void readIndex() {
        if (!existIn(folder)) {
            throw new CheckpointException(folder, "it has neither %s nor %s".formatted(WHOLE, INDEX));
        }
        JsonNode index = CheckpointFiles.readJson(listing);
        JsonNode weightMap = index.path(WEIGHT_MAP);
        metadata = index.path(METADATA);
        if (!weightMap.isObject()) {
            throw new CheckpointException(listing, "it has no " + WEIGHT_MAP);
        }
        Map<JsonNode, Path> files = new HashMap<>();
        weightMap.forEachEntry((name, file) -> fileOfTensor.put(name, files.computeIfAbsent(file, this::inFolder)));
    }

    /** Only the name is checked, so a symbolic link may lead elsewhere, as those of the Hugging Face cache do. */
    private Path inFolder(JsonNode file) {
        String name = file.asText();
        try {
            if (file.isTextual()
                    && !name.isEmpty()
                    && !name.startsWith("/")
                    && !List.of(name.split("/")).contains("..")) {
                return folder.resolve(name);
            }
        } catch (InvalidPathException e) {
            throw new CheckpointException(listing, "it names %s, which no file can be called".formatted(file));
        }
        throw new CheckpointException(
                listing, "it names %s, which is not a file in the model's folder".formatted(file));
    }

    Path folder() {
        return folder;
    }

    Path listing() {
        return listing;
    }

    /** Returns the index's metadata, which is missing for a whole file. */
    JsonNode metadata() {
        return metadata;
    }

    List<Path> files() {
        return fileOfTensor.values().stream().distinct().sorted().toList();
    }

    Map<String, Path> fileOfTensor() {
        return Collections.unmodifiableMap(fileOfTensor);
    }

    boolean has(String tensor) {
        return fileOfTensor.containsKey(tensor);
    }

    Path pathOf(String tensor) {
        Path file = fileOfTensor.get(tensor);
        if (file == null) {
            throw new CheckpointException(listing, "tensor " + tensor + " is missing");
        }
        return file;
    }

    SafetensorsFile fileOf(String tensor) {
        SafetensorsFile file = map(pathOf(tensor));
        if (!file.names().contains(tensor)) {
            throw new CheckpointException(
                    pathOf(tensor), "tensor " + tensor + " is missing, though the index names it");
        }
        return file;
    }

    SafetensorsFile map(Path file) {
        return mapped.computeIfAbsent(file, _ -> CheckpointFiles.map(file, arena));
    }

    @Override
    public void close() {
        arena.close();
    }
}
