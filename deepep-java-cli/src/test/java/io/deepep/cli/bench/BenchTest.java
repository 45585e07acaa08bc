package io.deepep.cli.bench;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.deepep.LaneConfig;
import io.deepep.Layout;
import io.deepep.MoeConfig;
import io.deepep.Quantization;
import io.deepep.cli.testing.Gpu;
import io.deepep.cli.testing.Run;
import io.deepep.testing.FullProfile;
import io.deepep.testing.Slow;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests what {@code deepep bench} measures and reports, but not the speed. A run that succeeds has verified its own
 * results.
 */
@Slow
final class BenchTest {
    private static final String SMALL = "bench --hidden 136 --iterations 3 --warmup 1 --warmup-ms 0 --timeout 20 ";

    @TempDir
    Path folder;

    @Test
    void measuresEachTokenCountAtEachBudget() throws IOException {
        Run run = bench("--device cpu --mode normal --ranks 2 --experts 4 --top-k 4 --tokens 1,10 --threads 1,2");
        assertThat(results())
                .extracting(result -> result.get("tokens") + "/" + result.get("sms"))
                .containsExactly("1/1", "1/2", "10/1", "10/2");
        assertThat(run.err()).contains("[1/4] measuring", "[4/4] verified");
        assertThat(run.out()).contains("round trip", "GB/s", "of copy");

        JsonNode last = results().getLast();
        assertThat(last.get("mode").asText()).isEqualTo("normal");
        assertThat(last.get("rows_moved").asInt()).isEqualTo(40);
        assertThat(last.get("combine_bytes").asInt()).isEqualTo((40 + 20) * 136 * 2);
        assertThat(last.get("dispatch_bytes").asInt()).isEqualTo((40 + 20) * (136 * 2 + 4 * 8 + 4 * 4));
        for (String phase : List.of("dispatch", "combine", "round_trip")) {
            assertThat(last.get(phase + "_us").asDouble())
                    .isPositive()
                    .isLessThanOrEqualTo(last.get(phase + "_p99_us").asDouble());
        }
    }

    @Test
    @FullProfile
    void ranksThatAreProcessesMeasureOneScenarioAfterAnother() throws IOException {
        bench("--device cpu --ranks 2 --tokens 20 --ranks-as processes");

        assertThat(column("mode")).containsExactly("normal", "low-latency");
    }

    @Test
    void layersRunWithOnePlacementAndThenWithOneEach() throws IOException {
        Run run = bench(
                "--device cpu --mode low-latency --schedule one-graph --ranks 2 --experts 6 --tokens 5 --layers 3");
        assertThat(results())
                .extracting(result -> result.get("layers") + "/" + result.get("placements"))
                .containsExactly("3/1", "3/3");
        assertThat(run.out()).contains("3 layers, 1 placement", "3 layers, 3 placements");
    }

    @Test
    void targetsCoverTheStandardSet() throws IOException {
        bench("--device cpu --ranks 2 --tokens 20 --targets");
        assertThat(results())
                .extracting(BenchTest::configuration)
                .containsExactly(
                        "by-rank prequantized false",
                        "by-rank plain false",
                        "by-rank plain true",
                        "by-expert plain false",
                        "by-expert fp8 false");
    }

    @Test
    @FullProfile
    void laneTargetsShareOneCapacity() throws IOException {
        Run run = bench("--device cpu --ranks 3 --targets --mode low-latency --schedule one-graph");
        assertThat(column("tokens")).containsExactly("1", "16", "128");
        assertThat(column("lane_tokens")).containsOnly("128");
        assertThat(column("schedule")).containsOnly("one-graph");
        assertThat(column("lane_bytes")).containsOnly(laneBytes(128, 3));
        assertThat(run.out()).contains("16 of 128", "lane MB");
    }

    @Test
    void laneTokensSetsTheCapacityAndBoundsTheDefaultSizes() throws IOException {
        bench("--device cpu --ranks 2 --mode low-latency --layout by-expert --fp8 --lane-tokens 40");
        assertThat(column("tokens")).containsExactly("40");
        assertThat(column("lane_bytes")).containsExactly(laneBytes(40, 2));
    }

    @Test
    void comparesTheModesWhenNoneIsNamed() throws IOException {
        Path chart = folder.resolve("modes.svg");
        Run run = bench("--device cpu --ranks 2 --tokens 200,1", "--chart", chart);
        assertThat(column("mode")).containsExactly("normal", "low-latency", "normal", "low-latency");
        assertThat(column("tokens")).containsExactly("200", "200", "1", "1");
        assertThat(column("iterations")).containsOnly("3");
        JsonNode comparison = json().get("comparisons").get(0);
        assertThat(comparison.get("verdict").asText()).startsWith("The modes ");
        assertThat(run.out()).contains(comparison.get("verdict").asText(), "normal / low-latency");
        assertThat(chart).content().contains(comparison.get("verdict").asText(), ">normal: ", ">low-latency: ");
    }

