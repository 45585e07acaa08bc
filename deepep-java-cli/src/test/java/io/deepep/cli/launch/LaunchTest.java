package io.deepep.cli.launch;

import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.cli.testing.Eventually;
import io.deepep.cli.testing.Run;
import io.deepep.testing.Slow;
import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(90)
@Slow
final class LaunchTest {
    @TempDir
    Path folder;

    @Test
    void setsTheVariablesAndPassesOutputThrough() throws Exception {
        String script = "echo $DEEPEP_RANK/$DEEPEP_RANKS $0 $DEEPEP_ROOT; echo warning >&2";
        Process launcher =
                Run.inOwnJvm("launch --ranks 2 -- /bin/sh -c", script, "--help").start();
        List<String> lines = launcher.inputReader().lines().sorted().toList();

        assertThat(lines.getFirst()).matches("0/2 --help 127\\.0\\.0\\.1:\\d+");
        assertThat(lines).containsExactly(lines.getFirst(), lines.getFirst().replace("0/2", "1/2"));
        assertThat(launcher.errorReader().lines()).containsSequence("warning", "warning");
        assertThat(launcher.waitFor()).isZero();
    }

    @Test
    void givesEachLaunchARunOfItsOwn() throws IOException {
        for (int run = 0; run < 2; run++) {
            assertThat(launch("--ranks 2", "echo $DEEPEP_RUN_ID >> runs").exitCode())
                    .isZero();
        }
        List<String> runs = Files.readAllLines(folder.resolve("runs"));
        assertThat(runs).containsExactly(runs.get(0), runs.get(0), runs.get(2), runs.get(2));
        assertThat(runs.get(0)).isNotEqualTo(runs.get(2));
    }

    @Test
    void startsOnlySomeRanksOfAJobAndNamesThemByTheirNumbers() throws IOException {
        Run run = launch(
                "--ranks 4 --only 3,1 --root-port 29400 --keep-going",
                "echo $DEEPEP_RANK/$DEEPEP_RANKS $DEEPEP_LOCAL_RANK $DEEPEP_ROOT$DEEPEP_RUN_ID >> seen; [ $DEEPEP_RANK = 1 ]");
        assertThat(Files.readAllLines(folder.resolve("seen")))
                .containsExactlyInAnyOrder("1/4 1 127.0.0.1:29400", "3/4 3 127.0.0.1:29400");
        assertThat(run.err()).contains("rank 3 exited with code 1");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            --only 4 --root-port 1           | is 4, but must be from 0 to 3
            --only 1,1 --root-port 1         | at most once
            --only 1 --root-port 0           | --root-port is 0
            --only 1                         | --root-port
            --only 1 --root-port 1 --per-pod | cannot be given with --per-pod
            """)
    void refusesABadChoiceOfRanks(String options, String message) {
        Run run = launch("--ranks 4 " + options, "true");
        assertThat(run.exitCode()).isNotZero();
        assertThat(run.err()).contains(message);
    }

    @Test
    void inAPodSetsOnlyTheLocalRank() throws IOException {
        launch(
                "--ranks 2 --per-pod",
                "echo $DEEPEP_LOCAL_RANK/$DEEPEP_LOCAL_RANKS $DEEPEP_RANK$DEEPEP_ROOT$DEEPEP_RUN_ID >> seen");
        assertThat(Files.readAllLines(folder.resolve("seen"))).containsExactlyInAnyOrder("0/2", "1/2");
    }

    @Test
    void inAPodRefusesARankThatAllWouldInherit() throws Exception {
        ProcessBuilder launch = Run.inOwnJvm("launch --ranks 2 --per-pod -- true");
        launch.environment().put("DEEPEP_RANK", "1");
        Process process = launch.start();
        String err = process.errorReader().readAllAsString();
        assertThat(process.waitFor()).isEqualTo(1);
        assertThat(err).contains("DEEPEP_RANK is 1, and with --per-pod all 2 ranks would inherit it");
    }

    @Test
    void aFailureStopsTheOthersAndTheirDescendants() throws Exception {
        Run run = launch("--ranks 2", """
                if [ $DEEPEP_RANK = 0 ]; then sleep 80 & echo $! > pid; wait; fi
                until [ -s pid ]; do sleep 0.05; done; exit 7""");

        assertThat(run.exitCode()).isEqualTo(7);
        run.assertFailedWith("rank 1 exited with code 7; stopping the others");
        long sleeper = Long.parseLong(Files.readString(folder.resolve("pid")).strip());
        Eventually.allEnd(ProcessHandle.of(sleeper).stream().toList());
    }

    @Test
    void keepGoingWaitsForAllAndReturnsTheFirstFailure() {
        Run run = launch("--ranks 2 --keep-going", """
                if [ $DEEPEP_RANK = 1 ]; then : > failed; exit 3; fi
                until [ -e failed ]; do sleep 0.05; done; sleep 1; exit 4""");

        assertThat(run.exitCode()).isEqualTo(3);
        assertThat(run.err()).containsSubsequence("rank 1 exited with code 3", "rank 0 exited with code 4");
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void ranksEndWithTheLauncher(boolean killed) throws IOException, InterruptedException {
        Process launcher = Run.inOwnJvm("launch --ranks 2 -- /bin/sh -c", "sleep 0.5; echo up; exec sleep 80")
                .start();
        try (BufferedReader output = launcher.inputReader()) {
            assertThat(output.lines().limit(2)).containsExactly("up", "up");
            List<ProcessHandle> family = launcher.descendants().toList();
            assertThat(
                            killed
                                    ? launcher.toHandle().destroyForcibly()
                                    : launcher.toHandle().destroy())
                    .isTrue();
            Eventually.allEnd(family);
        } finally {
            launcher.destroyForcibly();
        }
    }

    @Test
    void saysWhatCannotBeLaunched() {
        Run.deepep("launch --ranks 2 --", folder.resolve("absent")).assertFailedWith("cannot start rank 0", "absent");
        Run.deepep("launch --ranks 0 -- true").assertFailedWith("--ranks is 0");
        Run.deepep("launch --ranks 2").assertFailedWith("COMMAND");
    }

    private Run launch(String options, String script) {
        return Run.deepep("launch " + options + " -- /bin/sh -c", "cd \"$0\"\n" + script, folder);
    }
}
