package io.deepep.examples;

import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.examples.training.Train;
import io.deepep.testing.Slow;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Slow
final class ExamplesTest {
    @ParameterizedTest
    @ValueSource(classes = {RoundTrip.class, TwoLanes.class})
    @Timeout(120)
    void runsUnderLaunch(Class<?> example) throws Exception {
        Process launcher = Launch.start("--ranks 2", example);

        assertThat(launcher.inputReader().lines())
                .contains("Rank 0 of 2: all tokens came back right.", "Rank 1 of 2: all tokens came back right.");
        assertThat(launcher.waitFor()).isZero();
    }

    @Test
    @Timeout(120)
    void trainsUnderLaunch() throws Exception {
        Process launcher = Launch.start("--ranks 2", Train.class, "--device", "cpu", "--steps", "10", "--batch", "64");

        assertThat(launcher.inputReader().lines()).anyMatch(line -> line.matches("step +10 +loss 0\\.\\d+"));
        assertThat(launcher.waitFor()).isZero();
    }
}
