package io.deepep.layer.model;

import static java.util.stream.Collectors.toSet;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.deepep.safetensors.TensorInfo;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;

/**
 * Writes a copy of a checkpoint in which some weights are replaced. Every tensor keeps its name, shape and type, so whatever
 * loads the original loads the copy. One thread at a time may use a writer, and one writer at a time a folder.
 *
 * <p>The shards get new names, and take effect together when {@link #commit} replaces the index. Until then the target's
 * earlier checkpoint stays whole. All methods throw {@link CheckpointException} if a file cannot be read or written.
 */
public final class CheckpointWriter implements AutoCloseable {
    /** The files that a model needs beside its weights, such as its tokeniser's. */
    private static final String COMPANIONS = "{*.json,*.jinja,*.model,*.py,*.tiktoken,*.txt,LICENSE*}";

    private static final String CHAT_TEMPLATES = "additional_chat_templates";

    private static final long PIECE_BYTES = 1 << 30;

    private final MoeCheckpoint source;
    private final Path target;
    private final Set<Integer> layers;
    private final Shards shards;
    private final Lineage lineage;
    private final SaveTarget folder;
    private final List<Path> sourceFiles;
    private final String suffix = UUID.randomUUID().toString().substring(0, 8);
    private final Map<Integer, StoredLayer> stored = new HashMap<>();
    private final Map<Path, Path> copies = new HashMap<>();
    private final Set<Path> uncommitted = new HashSet<>();

    CheckpointWriter(MoeCheckpoint source, Path target, Collection<Integer> layers) {
        this.source = source;
        this.target = target;
        this.layers = Set.copyOf(layers);
        shards = new Shards(source.folder());
        try {
            sourceFiles = shards.files();
            lineage = Lineage.of(shards).with(layers, suffix);
            folder = new SaveTarget(target, shards, lineage, suffix);
        } catch (RuntimeException e) {
            shards.close();
            throw e;
        }
    }

    /** Returns the {@link StoredLayer#version} that the replaced layers have in the copy. */
    public String version() {
        return Lineage.versionOf(suffix);
    }

    /** Replaces weights of a layer that was named at the start. The other arguments are those of {@link StoredLayer#arrange}. */
    public void replace(int layer, List<Weight> weights, int expert, WeightSource values) {
        if (!layers.contains(layer)) {
            throw new IllegalArgumentException("the layer is %d, but must be one of %s".formatted(layer, layers));
        }
        try {
            stored.computeIfAbsent(layer, _ -> source.stored(shards, layer))
                    .arrange(weights, expert, values, this::overwrite);
        } catch (IOException e) {
            throw CheckpointException.cannot("write", target, e);
        }
    }

    private void overwrite(TensorInfo tensor, long byteOffset, MemorySegment bytes) {
        Path copy = copyOf(shards.pathOf(tensor.name()));
        try (FileChannel file = FileChannel.open(copy, StandardOpenOption.WRITE)) {
            file.position(shards.fileOf(tensor.name()).offset(tensor.name()) + byteOffset);
            for (long done = 0; done < bytes.byteSize(); ) {
                done += file.write(bytes.asSlice(done, Math.min(PIECE_BYTES, bytes.byteSize() - done))
                        .asByteBuffer());
            }
        } catch (IOException e) {
            throw CheckpointException.cannot("write", copy, e);
        }
    }

    private Path copyOf(Path shard) {
        return copies.computeIfAbsent(shard, _ -> {
            shards.map(shard); // A damaged shard must not pass into the copy.
            String name = "model-%05d-of-%05d-%s.safetensors"
                    .formatted(sourceFiles.indexOf(shard) + 1, sourceFiles.size(), suffix);
            return copy(shard, target.resolve(name));
        });
    }

