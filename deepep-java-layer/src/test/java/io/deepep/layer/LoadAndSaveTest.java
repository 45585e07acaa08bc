package io.deepep.layer;

import static io.deepep.layer.TestCheckpoint.INDEX;
import static io.deepep.layer.TestCheckpoint.LAST_SHARD;
import static io.deepep.layer.TestCheckpoint.LAYER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.json.JsonMapper;
import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.layer.TestCheckpoint.Form;
import io.deepep.layer.TestModel.Family;
import io.deepep.layer.model.CheckpointException;
import io.deepep.layer.model.MoeCheckpoint;
import io.deepep.layer.model.Weight;
import io.deepep.safetensors.SafetensorsFile;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

final class LoadAndSaveTest {
    @TempDir
    Path folder;

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aRankReadsOnlyItsOwnExpertsAndConvertsThem(Device device) throws IOException {
        var model = new TestModel(Family.MIXTRAL, DataType.F32, 1);
        Path whole = TestCheckpoint.write(model, Form.SHARDS, folder.resolve("whole"));
        Path part = TestCheckpoint.write(model, Form.SHARDS, folder.resolve("part"));
        Files.delete(part.resolve(LAST_SHARD));
        ThreadRanks.check(
                device, 3, StepConfig.of(model.block, TestModel.TOKENS).groupConfig(3), rank -> {
                    List<List<Long>> progress = new ArrayList<>();
                    LoadOptions options = LoadOptions.DEFAULT
                            .withWeightType(DataType.BF16)
                            .withProgress((loaded, total) -> progress.add(List.of(loaded, total)));
                    MoeLayer layer = rank.keep(MoeLayer.load(
                            rank.group, MoeCheckpoint.open(rank.index == 2 ? whole : part), LAYER, options));
                    long router = 2 * 6 * 13;
                    long expert = 2 * 3 * 5 * 13;
                    long total = router + 2 * expert;
                    assertThat(progress)
                            .containsExactly(
                                    List.of(router, total), List.of(router + expert, total), List.of(total, total));
                    Numbers.assertClose(
                            "y", rank.forward(layer, DataType.BF16, model.x), model.forward(model.x), DataType.BF16);
                });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void whatIsWrongOnOneRankGivesAllTheSameError(Device device) throws IOException {
        var model = new TestModel(Family.QWEN3_MOE, DataType.BF16, 1);
        Path good = TestCheckpoint.write(model, Form.SHARDS, folder.resolve("good"));
        Path cut = TestCheckpoint.write(model, Form.SHARDS, folder.resolve("cut"));
        Files.write(cut.resolve(LAST_SHARD), new byte[4]);
        Path other = TestCheckpoint.write(
                new TestModel(Family.OLMOE, DataType.BF16, 1), Form.WHOLE, folder.resolve("other"));
        List<List<String>> messages = ThreadRanks.run(device, 3, model.steps().groupConfig(3), rank -> {
            boolean isLast = rank.index == 2;
            List<String> found = Stream.<Runnable>of(
                            () -> MoeLayer.load(rank.group, MoeCheckpoint.open(isLast ? cut : good), LAYER),
                            () -> MoeLayer.load(rank.group, MoeCheckpoint.open(isLast ? other : good), LAYER),
                            () -> MoeLayer.load(rank.group, MoeCheckpoint.open(good), 2),
                            () -> MoeLayer.of(
                                    rank.group,
                                    model.block,
                                    (weight, expert) -> model.get(expert == 3 ? Weight.DOWN : weight, expert),
                                    LoadOptions.DEFAULT),
                            () -> MoeLayer.of(
                                    rank.group,
                                    model.block.withWeightType(DataType.F8_E4M3),
                                    model,
                                    LoadOptions.DEFAULT.withGradients(DataType.F32)))
                    .map(load -> catchThrowableOfType(CheckpointException.class, load::run)
                            .getMessage())
                    .toList();
            assertThat(rank.group.expertSets()).hasSize(1);
            MoeLayer layer = rank.keep(MoeLayer.load(rank.group, MoeCheckpoint.open(good), LAYER));
            Numbers.assertClose("y", rank.forward(layer, model.type, model.x), model.forward(model.x), model.type);
            return found;
        });
        assertThat(messages).containsOnly(messages.getFirst());
        assertThat(messages.getFirst())
                .satisfiesExactly(
                        message ->
                                assertThat(message).startsWith("on rank 2: " + cut.resolve(LAST_SHARD) + ": cut short"),
                        message -> assertThat(message).contains("the ranks differ in the layer", "but rank 2 has"),
                        message -> assertThat(message).contains("the layer is 2, but must be from 0 to 1"),
                        message ->
                                assertThat(message).contains("on rank 1: GATE of expert 3 is", "must be BF16 [5, 13]"),
                        message -> assertThat(message).contains("weights are FP8, but the backward pass needs"));
    }

    private static MoeLayer loadAndTrain(TestRank rank, Path from, TestModel trained) {
        MoeLayer layer = rank.keep(MoeLayer.load(rank.group, MoeCheckpoint.open(from), LAYER));
        rank.train(layer, trained);
        return layer;
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void trainedWeightsSaveToANewFolderAndInPlace(Device device) throws IOException {
        for (var entry : Map.of(
                        Family.DEEPSEEK_V3, Form.SHARDS, Family.GPT_OSS, Form.WHOLE, Family.MIXTRAL, Form.STACKED)
                .entrySet()) {
            var original = new TestModel(entry.getKey(), DataType.BF16, 1);
            var trained = new TestModel(entry.getKey(), DataType.BF16, 2);
            Path source = TestCheckpoint.write(
                    original, entry.getValue(), folder.resolve(entry.getKey().name()));
            Files.writeString(source.resolve("tokenizer.json"), "{}");
            Path target = folder.resolve("saved").resolve(source.getFileName());
            ThreadRanks.check(device, 3, original.steps().groupConfig(3), rank -> {
                List<MoeLayer> layers = List.of(loadAndTrain(rank, source, trained));
                MoeLayer.save(layers, target);
                CheckpointTest.assertHolds(source, original);
                for (Path again : List.of(target, source, source)) {
                    MoeLayer.save(layers, again);
                }
            });
            for (Path saved : List.of(source, target)) {
                CheckpointTest.assertHolds(saved, trained);
                assertKeepsTheRest(saved, entry.getValue() == Form.SHARDS ? 3 : 1);
            }
        }
    }

    private static void assertKeepsTheRest(Path saved, int shards) throws IOException {
        assertThat(saved.toFile().list()).hasSize(3 + shards).contains("config.json", "tokenizer.json", INDEX);
        JsonNode weightMap =
                new JsonMapper().readTree(saved.resolve(INDEX).toFile()).path("weight_map");
        try (Arena arena = Arena.ofConfined()) {
            var file = SafetensorsFile.open(
                    saved.resolve(weightMap.path(TestCheckpoint.OTHER_TENSOR).asText()), arena);
            assertThat(Numbers.flat(Numbers.rows(file.tensor(TestCheckpoint.OTHER_TENSOR))))
                    .containsExactly(1, 2, 3);
        }
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aSaveThatFailsLateLeavesTheEarlierOneWhole(Device device) throws IOException {
        var earlier = new TestModel(Family.OLMOE, DataType.BF16, 1);
        Path source = TestCheckpoint.write(earlier, Form.SHARDS, folder.resolve("source"));
        Path target = TestCheckpoint.write(earlier, Form.SHARDS, folder.resolve("target"));
        String[] files = target.toFile().list();
        for (Path copy : List.of(source, target)) {
            Files.write(copy.resolve("model-00001-of-00003.safetensors"), new byte[4]); // Only a save reads this shard.
        }
        ThreadRanks.check(device, 2, earlier.steps().groupConfig(2), rank -> {
            MoeLayer layer = loadAndTrain(rank, source, new TestModel(Family.OLMOE, DataType.BF16, 2));
            assertThatThrownBy(() -> MoeLayer.save(List.of(layer), target))
                    .isInstanceOf(CheckpointException.class)
                    .hasMessageContainingAll("on rank 0", "model-00001-of-00003.safetensors: cut short");
        });
        CheckpointTest.assertHolds(target, earlier);
        assertThat(target.toFile().list()).containsExactlyInAnyOrder(files);
    }
}
