package io.deepep.transport.connect;

import static io.deepep.transport.Transport.NO_COMPLETION;
import static io.deepep.transport.connect.Cluster.LONG;
import static io.deepep.transport.connect.PeerProgram.RANKS;
import static io.deepep.transport.connect.PeerProgram.REGION_BYTES;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.deepep.testing.FullProfile;
import io.deepep.testing.Slow;
import io.deepep.transport.Membership;
import io.deepep.transport.Ports;
import io.deepep.transport.Provider;
import io.deepep.transport.Transport;
import io.deepep.transport.Transport.Region;
import io.deepep.transport.link.SendQueue;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests that need a peer in a process of its own. Ranks 0 and 1 are in this JVM, and rank 2 is a child. */
@EnabledOnOs(OS.LINUX)
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
@Slow
final class PeerProcessesTest {
    private static final int CHILD = RANKS - 1;

    private final List<String> flags = new ArrayList<>(List.of("--enable-native-access=ALL-UNNAMED"));
    private final ProcessBuilder launcher = new ProcessBuilder();
    private String classPath = System.getProperty("java.class.path");
    private List<Cluster.Rank> here = List.of();
    private Process child;
    private int childsKey;

    @TempDir
    Path folder;

    @AfterEach
    void stopAll() {
        if (child != null) {
            child.destroyForcibly().onExit().join();
        }
        here.forEach(rank -> rank.transport.close());
    }

    @ParameterizedTest
    @CsvSource({"TCP, -", "UCX, tcp", "UCX, sm"})
    @FullProfile
    void aStoppedPeerUsesUpItsOwnCreditsAloneAndIsLostWhenKilled(Provider provider, String ucx) throws Exception {
        here = connect(provider, ucx).stream().map(CompletableFuture::join).toList();
        Transport sender = here.get(0).transport;
        Region from = sender.allocate(REGION_BYTES);
        awaitChild(1);
        stopChild();
        int posted = fillCredits(from, 1 << 18);
        assertThat(posted).isBetween(SendQueue.CREDITS, SendQueue.CREDITS + 256);
        assertOtherPeerGetsThrough(from);
        assertThatIllegalStateException()
                .isThrownBy(() -> IntStream.range(0, SendQueue.CREDITS)
                        .forEach(_ -> sender.put(CHILD, 1, from, 0, 1, childsKey, 0)))
                .withMessageContaining("256 credits");
        sendToChild("CONT");
        awaitChild(2);
        assertThat(sender.bytesSent(CHILD)).isGreaterThanOrEqualTo((long) posted << 18);

        stopChild();
        fillCredits(from, REGION_BYTES);
        child.destroyForcibly();
        here.forEach(rank -> rank.awaitReport("lost " + CHILD));
        Cluster.await("the credits", () -> sender.hasRoom(CHILD, SendQueue.CREDITS));
        assertOtherPeerGetsThrough(from);
    }

    @Test
    void sharedMemoryNeedsNoRunningPeerAndOutlivesAKilledOne() throws Exception {
        here = connect(Provider.SHM, "-").stream().map(CompletableFuture::join).toList();
        Region from = here.get(0).transport.allocate(REGION_BYTES);
        stopChild();
        here.get(0).transport.put(CHILD, 1, from, 0, REGION_BYTES, childsKey, 0);
        awaitChild(1);
        child.destroyForcibly();
        keepWritingToChild(from);
        here.forEach(rank -> rank.awaitReport("lost " + CHILD));
        assertOtherPeerGetsThrough(from);
    }

    /** Agrona calls the JDK's internal Unsafe from one class alone, and Netty warns if it calls the public one. */
    @ParameterizedTest
    @CsvSource({"TCP", "SHM"})
    void ranksExchangeBytesWithoutUnsafeAndWithoutAWarning(Provider provider) throws Exception {
        Path classes = folder.resolve("classes");
        flags.add("-Xlog:class+load:file=" + classes);
        assertThat(runLeftovers(provider.name(), "-").waitFor()).as(errors()).isZero();
        assertThat(errors()).isEmpty();
        assertThat(Files.readAllLines(classes))
                .anyMatch(line -> line.contains(".OneToOneRingBuffer "))
                .noneMatch(line -> line.contains("agrona.UnsafeApi"));
    }

    @Test
    void withoutJucxAskingForUcxSaysWhatToInstall() throws Exception {
        removeJucx();
        assertThat(runLeftovers("UCX", "tcp").waitFor()).isNotZero();
        assertThat(errors()).contains("needs JUCX", "org.openucx:jucx:1.18.0", "apt install libucx0");
    }

    @Test
    void withoutAUsableUcxAskingForItSaysWhatToInstall() throws Exception {
        Files.createFile(folder.resolve("libucp.so.0"));
        launcher.environment().put("LD_LIBRARY_PATH", folder.toString());
        assertThat(runLeftovers("UCX", "tcp").waitFor()).isNotZero();
        assertThat(errors()).contains("needs UCX", "apt install libucx0");
    }

