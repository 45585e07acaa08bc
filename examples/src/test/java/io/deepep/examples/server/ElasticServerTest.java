package io.deepep.examples.server;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.fasterxml.jackson.databind.JsonNode;
import io.deepep.Device;
import io.deepep.Rendezvous;
import io.deepep.examples.Launch;
import io.deepep.testing.FullProfile;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Keeps clients asking every rank while the server changes. No request is sent twice, every answer must be the model's, and a
 * request may fail only at a rank that was killed or told to leave.
 */
final class ElasticServerTest {
    private static final int RANKS = 5;
    private static final int CLIENTS_OF_A_RANK = 3;
    private static final int PROMPTS = 16;
    private static final int TOKENS = 10;

    private final int rootPort = Rendezvous.freeLocalRoot().getPort();
    private final ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor();
    private final List<Process> launchers = new ArrayList<>();
    private final Queue<String> log = new ConcurrentLinkedQueue<>();
    private final Map<Integer, Rank> ranks = new ConcurrentHashMap<>();
    private final List<Future<?>> clients = new ArrayList<>();
    private List<String> expected = List.of();
    private volatile boolean isOver;

    private static final class Rank {
        final int port;
        final long pid;
        final AtomicInteger answers = new AtomicInteger();
        volatile boolean mayFail;

        Rank(Matcher greeting) {
            port = Integer.parseInt(greeting.group(2));
            pid = Long.parseLong(greeting.group(3));
        }
    }

    @AfterEach
    void stop() throws InterruptedException {
        launchers.forEach(Process::destroy);
        for (Process launcher : launchers) {
            launcher.waitFor();
        }
        threads.shutdownNow();
    }

    @FullProfile
    @ParameterizedTest
    @ValueSource(strings = {"cpu", "cuda"})
    @Timeout(value = 180, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
    void answersStayTheSameWhileItRebalancesLosesARankGrowsAndShrinks(String device) throws Exception {
        assumeTrue(device.equals("cpu") || Device.whyNoCuda().isEmpty(), "there is no GPU");
        expected = expectedAnswers(device);
        startAndLoad(device, 0, 1, 2);
        await("a rebalance under load", () -> status(0).path("rebalances").asInt() > 0);
        awaitAnswersFrom(0, 1, 2);
        double stepsOfThree = metric(0, "deepep_calls_seconds_count{call=\"lane_step\",rank=\"0\"}");

        ranks.get(1).mayFail = true;
        ProcessHandle.of(ranks.get(1).pid).orElseThrow().destroyForcibly();
        awaitAnswersFrom(0, 2);
        int recoveries = count("carries on");

        startAndLoad(device, 3, 4);
        awaitAnswersFrom(0, 2, 3, 4);
        await("the metrics of four ranks", () -> metric(0, "deepep_members{rank=\"0\"}") == 4);
        assertThat(metric(0, "deepep_calls_histogram_total{call=\"lane_step\",le=\"+Inf\",rank=\"0\"}"))
                .isGreaterThan(stepsOfThree);
        await("a new rank's load", () -> metrics(4).contains("deepep_expert_slots_total{expert="));

        ranks.get(0).mayFail = true;
        assertThat(Http.send(ranks.get(0).port, "POST", "/leave", "").code()).isEqualTo(202);
        awaitAnswersFrom(2, 3, 4);
        await("the end of rank 0", () -> count("Rank 0 has left") == 1);

        isOver = true;
        for (Future<?> client : clients) {
            client.get();
        }
        assertThat(count("carries on"))
                .as("the recoveries in %s", log)
                .isEqualTo(recoveries)
                .isEqualTo(2);
    }

    private void startAndLoad(String device, int... numbers) throws Exception {
        String only =
                String.join(",", IntStream.of(numbers).mapToObj(String::valueOf).toList());
        Process launcher = Launch.start(
                "--ranks %s --only %s --root-port %s --keep-going".formatted(RANKS, only, rootPort),
                Serve.class,
                ("--device " + device + " --port 0 --initial-ranks 3 --rebalance-every 25 --timeout 60").split(" "));
        launchers.add(launcher);
        var _ = threads.submit(() -> launcher.inputReader().lines().forEach(this::record));
        for (int number : numbers) {
            await("rank " + number, () -> ranks.containsKey(number));
            for (int client = 0; client < CLIENTS_OF_A_RANK; client++) {
                int first = number * CLIENTS_OF_A_RANK + client;
                clients.add(threads.submit(() -> ask(ranks.get(number), first)));
            }
        }
    }

    private void record(String line) {
        log.add(line);
        Matcher greeting = ThreadServer.GREETING.matcher(line);
        if (greeting.find()) {
            ranks.put(Integer.parseInt(greeting.group(1)), new Rank(greeting));
        }
    }

    /** Returns the number of requests that it sent. */
    private int ask(Rank rank, int firstPrompt) throws Exception {
        int sent = 0;
        for (; !isOver; sent++) {
            int prompt = (firstPrompt + sent) % PROMPTS;
            String body = "{\"prompt\": \"prompt %s\", \"maxTokens\": %s}".formatted(prompt, TOKENS);
            Http.Reply reply;
            try {
                reply = Http.send(rank.port, "POST", "/generate", body);
            } catch (IOException e) {
                assertThat(rank.mayFail).as("%s was expected", e).isTrue();
                break;
            }
            if (reply.code() == 503 && rank.mayFail) {
                break;
            }
            assertThat(reply.body().path("text").asText()).as("%s", reply).isEqualTo(expected.get(prompt));
            rank.answers.incrementAndGet();
        }
        return sent;
    }

    /** Waits until these ranks are the members, and each holds experts and has answered requests since. */
    private void awaitAnswersFrom(int... members) throws Exception {
        for (int member : members) {
            await("the members and experts of rank " + member, () -> {
                JsonNode status = status(member);
                return status.path("members").size() == members.length
                        && !status.path("experts").isEmpty();
            });
            AtomicInteger answers = ranks.get(member).answers;
            int enough = answers.get() + 2 * CLIENTS_OF_A_RANK;
            await("answers from rank " + member, () -> answers.get() >= enough);
        }
    }

    private void await(String what, Callable<Boolean> condition) throws Exception {
        try {
            while (!condition.call()) {
                for (Future<?> client : clients) {
                    if (client.isDone()) {
                        client.get();
                    }
                }
                assertThat(launchers).allMatch(Process::isAlive);
                Thread.sleep(20);
            }
        } catch (Exception | AssertionError e) {
            throw new AssertionError("while waiting for %s, after:%n%s".formatted(what, String.join("\n", log)), e);
        }
    }

    private int count(String words) {
        return (int) log.stream().filter(line -> line.contains(words)).count();
    }

    private JsonNode status(int rank) throws Exception {
        return Http.status(ranks.get(rank).port);
    }

    private String metrics(int rank) throws Exception {
        return Http.exchange(ranks.get(rank).port, "GET", "/metrics", "").body();
    }

    private double metric(int rank, String series) throws Exception {
        String text = metrics(rank);
        Matcher value = Pattern.compile(Pattern.quote(series) + " (\\S+)").matcher(text);
        assertThat(value.find()).as("%s is in %s", series, text).isTrue();
        return Double.parseDouble(value.group(1));
    }

    private static List<String> expectedAnswers(String device) {
        try (var reference = new Reference(device)) {
            return IntStream.range(0, PROMPTS)
                    .mapToObj(number -> reference.answer("prompt " + number, TOKENS))
                    .toList();
        }
    }
}
