package io.deepep.cli.ranks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.deepep.Device;
import io.deepep.MoeConfig;
import io.deepep.cli.support.CliException;
import io.deepep.testing.Slow;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

@Timeout(90)
@Slow
final class RanksTest {
    private static final Duration TIMEOUT = Duration.ofMinutes(2);

    @ParameterizedTest
    @EnumSource
    void everyRankLearnsWhetherAnyVotedTrue(RanksAs kind) throws InterruptedException {
        List<String> reports = new ArrayList<>();
        new Ranks(2, kind, TIMEOUT)
                .<String>run(rank -> rank.report(rank.any(rank.index() == 1) + " " + rank.any(false)), reports::add);
        assertThat(reports).containsExactly("true false", "true false");
    }

    @ParameterizedTest
    @EnumSource
    void showsTheCauseAndNotWhatTheOtherRanksMadeOfIt(RanksAs kind) {
        RankJob<String> job = rank -> rank.inGroup(Device.cpu(), config(), group -> {
            if (rank.index() == 1) {
                throw new CliException("the cause");
            }
            group.barrier();
        });
        assertThatThrownBy(() -> new Ranks(3, kind, TIMEOUT).run(job, _ -> {})).hasMessage("the cause");
        assertNothingIsLeft();
    }

    @Test
    void namesAProcessThatDies() {
        RankJob<String> job = rank -> {
            if (rank.index() == 1) {
                Runtime.getRuntime().halt(9);
            }
            rank.hostBarrier();
        };
        assertThatThrownBy(() -> new Ranks(2, RanksAs.PROCESSES, TIMEOUT).run(job, _ -> {}))
                .hasMessageMatching("rank 1 \\(process \\d+\\) ended early with exit code 9");
        assertNothingIsLeft();
    }

    @Test
    void namesTheRanksThatMissAMeeting() {
        RankJob<String> job = rank -> {
            if (rank.index() == 0) {
                rank.hostBarrier();
            }
        };
        assertThatThrownBy(() -> new Ranks(3, RanksAs.THREADS, Duration.ofMillis(100)).run(job, _ -> {}))
                .hasMessageContaining("for ranks [1, 2]");
    }

    private static MoeConfig config() {
        return MoeConfig.builder()
                .experts(1)
                .topK(1)
                .hidden(1)
                .maxTokensPerRank(1)
                .windowBytes(1)
                .timeout(TIMEOUT)
                .build();
    }

    private static void assertNothingIsLeft() {
        assertThat(ProcessHandle.current().children())
                .noneMatch(child -> child.info().commandLine().orElse("").contains("java"));
    }
}