    @ParameterizedTest
    @CsvSource({
        "--fp8, by-rank fp8 false",
        "--fp8-pow2 --layout by-expert --outside-window --schedule graphs, by-expert fp8-pow2 true",
        "--prequantized --experts 2, by-rank prequantized false"
    })
    void verifiesEachPayloadInBothModes(String options, String configuration) throws IOException {
        bench("--device cpu --ranks 3 --tokens 20 " + options);
        assertThat(results()).extracting(BenchTest::configuration).containsExactly(configuration, configuration);
    }

    /** Each of 10 tokens on each of 4 ranks has two slots on every rank. A row has 272 bytes in BF16, and 144 in FP8. */
    @ParameterizedTest
    @CsvSource(textBlock = """
            # options, and the bytes that a token moves to one rank and back from it
            --layout by-rank,                      272, 272
            --layout by-expert --fp8,              144, 544
            --prequantized --fp8-combine,          144, 144
            --layout by-expert --fp8-combine,      272, 288
            """)
    void countsWhatCrossesBetweenRanksInBothModes(String options, int there, int back) throws IOException {
        Run run = bench("--device cpu --ranks 4 --experts 8 --top-k 8 --tokens 10 " + options);

        assertThat(run.out()).contains("intranode MB", "busiest MB");
        assertThat(column("dispatch_intranode_bytes")).hasSize(2).containsOnly("" + 4 * 3 * 10 * there);
        assertThat(column("combine_intranode_bytes")).containsOnly("" + 4 * 3 * 10 * back);
        assertThat(column("round_trip_intranode_bytes")).containsOnly("" + 4 * 3 * 10 * (there + back));
        assertThat(column("round_trip_busiest_intranode_bytes")).containsOnly("" + 3 * 10 * (there + back));
    }

    @Test
    void theBusiestRankIsTheOneWithTheOnlyExpert() throws IOException {
        bench("--device cpu --mode normal --ranks 4 --experts 1 --tokens 10");

        for (String field : List.of("dispatch", "combine", "dispatch_busiest", "combine_busiest")) {
            assertThat(column(field + "_intranode_bytes")).containsExactly("" + 3 * 10 * 272);
        }
    }

