package io.deepep.layer;

import static io.deepep.layer.TestCheckpoint.INDEX;
import static io.deepep.layer.TestCheckpoint.LAST_SHARD;
import static io.deepep.layer.TestCheckpoint.LAYER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.deepep.DataType;
import io.deepep.layer.TestCheckpoint.Form;
import io.deepep.layer.TestModel.Family;
import io.deepep.layer.model.CheckpointException;
import io.deepep.layer.model.MoeBlock;
import io.deepep.layer.model.MoeCheckpoint;
import io.deepep.layer.model.StoredLayer;
import io.deepep.layer.model.Weight;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Reads checkpoints without a group. */
final class CheckpointTest {
    @TempDir
    Path folder;

    private Path write(Family family, Form form) throws IOException {
        return TestCheckpoint.write(new TestModel(family, DataType.BF16, 1), form, folder);
    }

    static void assertHolds(Path folder, TestModel model) {
        MoeCheckpoint checkpoint = MoeCheckpoint.open(folder);
        assertThat(checkpoint.block()).isEqualTo(model.block);
        try (StoredLayer stored = checkpoint.read(LAYER)) {
            assertThat(stored.block()).isEqualTo(model.block);
            for (Weight weight : model.block.weights()) {
                for (int expert = 0; expert < (weight.isRouted() ? TestModel.EXPERTS : 1); expert++) {
                    assertThat(Numbers.rows(stored.get(weight, expert)))
                            .as("%s %d", weight, expert)
                            .isDeepEqualTo(model.values(weight, expert));
                }
            }
        }
    }

    private void assertRefused(String... fragments) {
        assertThatThrownBy(() -> assertHolds(folder, new TestModel(Family.QWEN3_MOE, DataType.BF16, 1)))
                .isInstanceOf(CheckpointException.class)
                .hasMessageContainingAll(fragments);
    }

    @ParameterizedTest
    @EnumSource
    void everyArchitectureIsReadInEveryFormAndType(Family family) throws IOException {
        List<DataType> types = List.of(DataType.BF16, DataType.F16, DataType.F32);
        for (Form form : Form.values()) {
            var model = new TestModel(family, types.get((family.ordinal() + form.ordinal()) % types.size()), 1);
            assertHolds(TestCheckpoint.write(model, form, folder.resolve(form.name())), model);
        }
    }

    @ParameterizedTest
    @CsvSource({
        "QWEN3_MOE, num_experts, num_local_experts",
        "OLMOE, num_experts, num_local_experts",
        "DEEPSEEK_V3, n_routed_experts, num_local_experts",
        "GPT_OSS, num_experts_per_tok, experts_per_token",
        "MIXTRAL, torch_dtype, dtype"
    })
    void otherSpellingsMeanTheSame(Family family, String published, String other) throws IOException {
        var model = new TestModel(family, DataType.F16, 1);
        TestCheckpoint.write(model, Form.WHOLE, folder);
        TestCheckpoint.edit(folder.resolve("config.json"), config -> config.set(other, config.remove(published)));
        assertHolds(folder, model);
    }

