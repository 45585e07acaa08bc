package io.deepep.cli.block;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.json.JsonMapper;
import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.MoeConfig;
import io.deepep.cli.ranks.Rank;
import io.deepep.cli.ranks.RankJob;
import io.deepep.cli.ranks.Ranks;
import io.deepep.cli.ranks.RanksAs;
import io.deepep.cli.testing.Run;
import io.deepep.layer.LoadOptions;
import io.deepep.layer.MoeLayer;
import io.deepep.layer.StepConfig;
import io.deepep.layer.model.MoeCheckpoint;
import io.deepep.safetensors.SafetensorsWriter;
import io.deepep.safetensors.TensorInfo;
import io.deepep.testing.FullProfile;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Loads one FP8 layer with DeepSeek-V3's widths on 8 processes with small heaps. Each expert takes 44 MB of the temporary folder and
 * of memory. There are 16 unless {@code -Ddeepep.test.experts} says otherwise, and 256 make the real layer.
 */
@FullProfile
final class LargeCheckpointTest {
    private static final int EXPERTS = Integer.getInteger("deepep.test.experts", 16);
    private static final int RANKS = 8;
    private static final int HIDDEN = 7168;
    private static final int WIDTH = 2048;
    private static final long EXPERT_BYTES = 3L * HIDDEN * WIDTH;
    private static final String PREFIX = "model.layers.3.mlp.";

    @TempDir
    Path folder;

    @Test
    void eachRankReadsOnlyItsShareWithASmallHeap() throws IOException, InterruptedException {
        writeCheckpoint();
        List<String> command = new ArrayList<>(Run.inOwnJvm("").command());
        command.removeLast();
        command.addAll(List.of("-Xmx256m", Load.class.getName(), folder.toString()));
        Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
        String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
        System.out.print(output);
        assertThat(process.waitFor()).as(output).isZero();
        long ownAndShared = (EXPERTS / RANKS + 1) * EXPERT_BYTES;
        // Linux may clear a page's mark before it is counted, so the count can fall a little short.
        assertThat(output.lines()
                        .filter(line -> line.startsWith("read "))
                        .map(line -> Long.parseLong(line.split(" ", -1)[1])))
                .hasSize(RANKS)
                .allSatisfy(bytes -> assertThat(bytes).isBetween(ownAndShared * 9 / 10, ownAndShared * 5 / 4));
    }

    /** The shards do not end where the ranks' experts do. */
    private void writeCheckpoint() throws IOException {
        Files.writeString(folder.resolve("config.json"), """
                {"model_type": "deepseek_v3", "num_hidden_layers": 4, "hidden_size": %d, "moe_intermediate_size": %d,
                 "n_routed_experts": %d, "num_experts_per_tok": 8,
                 "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
                """.formatted(HIDDEN, WIDTH, EXPERTS));
        byte[] values = new byte[HIDDEN * WIDTH];
        Arrays.fill(values, (byte) 0x20);
        Map<String, String> weightMap = new TreeMap<>();
        int shards = 5;
        for (int shard = 0; shard < shards; shard++) {
            String file = "model-%05d-of-%05d.safetensors".formatted(shard + 1, shards);
            try (var writer = new SafetensorsWriter(folder.resolve(file))) {
                for (TensorInfo tensor : tensorsOf(shard * EXPERTS / shards, (shard + 1) * EXPERTS / shards)) {
                    long bytes = tensor.shape().stream()
                            .reduce((long) tensor.type().orElseThrow().bytes(), Math::multiplyExact);
                    writer.write(tensor, 0, ByteBuffer.wrap(values, 0, (int) bytes));
                    weightMap.put(tensor.name(), file);
                }
                writer.commit();
            }
        }
        new JsonMapper()
                .writeValue(folder.resolve("model.safetensors.index.json").toFile(), Map.of("weight_map", weightMap));
    }

    private static List<TensorInfo> tensorsOf(int firstExpert, int endExpert) {
        List<TensorInfo> tensors = new ArrayList<>();
        List<String> experts = new ArrayList<>();
        IntStream.range(firstExpert, endExpert).forEach(expert -> experts.add("experts." + expert));
        if (firstExpert == 0) {
            experts.add("shared_experts");
            tensors.add(TensorInfo.of(PREFIX + "gate.weight", DataType.BF16, EXPERTS, HIDDEN));
            tensors.add(TensorInfo.of(PREFIX + "gate.e_score_correction_bias", DataType.F32, EXPERTS));
        }
        for (String expert : experts) {
            for (String map : List.of("gate", "up", "down")) {
                String name = "%s%s.%s_proj.weight".formatted(PREFIX, expert, map);
                int rows = map.equals("down") ? HIDDEN : WIDTH;
                int columns = HIDDEN + WIDTH - rows;
                tensors.add(TensorInfo.of(name, DataType.F8_E4M3, rows, columns));
                tensors.add(TensorInfo.of(name + "_scale_inv", DataType.F32, rows / 128, columns / 128));
            }
        }
        return tensors;
    }

    /**
     * Each rank reports how much of the mapped files it has touched, which Linux counts. It adds that up expert by expert, because a
     * host that is short of memory drops the earlier pages.
     */
    record Load(String folder) implements RankJob<String> {
        public static void main(String[] args) throws InterruptedException {
            new Ranks(RANKS, RanksAs.PROCESSES, Duration.ofMinutes(10)).run(new Load(args[0]), System.out::println);
        }

        @Override
        public void run(Rank<String> rank) {
            MoeCheckpoint model = MoeCheckpoint.open(Path.of(folder));
            long[] read = {0};
            LoadOptions options = LoadOptions.DEFAULT.withProgress((_, _) -> read[0] += takeReferencedBytes());
            MoeConfig config =
                    StepConfig.of(model.block(), 1).groupConfig(RANKS).build();
            rank.inGroup(
                    Device.cpu().withBudget(1),
                    config,
                    group -> MoeLayer.load(group, model, 3, options).close());
            rank.report("read %d bytes on rank %d, with a heap of %d"
                    .formatted(read[0], rank.index(), Runtime.getRuntime().maxMemory()));
        }

        private static long takeReferencedBytes() {
            try {
                long bytes = Pattern.compile("\\.safetensors\\n(?:.*\\n)*?Referenced: +(\\d+) kB")
                        .matcher(Files.readString(Path.of("/proc/self/smaps")))
                        .results()
                        .mapToLong(match -> 1024 * Long.parseLong(match.group(1)))
                        .sum();
                Files.writeString(Path.of("/proc/self/clear_refs"), "3"); // 3 stands for mapped files.
                return bytes;
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    }
}
