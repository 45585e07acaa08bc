package io.deepep.hosts.jlama;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.deepep.Rendezvous;
import io.deepep.cli.Main;
import io.deepep.testing.Slow;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(120)
@Slow
final class GenerateTest {
    private static final String PROMPT = "a lazy dog";

    @Test
    void logitsOfTwoProcessesMatchPlainJlama() throws Exception {
        Process launcher = launch(2);

        assertThat(launcher.inputReader().lines()).anyMatch(line -> line.startsWith("The logits of 24 tokens match"));
        assertThat(launcher.waitFor()).isZero();
    }

    /** Both of a token's gate weights are a half. Jlama omits them, so its copy of the model has them in the experts. */
    @Test
    void twoExpertsForEachTokenMatchPlainJlamaOnceItHasTheGateWeights(@TempDir Path model, @TempDir Path weighted)
            throws Exception {
        TinyMixtral.write(model, 2, 1);
        TinyMixtral.write(weighted, 2, 0.5);

        Generation result = generateOnThreads(3, model, 4);

        assertThat(result.logits()).hasSize(4);
        assertThat(result.largestDifference(Generation.ofPlainJlama(weighted, PROMPT, 4)))
                .isLessThan(Generate.TOLERANCE);
        assertThat(result.largestDifference(Generation.ofPlainJlama(model, PROMPT, 4)))
                .isGreaterThan(0.1);
    }

    @Test
    void refusesMoreTokensThanTheContextHolds(@TempDir Path model) throws IOException {
        TinyMixtral.write(model, 1, 1);

        assertThatThrownBy(() -> generateOnThreads(2, model, 502))
                .hasMessageContaining("--tokens is 502, but must be from 1 to 501");
    }

    private static Generation generateOnThreads(int ranks, Path model, int tokens) throws Exception {
        try (var threads = Executors.newFixedThreadPool(ranks)) {
            var results = Rendezvous.forThreads(ranks).stream()
                    .map(rank -> threads.submit(() -> Generate.generate(rank, model, PROMPT, tokens)))
                    .toList();
            for (var other : results.subList(1, ranks)) {
                assertThat(other.get()).isEmpty();
            }
            return results.getFirst().get().orElseThrow();
        }
    }

    private static Process launch(int ranks) throws IOException {
        List<String> java = new ArrayList<>();
        java.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        java.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        java.addAll(List.of("-cp", System.getProperty("java.class.path")));
        List<String> command = new ArrayList<>(java);
        command.addAll(List.of(Main.class.getName(), "launch", "--ranks", Integer.toString(ranks), "--"));
        command.addAll(java);
        command.add(Generate.class.getName());
        return new ProcessBuilder(command).redirectErrorStream(true).start();
    }
}
