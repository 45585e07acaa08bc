package io.deepep.layer.model;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.EnumSet;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** The folder that a checkpoint is saved to. It refuses a save that would destroy weights which the save does not supersede. */
final class SaveTarget {
    private final Path folder;
    private final Set<Path> earlierShards = new HashSet<>();
    private final Set<PosixFilePermission> permitted = EnumSet.allOf(PosixFilePermission.class);

    /** Creates the folder if necessary. The lineage is that of the new checkpoint, and {@code save} is its name there. */
    SaveTarget(Path folder, Shards source, Lineage lineage, String save) {
        this.folder = folder;
        requireSameSettings(source.folder());
        try {
            Files.createDirectories(folder);
            if (Shards.existIn(folder)) {
                try (var earlier = new Shards(folder)) {
                    requireSuperseded(earlier, lineage, save);
                    noteFiles(earlier);
                }
                requireNotLinkedFrom(source);
            }
        } catch (IOException e) {
            throw CheckpointException.cannot("write", folder, e);
        }
    }

    private void requireSameSettings(Path source) {
        Path config = folder.resolve(ModelConfig.FILE_NAME);
        if (Files.exists(config)
                && !ModelConfig.read(folder)
                        .json()
                        .equals(ModelConfig.read(source).json())) {
            throw new CheckpointException(
                    config, "it differs from that in %s, so the folder holds another model".formatted(source));
        }
    }

    private void requireSuperseded(Shards earlier, Lineage lineage, String save) {
        if (Files.isSymbolicLink(earlier.listing())) {
            throw new CheckpointException(
                    earlier.listing(),
                    "it is a symbolic link, as in the Hugging Face cache, whose models must not change; save to another folder");
        }
        Lineage found = Lineage.of(earlier);
        if (!found.original().equals(lineage.original())) {
            throw new CheckpointException(
                    folder, "its weights are neither the original's nor a save of them, so it holds another model");
        }
        List<String> lost = found.undoneBy(lineage, save);
        if (!lost.isEmpty()) {
            throw new CheckpointException(
                    folder,
                    "this save would undo the earlier save of the layers %s; save those too, or load from this folder"
                            .formatted(lost));
        }
    }

    /** An index may name any file in or below its folder, but only shards beside it are ever deleted. */
    private void noteFiles(Shards earlier) throws IOException {
        earlier.files().stream()
                .filter(file ->
                        file.toString().endsWith(".safetensors") && file.equals(folder.resolve(file.getFileName())))
                .forEach(earlierShards::add);
        permitted.retainAll(Files.getPosixFilePermissions(earlier.listing()));
    }

    private void requireNotLinkedFrom(Shards source) throws IOException {
        if (Files.isSameFile(source.folder(), folder)) {
            return;
        }
        for (Path shard : source.files()) {
            if (folder.toRealPath().equals(shard.toRealPath().getParent())) {
                throw new CheckpointException(
                        shard, "it is a link to a file in %s, which a save there would delete".formatted(folder));
            }
        }
    }

    /** Creates a file that nobody may use who may not use its original, or the earlier checkpoint. Its owner can write it. */
    void createLike(Path original, Path file) throws IOException {
        Set<PosixFilePermission> permissions = Files.getPosixFilePermissions(original);
        permissions.retainAll(permitted);
        permissions.addAll(Set.of(PosixFilePermission.OWNER_READ, PosixFilePermission.OWNER_WRITE));
        Files.createFile(file, PosixFilePermissions.asFileAttribute(permissions));
    }

    void deleteEarlierShards(Set<Path> kept) {
        earlierShards.stream()
                .filter(file -> !kept.contains(file))
                .forEach(file -> file.toFile().delete());
    }
}