    @Test
    void forwardersAddToWhatCrossesInsideNodes() throws IOException {
        bench("--device cpu --ranks 5 --nodes 2 --transport shm --experts 5 --top-k 5 --tokens 10");

        // In nodes of 3 and 2 ranks, a lane's tokens stay with 2 or 1 peers. A forwarder passes a token on to 1 or 2.
        assertThat(column("dispatch_intranode_bytes"))
                .containsExactly("" + 5 * (2 + 1) * 10 * 272, "" + (3 * 2 + 2) * 10 * 272);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "--layout by-expert --fp8 --schedule graphs",
                "--outside-window",
                "--layout by-expert --nodes 2 --transport shm"
            })
    void verifiesOutputsThatTravelAsFp8InBothModes(String options) throws IOException {
        Run run = bench("--device cpu --ranks 3 --tokens 20 --fp8-combine " + options);

        assertThat(column("fp8_combine")).containsExactly("true", "true");
        assertThat(run.out()).contains(", fp8 combine");
    }

    @Tag("cuda")
    @Test
    void verifiesOutputsThatTravelAsFp8OnCuda() throws IOException {
        Gpu.assumePresent();
        bench("--device cuda --ranks 2 --tokens 20 --layout by-expert --fp8 --fp8-combine");
        assertThat(column("fp8_combine")).containsExactly("true", "true");
    }

    @ParameterizedTest
    @CsvSource({
        "--model Qwen3-30B-A3B, 2048, 128, 8",
        "--model gpt-oss-20b --experts 6, 2880, 6, 4",
        "--model mixtral-8x7b --hidden 64 --top-k 3, 64, 8, 3"
    })
    void takesAModelsShapeUnlessAnOptionOverridesIt(String options, int hidden, int experts, int topK) {
        Run run = Run.deepep(
                "bench --device cpu --mode normal --ranks 2 --tokens 2 --iterations 1 --warmup-ms 0 " + options);

        assertThat(run.assertSucceeded().out())
                .contains("hidden %d, %d experts, top-%d".formatted(hidden, experts, topK));
    }

    @Test
    @FullProfile
    void reportsWhatCrossesBetweenNodesBesidePlainSockets() throws IOException {
        Run run = bench("--device cpu --ranks 4 --nodes 2 --experts 4 --top-k 4 --tokens 100 --chunk-bytes 9000");
        assertThat(run.out()).contains("in 2 nodes over tcp", "MB crossed", "of sockets");
        assertThat(json().get("nodes").asInt()).isEqualTo(2);

        // Every token goes to every rank: once to the other node in normal mode, and to both of its ranks in a lane.
        long once = 4 * 100 * 136 * 2;
        for (JsonNode result : results()) {
            long rows = result.get("mode").asText().equals("normal") ? once : 2 * once;
            assertThat(result.get("dispatch_crossed_bytes").asLong()).isBetween(rows, rows * 3 / 2);
            assertThat(result.get("combine_crossed_bytes").asLong()).isBetween(rows, rows * 3 / 2);
            double rate = result.get("dispatch_crossed_bytes").asLong()
                    / result.get("dispatch_us").asDouble()
                    / 1e3;
            assertThat(result.get("dispatch_share_of_sockets").asDouble())
                    .isPositive()
                    .isEqualTo(rate / result.get("sockets_gb_per_s").asDouble());
        }
        assertThat(results().getLast().get("connections").asInt())
                .isEqualTo(2 * results().getFirst().get("connections").asInt());
    }

    @Test
    @FullProfile
    void verifiesEachNodesRoundingAndGivesEachRankAGraph() throws IOException {
        Run run = bench(
                "--device cpu --ranks 5 --nodes 2 --transport shm --tokens 20 --layout by-expert --schedule one-graph");
        assertThat(column("schedule")).containsExactly("graphs", "graphs");
        assertThat(json().get("transport").asText()).isEqualTo("shm");
        assertThat(run.out()).contains("MB crossed").doesNotContain("sockets");
    }

    @Tag("cuda")
    @Test
    void targetsRunOnCuda() throws IOException {
        Gpu.assumePresent();
        bench("--device cuda --ranks 2 --tokens 20 --targets");
        assertThat(column("sms")).hasSize(7).startsWith("16", "16", "4", "4", "16", "16");
        assertThat(column("schedule")).endsWith(json().get("devices").asInt() == 1 ? "one-graph" : "graphs");
    }

    @Tag("cuda")
    @Test
    void comparesGraphsOnCuda() throws IOException {
        Gpu.assumePresent();
        bench("--device cuda --ranks 2 --tokens 200 --layout by-expert --outside-window");
        assertThat(column("schedule")).containsExactly("graphs", "graphs");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            --ranks 1024 --tokens 1048576 --hidden 65536 | GiB of memory, but
            --tokens 16,0                                | --tokens is 0, but must be from 1 to 1048576
            --experts 4 --top-k 5                        | is 5, but must be from 1 to 4
            --sms 0                                      | is 0, but must be from 1 to 1024
            --iterations 0                               | --iterations is 0
            --timeout -1                                 | --timeout is -1.0
            --fp8 --fp8-pow2                             | not both
            --fp8 --prequantized                         | not both
            --targets --outside-window                   | --targets chooses
            --targets --fp8-combine                      | --targets chooses
            --model llama                                | 'llama' is not one of [deepseek-v3, gpt-oss-20b,
            --max-capability 80                          | --max-capability is 80, but must be from 6 to 9
            --max-capability 8 --portable-kernels        | not both
            --json no/such/folder/results.json           | cannot write
            --lane-tokens 0                              | --lane-tokens is 0, but must be from 1 to 1048576
            --lane-tokens 8 --tokens 9                   | with --lane-tokens 8, is 9, but must be from 1 to 8
            --lane-tokens 8 --mode normal                | is for low-latency mode
            --schedule one-graph --mode normal           | needs low-latency mode
            --schedule one-graph --ranks-as processes    | ranks as threads
            --chart modes.png                            | --chart is modes.png, but must end in .svg
            --chart no/such/folder/modes.svg             | cannot write
            --ranks 2 --nodes 3                          | --nodes, with 2 ranks, is 3, but must be from 1 to 2
            --nodes 0                                    | --nodes is 0
            --chunk-bytes 0                              | --chunk-bytes is 0, but must be from 1 to 134217728
            --transport udp                              | is not one of [tcp, ucx, shm]
            --layout sideways                            | is not one of [by-rank, by-expert]
            """)
    void refusesAtOnce(String options, String message) {
        Run.deepep("bench --device cpu " + options).assertFailedWith(message);
    }

    private Run bench(String options, Object... more) {
        Object[] files = Stream.concat(Stream.of("--json", folder.resolve("json")), Stream.of(more))
                .toArray();
        return Run.deepep(SMALL + options, files).assertSucceeded();
    }

    private JsonNode json() throws IOException {
        return new ObjectMapper().readTree(folder.resolve("json").toFile());
    }

    private List<JsonNode> results() throws IOException {
        return json().get("results").valueStream().toList();
    }

    private List<String> column(String field) throws IOException {
        return results().stream().map(result -> result.get(field).asText()).toList();
    }

    /** Returns the size of a lane by expert with FP8 rows and room for any routing. */
    private static String laneBytes(int tokens, int ranks) {
        MoeConfig shape = MoeConfig.builder()
                .experts(256)
                .topK(8)
                .hidden(136)
                .maxTokensPerRank(tokens)
                .build();
        LaneConfig lane = LaneConfig.of(tokens, Layout.byExpert()).quantized(Quantization.FP8);
        return String.valueOf(lane.windowBytes(shape, ranks));
    }

    private static String configuration(JsonNode result) {
        return result.get("layout").asText() + " " + result.get("payload").asText() + " "
                + result.get("outside_window");
    }
}
