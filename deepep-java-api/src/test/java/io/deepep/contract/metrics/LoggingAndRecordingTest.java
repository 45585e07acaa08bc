package io.deepep.contract.metrics;

import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.contract.system.Jvm;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Checks the log and the flight recorder's events, in a JVM of their own. */
class LoggingAndRecordingTest {
    private static final List<String> FLAGS = List.of(
            "--enable-native-access=ALL-UNNAMED", "--add-modules=jdk.incubator.vector", "-XX:TieredStopAtLevel=1");

    @Test
    void nothingIsLoggedByDefaultEvenWithoutTheRecordersModule() throws Exception {
        Jvm.Outcome outcome = run("--limit-modules=java.base,java.logging,jdk.incubator.vector");
        assertThat(outcome.output().lines()).allMatch(line -> line.contains("Using incubator modules"));
    }

    @Test
    void theLogAndTheRecordingTellWhatHappened(@TempDir Path folder) throws Exception {
        Path settings = Files.writeString(folder.resolve("logging.properties"), """
                handlers=java.util.logging.ConsoleHandler
                java.util.logging.ConsoleHandler.level=ALL
                io.deepep.level=FINE
                """);
        Path file = folder.resolve("run.jfr");
        Jvm.Outcome outcome = run("-Djava.util.logging.config.file=" + settings, file.toString());
        assertThat(outcome.output()).containsSubsequence("join took", "BAD_INPUT", "recover took", "has closed");

        List<RecordedEvent> events = RecordingFile.readAllEvents(file);
        assertThat(only(events, "Failure").getString("message")).contains("expert id 9");
        assertThat(only(events, "GroupFormed").getString("method")).isEqualTo("recover");
        assertThat(only(events, "Peer").getBoolean("slow")).isFalse();
        assertThat(only(events, "ExpertLoad").getInt("set")).isEqualTo(1);
        assertThat(only(events, "ExpertLoad").getInt("expert")).isEqualTo(2);
        assertThat(only(events, "ExpertLoad").getLong("slots")).isEqualTo(3);
    }

    private static Jvm.Outcome run(String flag, String... arguments) throws Exception {
        List<String> flags = Stream.concat(FLAGS.stream(), Stream.of(flag)).toList();
        Jvm.Outcome outcome = Jvm.run(Jvm.command(flags, RecordedProgram.class, arguments));
        assertThat(outcome.status()).as(outcome.output()).isZero();
        return outcome;
    }

    private static RecordedEvent only(List<RecordedEvent> events, String name) {
        List<RecordedEvent> named = events.stream()
                .filter(event -> event.getEventType().getName().equals("io.deepep." + name))
                .toList();
        assertThat(named).as(name).hasSize(1);
        return named.getFirst();
    }
}
