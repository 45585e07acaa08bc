package io.deepep.cli.doctor;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.deepep.CudaInfo;
import io.deepep.Device;
import io.deepep.DeviceInfo;
import io.deepep.ExpertGroup;
import io.deepep.MoeConfig;
import io.deepep.Rendezvous;
import io.deepep.cli.testing.Gpu;
import io.deepep.cli.testing.Run;
import io.deepep.testing.Slow;
import java.util.List;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** Runs {@code deepep doctor} once on the machine that runs the tests. */
@Slow
final class DoctorTest {
    private static Run run;
    private static JsonNode report;

    @BeforeAll
    static void examine() throws JsonProcessingException {
        run = Run.deepep("doctor --json");
        report = new ObjectMapper().readTree(run.out());
    }

    @Test
    void findsNoError() {
        assertThat(run.exitCode()).as(run.out()).isZero();
        assertThat(report.get("ok").asBoolean()).isTrue();
        assertThat(report.get("failed_probes")).isEmpty();
        boolean hasVectors =
                ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();
        assertThat(report.at("/jvm/missing_flags"))
                .extracting(JsonNode::asText)
                .isEqualTo(hasVectors ? List.of() : List.of("--add-modules=jdk.incubator.vector"));
        assertThat(report.at("/launcher/found").asBoolean(true)).isFalse();
        assertThat(report.at("/cuda/why_unusable").textValue())
                .isEqualTo(Device.whyNoCuda().orElse(null));
        assertThat(report.get("interfaces").toString()).contains("127.0.0.1");
    }

    @Test
    void copiesOverEachPathOfTheCpu() {
        List<JsonNode> copies = report.get("copies").valueStream().limit(4).toList();
        assertThat(copies)
                .extracting(copy -> copy.at("/links/1/path").asText())
                .containsExactly("memory", "memory", "shm", "tcp");
        assertThat(copies)
                .allSatisfy(copy ->
                        assertThat(copy.findValuesAsText("verified")).hasSize(4).containsOnly("true"));
    }

    @Test
    void describesEachGpuAsAGroupDoes() {
        Gpu.assumePresent();
        JsonNode gpus = report.at("/cuda/gpus");
        assertThat(gpus).isNotEmpty().hasSameSizeAs(CudaInfo.probe().gpus());
        assertThat(report.at("/cuda/driver_version").asInt()).isGreaterThanOrEqualTo(12040);
        for (JsonNode gpu : gpus) {
            DeviceInfo joined = joinAlone(gpu.get("ordinal").asInt());
            assertThat(gpu.get("name").asText()).isEqualTo(joined.name());
            assertThat(gpu.get("uuid").asText()).isEqualTo(joined.id());
            assertThat(gpu.get("kernels").asText()).isEqualTo(joined.kernels());
            assertThat(gpu.get("compute_capability").asText()).matches("\\d{1,2}\\.\\d");
            assertThat(gpu.get("pci_address").asText()).matches("[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\\.\\d");
        }
    }

    @Test
    void copiesBetweenAllGpusAsThreadsAndAsProcesses() {
        Gpu.assumePresent();
        int gpus = report.at("/cuda/gpus").size();
        assertThat(report.get("pairs").findValuesAsText("copy"))
                .hasSize(gpus * gpus)
                .containsOnly("verified");
        assertThat(report.at("/pairs/0/path").asText()).isEqualTo("memory");

        JsonNode last = report.get("copies").valueStream().toList().getLast();
        assertThat(last.at("/trial/ranks_as").asText()).isEqualTo("processes");
        assertThat(last.at("/trial/gpus")).hasSize(gpus);
        assertThat(last.findValuesAsText("verified")).as(last.toString()).containsOnly("true");
    }

    @Test
    void refusesAnImpossibleDeadline() {
        Run.deepep("doctor --timeout 0").assertFailedWith("--timeout is 0");
    }

    private static DeviceInfo joinAlone(int ordinal) {
        MoeConfig config = MoeConfig.builder()
                .experts(1)
                .topK(1)
                .hidden(8)
                .maxTokensPerRank(1)
                .build();
        try (var group = ExpertGroup.join(Rendezvous.forThreads(1).getFirst(), Device.cuda(ordinal), config)) {
            return group.deviceOf(0);
        }
    }
}
