package io.deepep.contract.device;

import static io.deepep.contract.harness.Backend.ONE_PER_DEVICE;
import static io.deepep.contract.harness.Nodes.ONE;
import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.contract.harness.Backend;
import io.deepep.contract.harness.BackendTest;
import io.deepep.contract.system.Jvm;
import io.deepep.testing.Slow;
import java.io.IOException;
import java.util.List;

/** Checks what happens only once in a JVM, such as the choice of kernels and the hints about missing flags. */
@Slow
class FreshJvmTest {
    private static final String VECTOR_HINT = "--add-modules jdk.incubator.vector";

    @BackendTest(value = "cpu-threads", nodes = ONE)
    void askingForAMissingGpuFailsAlikeEachTimeAndTheCpuStillWorks() throws Exception {
        ProcessBuilder command =
                Jvm.command(Jvm.ownFlags(), UserProgram.class, "ask-for-cuda", "ask-for-cuda", "cpu-threads");
        command.environment().put("CUDA_VISIBLE_DEVICES", "");
        List<String> refusals = linesWith(UserProgram.REFUSAL, succeed(command));
        assertThat(refusals).hasSize(2).containsOnly(refusals.getFirst());
        assertThat(refusals.getFirst()).containsPattern("CUDA|GPU");
    }

    @BackendTest(value = "cpu-threads", nodes = ONE)
    void withNoFlagsTheCpuGivesTheSameBitsAndSaysOnceHowToGetTheVectorModule() throws Exception {
        String output = succeed(Jvm.command(
                List.of(), UserProgram.class, UserProgram.BITS + "cpu-threads", "cpu-threads", "cpu-processes"));
        assertThat(linesWith(UserProgram.KERNELS, output)).isNotEmpty().allMatch(line -> line.endsWith("scalar"));
        assertThat(linesWith(VECTOR_HINT, output))
                .filteredOn(line -> !line.startsWith("[worker"))
                .hasSize(1);
    }

    @BackendTest(value = "cpu-threads", nodes = ONE)
    void withTheVectorModuleNothingIsLogged() throws Exception {
        List<String> flags = List.of("--enable-native-access=ALL-UNNAMED", "--add-modules=jdk.incubator.vector");
        assertThat(succeed(Jvm.command(flags, UserProgram.class, "cpu-threads")).lines())
                .filteredOn(line -> !line.startsWith("WARNING: Using incubator modules"))
                .containsOnly(UserProgram.KERNELS + "vector");
    }

    @BackendTest(value = ONE_PER_DEVICE, nodes = ONE)
    void whereNativeAccessIsDeniedItWorksOrTheErrorNamesTheFlag(Backend backend) throws Exception {
        Jvm.Outcome outcome =
                Jvm.run(Jvm.command(List.of("--illegal-native-access=deny"), UserProgram.class, backend.name()));
        assertThat(outcome.output()).contains(outcome.status() == 0 ? UserProgram.KERNELS : "--enable-native-access");
    }

    @BackendTest(value = "cuda-aggressive-threads", nodes = ONE)
    void withNoFlagsCudaWorksAndTheEnvironmentCanTurnTheAggressiveLoadsOff(Backend backend) throws Exception {
        ProcessBuilder command = Jvm.command(List.of(), UserProgram.class, backend.name());
        command.environment().put("DISABLE_AGGRESSIVE_PTX_INSTRS", "1");
        assertThat(linesWith(UserProgram.KERNELS, succeed(command)))
                .singleElement()
                .asString()
                .doesNotContain("aggressive");
    }

    private static String succeed(ProcessBuilder command) throws IOException, InterruptedException {
        Jvm.Outcome outcome = Jvm.run(command);
        assertThat(outcome.status())
                .as("the status of a JVM that wrote:%n%s", outcome.output())
                .isZero();
        return outcome.output();
    }

    private static List<String> linesWith(String text, String output) {
        return output.lines().filter(line -> line.contains(text)).toList();
    }
}
