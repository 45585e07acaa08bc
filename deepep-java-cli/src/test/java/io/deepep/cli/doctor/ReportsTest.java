package io.deepep.cli.doctor;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

final class ReportsTest {
    private static final String ODD_NAME = "GeForce \"%s\" \u00b5\u001b[2J";

    private static Diagnosis geForcePair() throws InterruptedException {
        var machine = new Machine();
        machine.gpus = 2;
        machine.gpuName = ODD_NAME;
        machine.peerAccess = (_, _) -> false;
        return machine.diagnose();
    }

    private static String text(Diagnosis diagnosis) {
        var text = new StringWriter();
        new TextReport(diagnosis, new PrintWriter(text)).print();
        return text.toString();
    }

    private static String fieldsOf(JsonNode json, String pointer) {
        return String.join(
                " ", json.at(pointer).propertyStream().map(Map.Entry::getKey).toList());
    }

    @Test
    void textHasTheMatrixAndEachCauseAndFix() throws InterruptedException {
        assertThat(text(geForcePair()))
                .contains("""
                        Paths       to GPU 0   to GPU 1
                        from GPU 0  memory ok  shm ok *
                        from GPU 1  shm ok *   memory ok
                        """)
                .contains("GPU-1", "hopper-aggressive", "for CUDA 13.0", "GeForce \"%s\" \u00b5")
                .containsIgnoringWhitespaces(
                        "[geforce-no-peer-access] Likely cause " + Problem.GEFORCE_NO_PEER_ACCESS.cause(),
                        "Fix " + Problem.GEFORCE_NO_PEER_ACCESS.fix())
                .doesNotContain("\u001b")
                .endsWith("OK: 0 errors, 1 warning, 0 notes.\n");
    }

    @Test
    void jsonHasTheDocumentedFields() throws InterruptedException, JsonProcessingException {
        String text = new JsonReport(geForcePair()).text();
        JsonNode json = new ObjectMapper().readTree(text);
        assertThat(text).isASCII();
        assertThat(json.at("/cuda/gpus/1/name").asText()).isEqualTo(ODD_NAME);
        assertThat(json.at("/copies/2/trial/transport").asText()).isEqualTo("shm");
        assertThat(json.at("/pairs/1")).hasToString("""
                {"from":0,"to":1,"peer_access":false,"path":"shm","reason":"they cannot map","copy":"verified"}""");
        assertThat(List.of(
                        "",
                        "/findings/0",
                        "/jvm",
                        "/host",
                        "/shared_memory",
                        "/interfaces/0",
                        "/launcher",
                        "/cuda",
                        "/cuda/gpus/0",
                        "/copies/0",
                        "/copies/0/trial",
                        "/copies/0/links/0"))
                .map(pointer -> fieldsOf(json, pointer))
                .containsExactly(
                        "ok findings jvm host shared_memory interfaces launcher cuda copies failed_probes pairs",
                        "problem severity summary cause fix",
                        "version vendor missing_flags",
                        "os arch processors board container private_ipc nvidia_gpus_on_pci nvidia_module rdma_devices variables",
                        "memory_bytes dev_shm_bytes dev_shm_free_bytes",
                        "name loopback mtu addresses",
                        "found usable detail",
                        "driver_version required_driver_version why_unusable gpus",
                        "ordinal name uuid compute_capability kernels pci_address socket peers",
                        "trial links error",
                        "ranks_as gpus transport",
                        "from to path reason verified");
    }

    @Test
    void bothReportWhatIsUnknown() throws InterruptedException, JsonProcessingException {
        var machine = new Machine();
        machine.driverProbeError = "no answer";
        machine.interfaces = null;
        machine.launcher = null;
        Diagnosis diagnosis = machine.diagnose();
        assertThat(text(diagnosis)).containsPattern("Driver +unknown").contains("FAILED: 1 error");
        assertThat(new JsonReport(diagnosis).text()).contains("\"ok\" : false", "\"cuda\" : null");
    }
}
