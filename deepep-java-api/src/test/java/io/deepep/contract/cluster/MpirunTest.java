package io.deepep.contract.cluster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.deepep.contract.system.Jvm;
import io.deepep.testing.FullProfile;
import io.deepep.testing.Slow;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** Checks that ranks which Open MPI or MPICH has started find each other with no settings. */
@EnabledOnOs(OS.LINUX)
@Slow
class MpirunTest {
    private static final int RANKS = 3;
    private static final Map<String, String> STEP_OF_ONE_TASK = Map.of(
            "SLURM_JOB_ID", "42",
            "SLURM_STEP_ID", "0",
            "SLURM_STEP_NUM_TASKS", "1",
            "SLURM_STEP_NODELIST", "localhost",
            "SLURM_PROCID", "0",
            "SLURM_LOCALID", "0");

    @Test
    void ranksOfOneHostJoinWithNoSettings() throws Exception {
        Optional<String> launcher = find("Open MPI|OpenRTE", "mpirun.openmpi", "mpirun");
        assumeTrue(launcher.isPresent(), "Open MPI's mpirun is not on the path; Debian's package is openmpi-bin");
        // Behind env, since mpirun takes any argument of a command named java that has "cp" in it for a class path
        // option.
        runJob(
                List.of(
                        launcher.get(),
                        "--oversubscribe",
                        "--bind-to",
                        "none",
                        "--timeout",
                        "150",
                        "-n",
                        "" + RANKS,
                        "env"),
                Map.of("OMPI_ALLOW_RUN_AS_ROOT", "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
                "PMIX_NAMESPACE=.*Open MPI");
    }

    @Test
    @FullProfile
    void mpichsRanksAreOneJobInASlurmStepOfOneTaskAndEachRunHasItsOwnIdentity() throws Exception {
        Optional<String> launcher = find("HYDRA", "mpiexec.hydra", "mpiexec");
        assumeTrue(launcher.isPresent(), "MPICH's mpiexec is not on the path; Debian's package is mpich");
        List<String> mpiexec = List.of(launcher.get(), "-launcher", "fork", "-hosts", "localhost", "-n", "" + RANKS);

        String inStep = runJob(mpiexec, STEP_OF_ONE_TASK, "SLURM_JOB_ID=42 SLURM_STEP_ID=0 hydra_pmi_proxy=.*PMI");
        String alone = runJob(mpiexec, Map.of(), "hydra_pmi_proxy=.*PMI");

        assertThat(Pattern.compile("proxy=\\d+")
                        .matcher(inStep + alone)
                        .results()
                        .map(MatchResult::group)
                        .distinct())
                .hasSize(2);
    }

    private static String runJob(List<String> launcher, Map<String, String> variables, String run) throws Exception {
        ProcessBuilder job = ClusterProgram.command(List.of(), "job");
        job.command().addAll(0, launcher);
        job.environment().putAll(variables);

        Jvm.Outcome outcome = Jvm.run(job);

        assertThat(outcome.status()).as(outcome.output()).isZero();
        for (int rank = 0; rank < RANKS; rank++) {
            assertThat(outcome.output())
                    .containsPattern("rank %d of 3 processes at 127.0.0.1:\\d+, local rank %d, run '%s"
                            .formatted(rank, rank, run))
                    .contains("job: rank " + rank + " in [[0, 1, 2]]");
        }
        return outcome.output();
    }

    /** Where several MPIs are installed, the plain name may be any one's. */
    private static Optional<String> find(String version, String... commands) throws InterruptedException {
        for (String command : commands) {
            if (Pattern.compile(version).matcher(versionOf(command)).find()) {
                return Optional.of(command);
            }
        }
        return Optional.empty();
    }

    private static String versionOf(String command) throws InterruptedException {
        try {
            return Jvm.run(new ProcessBuilder(command, "--version")).output();
        } catch (IOException _) {
            return "";
        }
    }
}
