package io.deepep.hosts.djl;

import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.cli.Main;
import io.deepep.testing.Slow;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** DJL collects gradients on only one thread of a JVM, so the ranks are processes. */
@EnabledOnOs(value = OS.LINUX, architectures = "amd64")
@Slow
final class TrainTest {
    @Test
    @Timeout(180)
    void gradientsOfTwoProcessesMatchPlainDjlAndTheLossFalls() throws Exception {
        Process launcher = launch(2);
        List<String> lines = launcher.inputReader().lines().toList();

        assertThat(lines)
                .filteredOn(line -> line.contains("the gradients of all 30 steps match DJL's"))
                .as(String.join("\n", lines))
                .hasSize(2);
        assertThat(launcher.waitFor()).isZero();
        List<Double> losses = lines.stream()
                .filter(line -> line.contains(": loss "))
                .map(line -> Double.valueOf(line.substring(line.lastIndexOf(' '))))
                .toList();
        assertThat(losses).hasSize(5);
        assertThat(losses.subList(1, 5)).allMatch(loss -> loss < losses.getFirst() / 2);
    }

    private static Process launch(int ranks) throws IOException {
        List<String> java = new ArrayList<>();
        java.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        java.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        java.addAll(List.of("-cp", System.getProperty("java.class.path")));
        List<String> command = new ArrayList<>(java);
        command.addAll(List.of(Main.class.getName(), "launch", "--ranks", Integer.toString(ranks), "--"));
        command.addAll(java);
        command.add(Train.class.getName());
        return new ProcessBuilder(command).redirectErrorStream(true).start();
    }
}
