package io.deepep.cli.block;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.Tensor;
import io.deepep.cli.layer.HostTensors;
import io.deepep.cli.testing.Run;
import io.deepep.safetensors.SafetensorsFile;
import io.deepep.safetensors.SafetensorsWriter;
import io.deepep.safetensors.TensorInfo;
import io.deepep.testing.FullProfile;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.net.URISyntaxException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs {@code deepep layer} on the tiny models, on the CPU and on a GPU if there is one. */
final class LayerTest {
    @TempDir
    Path folder;

    @AutoClose
    private final Arena arena = Arena.ofShared();

    private static List<String> devices() {
        return Device.best().isCuda() ? List.of("cpu", "cuda") : List.of("cpu");
    }

    static Stream<Arguments> devicesAndModels() {
        return devices().stream()
                .flatMap(device -> Stream.of("qwen3", "mixtral", "deepseek-v3-fp8", "gpt-oss-mxfp4")
                        .map(model -> Arguments.of(device, model)));
    }

    private static Path model(String name) {
        try {
            return Path.of(
                    LayerTest.class.getResource("/io/deepep/cli/models/" + name).toURI());
        } catch (URISyntaxException e) {
            throw new AssertionError(e);
        }
    }

    private Run run(String name, Path input, String options) {
        int layer = name.startsWith("deepseek") ? 1 : 0;
        return Run.deepep(
                "layer --layer %d %s".formatted(layer, options), model(name), "--input", input, "--out", out());
    }

    private Path out() {
        return folder.resolve("out.safetensors");
    }

    /** Returns the bytes of y. */
    private byte[] assertReproduces(String device, String name, String options) {
        String budget = device.equals("cpu") ? "--threads 1 " : "";
        run(name, model(name).resolve("input.safetensors"), "--device %s %s%s".formatted(device, budget, options))
                .assertSucceeded();
        var found = SafetensorsFile.open(out(), arena);
        var expected = SafetensorsFile.open(model(name).resolve("expected.safetensors"), arena);
        assertThat(found.names()).containsExactlyInAnyOrderElementsOf(expected.names());
        for (String tensor : expected.names()) {
            assertThat(found.info(tensor).shape())
                    .isEqualTo(expected.info(tensor).shape());
            int rows = tensor.startsWith("grad.") ? expected.tensor(tensor).rows() : 1;
            for (int first = 0; first < expected.tensor(tensor).rows(); first += rows) {
                assertThat(relativeError(
                                found.tensor(tensor).sliceRows(first, rows),
                                expected.tensor(tensor).sliceRows(first, rows)))
                        .as("%s from row %d, with %s", tensor, first, options)
                        .isLessThanOrEqualTo(name.endsWith("fp8") ? 0.08 : 0.025);
            }
        }
        return found.tensor("y").segment().toArray(JAVA_BYTE);
    }

    private static double relativeError(Tensor found, Tensor expected) {
        double error = 0;
        double norm = Double.MIN_NORMAL;
        for (int row = 0; row < expected.rows(); row++) {
            float[] a = HostTensors.floats(found, row);
            float[] b = HostTensors.floats(expected, row);
            for (int i = 0; i < b.length; i++) {
                error += Math.pow(a[i] - b[i], 2);
                norm += Math.pow(b[i], 2);
            }
        }
        return Math.sqrt(error / norm);
    }

    @ParameterizedTest
    @MethodSource("devicesAndModels")
    void reproducesTheModelWithTheSameBitsInOneNode(String device, String name) {
        byte[] alone = assertReproduces(device, name, "");
        assertThat(assertReproduces(device, name, "--ranks 3 --mode low-latency"))
                .isEqualTo(alone);
        assertThat(assertReproduces(device, name, "--ranks 4")).isEqualTo(alone);
    }

    @ParameterizedTest
    @MethodSource("devices")
    void reproducesGradientsAsProcessesInTwoNodes(String device) {
        var _ = assertReproduces(device, "qwen3", "--ranks 2 --ranks-as processes --nodes 2");
    }

