package io.deepep.layer;

import static io.deepep.layer.CheckpointTest.assertHolds;
import static io.deepep.layer.TestCheckpoint.LAYER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.deepep.DataType;
import io.deepep.layer.TestCheckpoint.Form;
import io.deepep.layer.TestModel.Family;
import io.deepep.layer.model.CheckpointWriter;
import io.deepep.layer.model.MoeCheckpoint;
import io.deepep.layer.model.Weight;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Checks, without a group, what a copy of a checkpoint may replace. */
final class CheckpointWriterTest {
    private final TestModel original = new TestModel(Family.OLMOE, DataType.BF16, 1);
    private final TestModel trained = new TestModel(Family.OLMOE, DataType.BF16, 2);

    @TempDir
    Path folder;

    private Path source;
    private Path target;

    @BeforeEach
    void writeSource() throws IOException {
        source = TestCheckpoint.write(original, Form.SHARDS, folder.resolve("source"));
        target = folder.resolve("target");
    }

    private void saveTrained(Path from, Path to) {
        try (CheckpointWriter writer = MoeCheckpoint.open(from).startCopy(to, List.of(LAYER))) {
            for (Weight weight : trained.block.weights()) {
                for (int expert = 0; expert < (weight.isRouted() ? TestModel.EXPERTS : 1); expert++) {
                    writer.replace(LAYER, List.of(weight), expert, trained);
                }
            }
            writer.commit();
        }
    }

    private static List<Path> filesIn(Path folder) throws IOException {
        try (Stream<Path> files = Files.list(folder)) {
            return files.toList();
        }
    }

    @Test
    void aCopyThatIsNotCommittedLeavesTheCheckpointAsItWas() throws IOException {
        List<Path> files = filesIn(source);
        try (CheckpointWriter writer = MoeCheckpoint.open(source).startCopy(source, List.of(LAYER))) {
            writer.replace(LAYER, List.of(Weight.GATE), 4, trained);
            assertHolds(source, original);
        }
        assertThat(filesIn(source)).containsExactlyInAnyOrderElementsOf(files);
    }

    @Test
    void aCopyReplacesNoOtherModelEvenWithEqualSettingsOrNone() throws IOException {
        for (TestModel other : List.of(
                new TestModel(Family.MIXTRAL, DataType.BF16, 1), new TestModel(Family.OLMOE, DataType.BF16, 3))) {
            Path taken = TestCheckpoint.write(other, Form.WHOLE, folder.resolve(other.family.name()));
            assertThatThrownBy(() -> saveTrained(source, taken)).hasMessageContaining("holds another model");
            assertHolds(taken, other);
            Files.delete(taken.resolve("config.json"));
            assertThatThrownBy(() -> saveTrained(source, taken)).hasMessageContaining("holds another model");
            assertThat(filesIn(taken)).containsExactly(taken.resolve("model.safetensors"));
        }
    }

    @Test
    void aCopyUndoesNoLayerOfAnEarlierOne() {
        saveTrained(source, target);
        assertThatThrownBy(() -> MoeCheckpoint.open(source).startCopy(target, List.of(0)))
                .hasMessageContaining("would undo the earlier save of the layers [1]");
        try (CheckpointWriter writer = MoeCheckpoint.open(target).startCopy(target, List.of(0))) {
            writer.commit();
        }
        assertHolds(target, trained);
    }

    @Test
    void aLayerThatIsOnlyCopiedFromAnOlderSaveUndoesNoNewerOne() {
        Path newer = folder.resolve("newer");
        saveTrained(source, target);
        saveTrained(target, newer);
        assertThatThrownBy(() -> MoeCheckpoint.open(target).startCopy(newer, List.of(0)))
                .hasMessageContaining("would undo the earlier save of the layers [1]");
    }

    @Test
    void twoFoldersCanTakeTurns() {
        Path second = folder.resolve("second");
        saveTrained(source, target);
        saveTrained(target, second);
        saveTrained(second, target);
        assertHolds(target, trained);
    }

    @Test
    void neitherAFolderOfLinksNorTheFilesThatItNeedsAreReplaced() throws IOException {
        Path links = Files.createDirectory(folder.resolve("links"));
        for (Path file : filesIn(source)) {
            Files.createSymbolicLink(links.resolve(file.getFileName()), file);
        }
        assertThatThrownBy(() -> saveTrained(links, links)).hasMessageContaining("Hugging Face cache");
        assertThatThrownBy(() -> saveTrained(links, source)).hasMessageContaining("which a save there would delete");
        saveTrained(links, target);
        assertHolds(links, original);
        assertHolds(target, trained);
    }

    @Test
    void privateFilesStayPrivate() throws IOException {
        for (Path file : filesIn(source)) {
            Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rw-------"));
        }
        for (Path saved : List.of(target, source)) {
            saveTrained(source, saved);
            for (Path file : filesIn(saved)) {
                assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(file)))
                        .isEqualTo("rw-------");
            }
        }
    }

    @Test
    void theLicenceAndTheChatTemplatesAreCopied() throws IOException {
        Files.createDirectory(source.resolve("additional_chat_templates"));
        List<String> names = List.of("LICENSE", "additional_chat_templates/tools.jinja");
        for (String name : names) {
            Files.writeString(source.resolve(name), name);
        }
        saveTrained(source, target);
        assertThat(names).allSatisfy(name -> assertThat(target.resolve(name)).hasContent(name));
    }
}