    @Test
    void denseLayersAreNotListedAndAreRefused() throws IOException {
        write(Family.QWEN3_MOE, Form.WHOLE);
        TestCheckpoint.edit(
                folder.resolve("config.json"),
                config -> config.put("num_hidden_layers", 8)
                        .put("decoder_sparse_step", 2)
                        .putArray("mlp_only_layers")
                        .add(5));
        MoeCheckpoint checkpoint = MoeCheckpoint.open(folder);
        assertThat(checkpoint.moeLayers()).containsExactly(1, 3, 7);
        assertThatThrownBy(() -> checkpoint.read(5))
                .hasMessageContainingAll("config.json", "layer 5 is dense", "first MoE layer is 1");
        assertThatThrownBy(() -> checkpoint.read(8)).hasMessageContaining("the layer is 8, but must be from 0 to 7");
        assertThatThrownBy(() -> checkpoint.read(3))
                .hasMessageContainingAll(
                        "model.safetensors", "model.layers.3.mlp.experts.0.gate_proj.weight is missing");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
                    {"model_type": "llama"}            | model_type is "llama", but must be one of [deepseek_v3, gpt_oss
                    {"hidden_act": "gelu"}             | hidden_act is "gelu"
                    {"num_experts": null}              | num_experts or num_local_experts is missing
                    {"hidden_size": "13"}              | hidden_size is "13", but must be a whole number
                    {"num_experts_per_tok": 7}         | is 7, but must be from 1 to 6
                    {"norm_topk_prob": 1}              | must be true or false
                    {"quantization_config": {"quant_method": "awq"}}   | quant_method is "awq", but must be one of [fp8, mxfp4]
                    {"quantization_config": {"quant_method": "fp8"}}   | FP8 weights need [128, 128]
                    {"quantization_config": {"quant_method": "mxfp4"}} | MXFP4 needs multiples of 32
                    """)
    void aBadSettingIsNamed(String settings, String cause) throws IOException {
        write(Family.QWEN3_MOE, Form.WHOLE);
        var changes = (ObjectNode) new JsonMapper().readTree(settings);
        TestCheckpoint.edit(folder.resolve("config.json"), config -> config.setAll(changes));
        assertRefused(folder.resolve("config.json").toString(), cause);
    }

    @Test
    void aWrongShapeNamesTheTensorAndItsFile() throws IOException {
        write(Family.QWEN3_MOE, Form.SHARDS);
        TestCheckpoint.edit(folder.resolve("config.json"), config -> config.put("moe_intermediate_size", 4));
        try (StoredLayer stored = MoeCheckpoint.open(folder).read(LAYER)) {
            assertThatThrownBy(() -> stored.get(Weight.DOWN, 5))
                    .hasMessageContainingAll(
                            LAST_SHARD,
                            "experts.5.down_proj.weight has shape [13, 5], but config.json implies [13, 4]");
        }
    }

    @Test
    void aDamagedShardIsNamedWithTheCause() throws IOException {
        Path shard = write(Family.QWEN3_MOE, Form.SHARDS).resolve(LAST_SHARD);
        byte[] whole = Files.readAllBytes(shard);
        Files.write(shard, Arrays.copyOf(whole, whole.length - 1));
        assertRefused(LAST_SHARD, "cut short");
        Files.writeString(shard, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
        assertRefused(LAST_SHARD, "Git LFS pointer");
        Files.delete(shard);
        assertRefused(LAST_SHARD, "no such file");
        Files.copy(folder.resolve("model-00001-of-00003.safetensors"), shard);
        assertRefused(LAST_SHARD, "experts.4.gate_proj.weight is missing, though the index names it");
        Files.writeString(folder.resolve(INDEX), "{\"weight_map\": ");
        assertRefused(INDEX, "not valid JSON");
        Files.delete(folder.resolve(INDEX));
        assertRefused("neither model.safetensors nor");
        Files.delete(folder.resolve("config.json"));
        assertRefused("config.json", "no such file");
    }

    @ParameterizedTest
    @ValueSource(strings = {"../outside.safetensors", "inner/../../outside.safetensors", "ABSOLUTE", ""})
    void anIndexCannotNameAFileOutsideTheFolder(String name) throws IOException {
        String file = name.replace(
                "ABSOLUTE", folder.resolveSibling("outside.safetensors").toString());
        TestCheckpoint.edit(
                write(Family.QWEN3_MOE, Form.SHARDS).resolve(INDEX),
                index -> index.withObjectProperty("weight_map").put("unused", file));
        assertRefused(INDEX, "is not a file in the model's folder");
    }

    @Test
    void symbolicLinksAreFollowedAsInTheHuggingFaceCache() throws IOException {
        var model = new TestModel(Family.MIXTRAL, DataType.BF16, 1);
        Path snapshot = Files.createDirectories(folder.resolve("snapshots/main"));
        try (var blobs = Files.newDirectoryStream(TestCheckpoint.write(model, Form.SHARDS, folder.resolve("blobs")))) {
            for (Path blob : blobs) {
                Files.createSymbolicLink(snapshot.resolve(blob.getFileName()), snapshot.relativize(blob));
            }
        }
        assertHolds(snapshot, model);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
                    {"topk_group": 3}                              | topk_group is 3, but must be from 1 to 2
                    {"num_experts_per_tok": 4}                     | topk_group is 1, but must be from 2 to 2
                    {"swiglu_limit": 7}                            | swiglu_limit is 7, but must be left out
                    {"transformers_weights": "other.safetensors"}  | transformers_weights is "other.safetensors"
                    {"n_shared_experts": 0}                        | shared_experts.down_proj.weight has no place in the block
                    """)
    void whatTheLayerWouldNotFollowIsRefused(String settings, String cause) throws IOException {
        write(Family.DEEPSEEK_V3, Form.WHOLE);
        var changes = (ObjectNode) new JsonMapper().readTree(settings);
        TestCheckpoint.edit(folder.resolve("config.json"), config -> config.setAll(changes));
        assertThatThrownBy(() -> MoeCheckpoint.open(folder).read(LAYER)).hasMessageContaining(cause);
    }

    @Test
    void aNullFlagIsFalseAsInPython() throws IOException {
        Path config = write(Family.DEEPSEEK_V3, Form.WHOLE).resolve("config.json");
        TestCheckpoint.edit(config, json -> json.put("norm_topk_prob", false));
        MoeBlock plain = MoeCheckpoint.open(folder).block();
        TestCheckpoint.edit(config, json -> json.putNull("norm_topk_prob"));
        assertThat(MoeCheckpoint.open(folder).block()).isEqualTo(plain);
    }

    @Test
    void scalesBesideWeightsThatNeedNoneAreRefused() throws IOException {
        String scales = "model.layers.1.mlp.experts.5.up_proj.weight_scale_inv";
        TestCheckpoint.edit(
                write(Family.QWEN3_MOE, Form.SHARDS).resolve(INDEX),
                index -> index.withObjectProperty("weight_map").put(scales, LAST_SHARD));
        assertRefused(LAST_SHARD, scales + " has no place");
    }

    @ParameterizedTest
    @EnumSource
    void aModelThatWasDequantisedMayKeepItsOldConfiguration(Form form) throws IOException {
        TestCheckpoint.edit(write(Family.DEEPSEEK_V3, form).resolve("config.json"), CheckpointTest::quantize);
        assertHolds(folder, new TestModel(Family.DEEPSEEK_V3, DataType.BF16, 1));
    }

    @Test
    void aModelStaysQuantisedIfAnyLayerHasScales() throws IOException {
        TestCheckpoint.edit(write(Family.QWEN3_MOE, Form.SHARDS).resolve("config.json"), config -> {
            config.put("num_hidden_layers", 3);
            quantize(config);
        });
        String down = "model.layers.2.mlp.experts.0.down_proj.weight";
        TestCheckpoint.edit(
                folder.resolve(INDEX),
                index -> index.withObjectProperty("weight_map")
                        .put(down, LAST_SHARD)
                        .put(down + "_scale_inv", LAST_SHARD));
        assertThat(MoeCheckpoint.open(folder).block().weightType()).isEqualTo(DataType.F8_E4M3);
    }

    private static void quantize(ObjectNode config) {
        config.putObject("quantization_config")
                .put("quant_method", "fp8")
                .putArray("weight_block_size")
                .add(128)
                .add(128);
    }

    @Test
    void misalignedWeightsPassThroughOneBuffer() throws IOException {
        Path file = write(Family.MIXTRAL, Form.STACKED).resolve("model.safetensors");
        ByteBuffer aligned = ByteBuffer.wrap(Files.readAllBytes(file)).order(ByteOrder.LITTLE_ENDIAN);
        int header = (int) aligned.getLong();
        ByteBuffer shifted = ByteBuffer.allocate(aligned.capacity() + 1).order(ByteOrder.LITTLE_ENDIAN);
        shifted.putLong(header + 1L).put(aligned.slice(Long.BYTES, header)).put((byte) ' ');
        Files.write(file, shifted.put(aligned.position(Long.BYTES + header)).array());

        assertHolds(folder, new TestModel(Family.MIXTRAL, DataType.BF16, 1));
        try (StoredLayer stored = MoeCheckpoint.open(folder).read(LAYER)) {
            assertThat(stored.get(Weight.UP, 0).address())
                    .isEqualTo(stored.get(Weight.UP, 5).address());
        }
    }

    @Test
    void aLinkThatLeadsNowhereNamesItsTarget() throws IOException {
        Path shard = write(Family.QWEN3_MOE, Form.SHARDS).resolve(LAST_SHARD);
        Files.delete(shard);
        Files.createSymbolicLink(shard, Path.of("../blobs/gone"));
        assertRefused(LAST_SHARD, "a link to ../blobs/gone");
    }
}