    @FullProfile
    @ParameterizedTest
    @MethodSource("devicesAndModels")
    void reproducesTheModelInEveryWay(String device, String name) {
        byte[] alone = assertReproduces(device, name, "");
        for (String mode : List.of("normal", "low-latency")) {
            for (String ranksAs : List.of("threads", "processes")) {
                String options = "--mode %s --ranks-as %s --ranks ".formatted(mode, ranksAs);
                for (int ranks : List.of(1, 3, 4)) {
                    assertThat(assertReproduces(device, name, options + ranks))
                            .as(options + ranks)
                            .isEqualTo(alone);
                }
                var _ = assertReproduces(
                        device, name, options + (ranksAs.equals("threads") ? "4" : "3") + " --nodes 2");
            }
        }
    }

    private Path input(int tokens, int hidden, String... names) {
        Path path = folder.resolve("in.safetensors");
        try (var writer = new SafetensorsWriter(path)) {
            for (String name : names) {
                writer.write(
                        TensorInfo.of(name, DataType.BF16, tokens, hidden),
                        0,
                        ByteBuffer.allocate(2 * tokens * hidden));
            }
            writer.commit();
        }
        return path;
    }

    @Test
    void noTokensGiveEmptyResultsAndGradientsOfZero() {
        run("qwen3", input(0, 64, "x", "dy"), "--ranks 2").assertSucceeded();
        var found = SafetensorsFile.open(out(), arena);
        assertThat(found.info("y").shape()).containsExactly(0L, 64L);
        assertThat(found.tensor("grad.model.layers.0.mlp.gate.weight").segment().toArray(JAVA_BYTE))
                .containsOnly(0);
    }

    @Test
    void badInputGetsOneLineAndLeavesNoOut() throws IOException {
        Files.writeString(out(), "an earlier result");
        run("qwen3", input(2, 63, "x"), "")
                .assertFailedWith("in.safetensors", "x is BF16 [2, 63], but must be BF16, F16 or F32 [T, 64]");
        run("qwen3", input(2, 64, "dy"), "").assertFailedWith("tensor x is missing");
        run("gpt-oss-mxfp4", input(2, 96, "x", "dy"), "").assertFailedWith("quantised", "no backward pass");
        Run.deepep("layer --layer 0", model("deepseek-v3-fp8"), "--input", input(2, 256, "x"), "--out", out())
                .assertFailedWith("config.json", "layer 0 is dense");
        assertThat(out()).doesNotExist();
    }

    @Test
    void aShardThatOneRankNeedsIsNamedAndOutReplacesNoInput() throws IOException {
        Path copy = Files.createDirectory(folder.resolve("model"));
        for (String file :
                List.of("config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")) {
            Files.copy(model("deepseek-v3-fp8").resolve(file), copy.resolve(file));
        }
        String index = Files.readString(model("deepseek-v3-fp8").resolve("model.safetensors.index.json"));
        Files.writeString(
                copy.resolve("model.safetensors.index.json"),
                index.replaceAll("(experts.7.up_proj.weight\": *\")", "$1lost-"));
        Path input = input(2, 256, "x");
        Run.deepep("layer --layer 1 --ranks 4", copy, "--input", input, "--out", out())
                .assertFailedWith("on rank 3", "lost-model", "no such file");
        assertThat(out()).doesNotExist();
        Run.deepep("layer --layer 1", copy, "--input", input, "--out", input).assertFailedWith("the input itself");
        Run.deepep("layer --layer 1", copy, "--input", input, "--out", copy.resolve("config.json"))
                .assertFailedWith("belongs to the model");
        Path shard = Files.writeString(
                copy.resolve("lost-" + index.replaceAll("(?s).*experts.7.up_proj.weight\": *\"([^\"]*).*", "$1")), "");
        Run.deepep("layer --layer 1", copy, "--input", input, "--out", shard).assertFailedWith("belongs to the model");
        assertThat(shard).exists();
    }
}
