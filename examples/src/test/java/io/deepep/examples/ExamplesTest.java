package io.deepep.examples;

import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.cli.Main;
import io.deepep.examples.training.Train;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

final class ExamplesTest {
    @ParameterizedTest
    @ValueSource(classes = {RoundTrip.class, TwoLanes.class})
    @Timeout(120)
    void runsUnderLaunch(Class<?> example) throws Exception {
        Process launcher = launch(example);

        assertThat(launcher.inputReader().lines())
                .contains("Rank 0 of 2: all tokens came back right.", "Rank 1 of 2: all tokens came back right.");
        assertThat(launcher.waitFor()).isZero();
    }

    @Test
    @Timeout(120)
    void trainsUnderLaunch() throws Exception {
        Process launcher = launch(Train.class, "--device", "cpu", "--steps", "10", "--batch", "64");

        assertThat(launcher.inputReader().lines()).anyMatch(line -> line.matches("step +10 +loss 0\\.\\d+"));
        assertThat(launcher.waitFor()).isZero();
    }

    private static Process launch(Class<?> example, String... arguments) throws IOException {
        List<String> command = java(Main.class);
        command.addAll(List.of("launch", "--ranks", "2", "--"));
        command.addAll(java(example));
        command.addAll(List.of(arguments));
        return new ProcessBuilder(command).redirectErrorStream(true).start();
    }

    private static List<String> java(Class<?> main) {
        List<String> command = new ArrayList<>();
        command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        command.addAll(List.of("-cp", System.getProperty("java.class.path"), main.getName()));
        return command;
    }
}