    private Path copy(Path from, Path to) {
        uncommitted.add(to);
        try {
            folder.createLike(from, to);
            try (OutputStream out = Files.newOutputStream(to)) {
                Files.copy(from, out);
            }
            force(to);
            return to;
        } catch (IOException e) {
            throw CheckpointException.cannot("copy " + from + " to", to, e);
        }
    }

    /** Copies the next shard that has no replaced weights, as {@link #commit} otherwise would, and says whether there was one. */
    public boolean copyNextShard() {
        try {
            // In the checkpoint's own folder, the shards that do not change stay where they are.
            boolean inPlace = Files.isSameFile(source.folder(), target);
            return sourceFiles.stream()
                    .filter(file -> !copies.containsKey(file) && (!inPlace || file.endsWith(Shards.WHOLE)))
                    .findFirst()
                    .map(this::copyOf)
                    .isPresent();
        } catch (IOException e) {
            throw CheckpointException.cannot("read", target, e);
        }
    }

    /**
     * Completes the copy, with the model's other files such as its tokeniser's, and then deletes the shards that it
     * supersedes.
     */
    public void commit() {
        while (copyNextShard()) {}
        try {
            copyCompanions(source.folder(), target);
            copyCompanions(source.folder().resolve(CHAT_TEMPLATES), target.resolve(CHAT_TEMPLATES));
            Path index = writeIndex();
            for (Path file : uncommitted) {
                force(file);
            }
            force(target);
            Files.move(index, target.resolve(Shards.INDEX), StandardCopyOption.ATOMIC_MOVE);
            uncommitted.clear();
            force(target);
            // A whole file comes before the index, so if there is one, this is the step at which the copy takes effect.
            Files.deleteIfExists(target.resolve(Shards.WHOLE));
            folder.deleteEarlierShards(sourceFiles.stream()
                    .map(this::nameInTarget)
                    .map(target::resolve)
                    .collect(toSet()));
        } catch (IOException e) {
            throw CheckpointException.cannot("write", target, e);
        }
    }

    private void copyCompanions(Path from, Path into) throws IOException {
        if (!Files.isDirectory(from)) {
            return;
        }
        Files.createDirectories(into);
        try (DirectoryStream<Path> files = Files.newDirectoryStream(from, COMPANIONS)) {
            for (Path file : files) {
                Path to = into.resolve(file.getFileName());
                if (Files.isRegularFile(file)
                        && !file.toString().endsWith(".index.json")
                        && !Files.exists(to, LinkOption.NOFOLLOW_LINKS)) {
                    Path partial = copy(file, temporary());
                    Files.move(partial, to, StandardCopyOption.ATOMIC_MOVE);
                    uncommitted.remove(partial);
                }
            }
        }
    }

    private Path writeIndex() throws IOException {
        ObjectNode index = CheckpointFiles.JSON.createObjectNode();
        long bytes = 0;
        for (Path file : sourceFiles) {
            bytes += Files.size(file);
        }
        lineage.writeTo(index.putObject(Shards.METADATA).put("total_size", bytes));
        ObjectNode weightMap = index.putObject(Shards.WEIGHT_MAP);
        shards.fileOfTensor().forEach((tensor, file) -> weightMap.put(tensor, nameInTarget(file)));
        Path partial = temporary();
        uncommitted.add(partial);
        folder.createLike(shards.listing(), partial);
        CheckpointFiles.JSON.writerWithDefaultPrettyPrinter().writeValue(partial.toFile(), index);
        return partial;
    }

    private String nameInTarget(Path shard) {
        Path copy = copies.get(shard);
        return (copy == null ? source.folder().relativize(shard) : copy.getFileName()).toString();
    }

    private Path temporary() {
        return target.resolve(".deepep-" + suffix + ".tmp");
    }

    private static void force(Path path) throws IOException {
        try (FileChannel channel = FileChannel.open(path)) {
            channel.force(true);
        }
    }

    /** Deletes what was written, unless it was committed. */
    @Override
    public void close() {
        uncommitted.forEach(file -> file.toFile().delete());
        shards.close();
    }
}
