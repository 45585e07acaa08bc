package io.deepep.examples.server;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.deepep.Rendezvous;
import io.deepep.testing.Slow;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Timeout(120)
@Slow
final class ServeTest {
    private static ThreadServer server;

    @BeforeAll
    static void start() {
        server = new ThreadServer(3, 30);
    }

    @AfterAll
    static void stop() {
        server.close();
    }

    @Test
    void anAnswerIsTheModelsWhateverItWasBatchedWith() throws Exception {
        List<Integer> ports = List.of(server.port(0), server.port(2));
        String expected = Reference.checksumLine(100, 12);

        assertThat(Http.runClient(ports, "--requests 100 --max-tokens 12 --concurrency 100"))
                .contains(expected, "requests/s", "99th percentile");
        assertThat(Http.status(server.port(0)).path("largestBatch").asInt()).isGreaterThan(1);
        assertThat(Http.runClient(ports, "--requests 5 --max-tokens 12 --concurrency 1"))
                .contains(Reference.checksumLine(5, 12));
    }

    @ParameterizedTest
    @CsvSource({"reload, 0", "drop, 8"})
    void clientsAreToldWhetherLostExpertsWereDropped(String choice, int lostExperts) throws Exception {
        try (var pair = new ThreadServer(2, 30, choice);
                var reference = new Reference()) {
            int port = pair.port(0);
            String body = "{\"prompt\": \"any prompt\", \"maxTokens\": 40}";
            assertThat(Http.send(port, "POST", "/generate", body).body().path("droppedSlots"))
                    .hasToString("0");
            pair.stop(1);

            JsonNode reply = Http.send(port, "POST", "/generate", body).body();
            assertThat(reply.path("droppedSlots").asLong() > 0).isEqualTo(lostExperts > 0);
            assertThat(reply.path("text").asText().equals(reference.answer("any prompt", 40)))
                    .isEqualTo(lostExperts == 0);
            assertThat(Http.status(port).path("lostExperts")).hasSize(lostExperts);
        }
    }

    @ParameterizedTest
    @CsvSource({"1, 1", "128, 40"})
    void promptsMayBeAnyTextUpToTheLimit(int letters, int tokens) throws Exception {
        String prompt = "é".repeat(letters);
        String body = "\uFEFF{\"prompt\": \"%s\", \"maxTokens\": %s}\r\n".formatted(prompt, tokens);
        try (var reference = new Reference()) {
            assertThat(Http.send(server.port(1), "POST", "/generate", body)
                            .body()
                            .path("text")
                            .asText())
                    .hasSize(tokens)
                    .isEqualTo(reference.answer(prompt, tokens));
        }
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', textBlock = """
                    POST | /generate | {"prompt":                        | 400 | not JSON
                    POST | /generate | {"prompt": "a"} x                 | 400 | not JSON
                    POST | /generate | ``                                | 400 | whose prompt is a string
                    POST | /generate | {"prompt": 7}                     | 400 | whose prompt is a string
                    POST | /generate | {"prompt": ""}                    | 400 | is 0, but must be from 1 to 256
                    POST | /generate | {"prompt": "a", "maxTokens": 0}   | 400 | maxTokens is 0, but must be from 1 to 1024
                    POST | /generate | {"prompt": "a", "maxTokens": 1.5} | 400 | maxTokens is 1.5
                    POST | /generate | {"prompt": "a", "max_tokens": 1}  | 400 | no field 'max_tokens'
                    GET  | /generate | ``                                | 405 | takes POST
                    GET  | /         | ``                                | 404 | use POST /generate
                    """)
    void aBadRequestIsToldWhy(String method, String path, String body, int code, String message) throws Exception {
        assertRefused(Http.send(server.port(0), method, path, body), code, message);
    }

    @ParameterizedTest
    @CsvSource({"257, 400, 'is 257, but must be from 1 to 256'", "5000, 413, more than 4096 bytes"})
    void anOversizedRequestIsToldTheBound(int length, int code, String message) throws Exception {
        String body = "{\"prompt\": \"%s\"}".formatted("a".repeat(length));
        assertRefused(Http.send(server.port(0), "POST", "/generate", body), code, message);
    }

    @Test
    void aFullQueueRefusesAndAStoppedRankCancels() throws Exception {
        var model = new ToyModel(1);
        var scheduler = new Scheduler();
        try (var frontEnd = new FrontEnd(0, model, scheduler, () -> "", () -> "")) {
            var waiting = new Sequence(model, new byte[1], 1);
            for (int i = 0; i < Scheduler.MAX_WAITING; i++) {
                scheduler.offer(waiting);
            }
            assertRefused(Http.send(frontEnd.port(), "POST", "/generate", "{\"prompt\": \"a\"}"), 429, "256 requests");
            scheduler.close();
            assertThat(waiting.answer()).isCancelled();
            assertRefused(Http.send(frontEnd.port(), "POST", "/generate", "{\"prompt\": \"a\"}"), 503, "ask another");
        }
    }

    @Test
    void promptsThatDoNotFitInAStepWaitForTheNext() throws Exception {
        var model = new ToyModel(1);
        var scheduler = new Scheduler();
        for (int i = 0; i < 5; i++) {
            scheduler.offer(new Sequence(model, new byte[Sequence.MAX_PROMPT_BYTES], 1));
        }
        scheduler.refill(0);
        assertThat(scheduler.toPrefill())
                .hasSize(4)
                .allMatch(sequence -> sequence.answer().complete(new Sequence.Answer("", 0)));
        scheduler.refill(0);
        assertThat(scheduler.toPrefill()).hasSize(1);
    }

    @Test
    void aRankThatLeavesAnswersTheRequestsThatItHasAndCanRejoin() throws Exception {
        try (var pair = new ThreadServer(2, 30)) {
            int port = pair.port(0);
            var client =
                    CompletableFuture.supplyAsync(() -> Http.runClient(List.of(port), "--requests 1 --max-tokens 300"));
            while (Http.status(port).path("decodeSteps").asInt() == 0) {
                Thread.sleep(1);
            }
            assertThat(Http.send(port, "POST", "/leave", "").code()).isEqualTo(202);
            assertThat(client.get()).contains(Reference.checksumLine(1, 300));

            pair.rejoin(0);
            assertThat(Http.runClient(List.of(pair.port(0)), "--requests 2")).contains(Reference.checksumLine(2, 32));
            assertThat(Http.status(pair.port(0)).path("experts")).hasSize(8);
        }
    }

    @Test
    void anIdleServerOutlastsItsDeadline() throws Exception {
        try (var idle = new ThreadServer(2, 2)) {
            int port = idle.port(1);
            Thread.sleep(2500);
            assertThat(Http.runClient(List.of(port), "--requests 1")).contains(Reference.checksumLine(1, 32));
            assertThat(idle.log()).doesNotContain("carries on");
        }
    }

    @Test
    void aPortInUseIsNamed() throws Exception {
        try (var taken = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            var text = new StringWriter();
            var out = new PrintWriter(text, true);
            String port = String.valueOf(taken.getLocalPort());
            assertThat(Serve.execute(
                            () -> Rendezvous.forThreads(1).getFirst(), out, out, "--device", "cpu", "--port", port))
                    .isOne();
            assertThat(text.toString())
                    .contains("cannot listen on port " + port)
                    .hasLineCount(1);
        }
    }

    private static void assertRefused(Http.Reply reply, int code, String message) {
        assertThat(reply.code()).isEqualTo(code);
        assertThat(reply.body().path("error").asText()).contains(message);
    }
}