    /** The other providers run without JUCX on the class path. */
    @ParameterizedTest
    @CsvSource({"TCP, -", "SHM, -", "UCX, tcp", "UCX, sm"})
    @FullProfile
    void closingLeavesNoThreadDescriptorOrSharedMemory(Provider provider, String ucx) throws Exception {
        if (provider == Provider.UCX) {
            Ucx.assumeInstalled();
        } else {
            removeJucx();
        }
        assertThat(runLeftovers(provider.name(), ucx).waitFor()).as(errors()).isZero();
        assertThat(child.inputReader().lines()).containsExactly("left []");
        assertThat(errors().lines().filter(line -> !line.contains("UCP API version")))
                .isEmpty();
    }

    /** With two slots, rank 1's queue is often full just when another rank's goodbye is due. */
    @Test
    @FullProfile
    void ucxRanksCloseWhileAPeersQueueIsFull() throws Exception {
        Ucx.assumeInstalled();
        launcher.environment().put("UCX_MM_FIFO_SIZE", "2");
        launch("crowded", "UCX", "sm");
        assertThat(child.waitFor()).as(errors()).isZero();
    }

    /** The kernel's buffers take some puts first, so the credits are used up only once they stay so. */
    private int fillCredits(Region from, int bytes) throws InterruptedException {
        Transport sender = here.get(0).transport;
        int posted = 0;
        while (sender.hasRoom(CHILD, 1) && posted < 4 * SendQueue.CREDITS) {
            for (; sender.hasRoom(CHILD, 1) && posted < 4 * SendQueue.CREDITS; posted++) {
                sender.put(CHILD, 1, from, 0, bytes, childsKey, 0);
            }
            sender.submit();
            Thread.sleep(50);
        }
        return posted;
    }

    private void keepWritingToChild(Region from) {
        Transport sender = here.get(0).transport;
        for (int i = 0; i < SendQueue.CREDITS / 2; i++) {
            sender.put(CHILD, 1, from, 0, REGION_BYTES, childsKey, 0);
        }
        sender.submit();
    }

    private void awaitChild(long id) {
        Transport sender = here.get(0).transport;
        Cluster.await("room", () -> sender.hasRoom(CHILD, 2));
        sender.put(CHILD, 1, sender.allocate(8), 0, 8, childsKey, 8);
        sender.signal(CHILD, 1, childsKey, 0, id, id);
        sender.submit();
        here.get(0).awaitReport("completed " + CHILD + " " + id);
    }

    private void assertOtherPeerGetsThrough(Region from) {
        Region to = here.get(1).transport.allocate(REGION_BYTES + 8);
        Transport sender = here.get(0).transport;
        sender.put(1, 1, from, 0, REGION_BYTES, to.key(), 8);
        sender.signal(1, 1, to.key(), 0, 1, NO_COMPLETION);
        sender.submit();
        Regions.awaitFlag(to, 0, 1);
    }

    private List<CompletableFuture<Cluster.Rank>> connect(Provider provider, String ucx) throws IOException {
        if (provider == Provider.UCX) {
            Ucx.assumeInstalled();
        }
        int port = Ports.reserveOnLoopback().getPort();
        launch("stay", provider.name(), ucx, String.valueOf(port));
        return Cluster.startAll(CHILD, rank -> {
            try (Membership membership = PeerProgram.join(port, rank)) {
                Cluster.Rank self = PeerProgram.connect(membership, rank, provider, Ucx.over(ucx));
                childsKey = membership.allGather(new byte[1], LONG).get(CHILD)[0];
                return self;
            }
        });
    }

    private Process runLeftovers(String provider, String ucx) throws IOException {
        launch("leftovers", provider, ucx);
        return child.onExit().join();
    }

    private void launch(String... arguments) throws IOException {
        var command = new ArrayList<String>();
        command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        command.addAll(flags);
        command.addAll(List.of("-XX:TieredStopAtLevel=1", "-cp", classPath, PeerProgram.class.getName()));
        command.addAll(List.of(arguments));
        launcher.environment().remove("UCX_LOG_LEVEL");
        launcher.environment().put("UCX_WARN_UNUSED_ENV_VARS", "n");
        child = launcher.command(command)
                .redirectError(folder.resolve("errors").toFile())
                .start();
    }

    private void removeJucx() {
        classPath = Stream.of(classPath.split(File.pathSeparator, -1))
                .filter(entry -> !new File(entry).getName().startsWith("jucx-"))
                .collect(Collectors.joining(File.pathSeparator));
    }

    /** The signal takes effect only as each thread next runs. */
    private void stopChild() throws Exception {
        sendToChild("STOP");
        var threads = new File("/proc/" + child.pid() + "/task");
        Cluster.await("the child stop", () -> Stream.of(threads.listFiles()).allMatch(PeerProcessesTest::isStopped));
    }

    private static boolean isStopped(File thread) {
        try {
            return Files.readString(thread.toPath().resolve("status")).contains("State:\tT");
        } catch (IOException _) {
            return false;
        }
    }

    private void sendToChild(String signal) throws Exception {
        var kill = new ProcessBuilder("bash", "-c", "kill -" + signal + " " + child.pid());
        assertThat(kill.start().waitFor()).isZero();
    }

    private String errors() throws IOException {
        return Files.readString(folder.resolve("errors"));
    }
}
