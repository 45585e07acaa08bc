package io.deepep.contract.cluster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.deepep.contract.fixtures.RoundTrips;
import io.deepep.contract.system.Namespaces;
import io.deepep.testing.FullProfile;
import io.deepep.testing.Slow;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/**
 * Checks ranks on hosts that have their own addresses, made of network namespaces. All share a host name, and none is
 * told its node.
 */
@EnabledOnOs(OS.LINUX)
@Timeout(value = 3, unit = TimeUnit.MINUTES)
@Slow
class NamespacesTest {
    /** Less than a host receives in one group's round trips, and more than it does in joining. */
    private static final int PAYLOAD_BYTES = 2 * RoundTrips.TOKENS * RoundTrips.HIDDEN * Short.BYTES;

    private final List<Process> ranks = new ArrayList<>();

    @TempDir
    Path folder;

    @AutoClose
    private Namespaces cluster;

    @BeforeEach
    void makeTwoHosts() throws Exception {
        cluster = new Namespaces();
        cluster.addHosts(2);
    }

    @Test
    @FullProfile
    void overIpv4WithARootWhoseNameIsLoopbackAtHomeAndUnknownAtFirstElsewhere() throws Exception {
        cluster.connect("eth0", "10.0.0.%d/24");
        Files.writeString(hostsFile(0), "127.0.1.1 head\n");
        Files.writeString(hostsFile(1), "");

        start("head", List.of(0, 0, 1, 1), "job", "subgroups=abab", "all-gather=" + folder);
        while (ranks.get(3).isAlive() && !output(3).contains("head:")) {
            Thread.sleep(50);
        }
        Thread.sleep(1500);
        Files.writeString(hostsFile(1), "10.0.0.1 head\n");

        for (int rank = 0; rank < 4; rank++) {
            assertThat(linesOf(rank))
                    .contains(
                            "job: rank " + rank + " in [[0, 1], [2, 3]]",
                            "subgroups: rank " + rank / 2 + " in [[0], [1]]",
                            "all-gather: rank " + rank + " in [[0, 1], [2, 3]]");
        }
    }

    @Test
    @FullProfile
    void overIpv6AloneWithInterleavedRanks() throws Exception {
        assumeTrue(Files.exists(Path.of("/proc/net/if_inet6")), "this kernel has no IPv6");
        cluster.connect("eth0", "fd00:0::%d/64");
        cluster.connect("eth1", "fd00:1::%d/64");

        start("[fd00:1::1]:7000", List.of(0, 1, 0), "job", "all-gather=" + folder);

        for (int rank = 0; rank < 3; rank++) {
            assertThat(linesOf(rank))
                    .contains(
                            "job: rank " + rank + " in [[0, 2], [1]]",
                            "all-gather: rank " + rank + " in [[0, 2], [1]]");
        }
        assertThat(cluster.bytesReceived(1, "eth1")).as("on the root's network").isGreaterThan(PAYLOAD_BYTES);
    }

    /** Ranks 2 and 3 ask for admission for longer than a join puts up with a replacement, before rank 1 comes. */
    @Test
    @FullProfile
    void aGroupOnOneHostGrowsToAnotherWhoseRanksStartFirst() throws Exception {
        cluster.connect("eth0", "10.0.0.%d/24");
        Files.writeString(hostsFile(0), "127.0.1.1 head\n");
        Files.writeString(hostsFile(1), "10.0.0.1 head\n");

        startNext("head", 0, 4, "grow=2");
        ranks.add(null);
        startNext("head", 1, 4, "grow=2");
        startNext("head", 1, 4, "grow=2");
        Thread.sleep(Duration.ofSeconds(8));
        ranks.set(1, startRank("head", 0, 1, 4, "grow=2"));

        for (int rank = 0; rank < 4; rank++) {
            assertThat(linesOf(rank)).contains("grow: rank " + rank + " in [[0, 1], [2, 3]]");
        }
    }

    @Test
    void rowsTravelOnTheInterfaceThatIsNamed() throws Exception {
        cluster.connect("eth0", "10.0.0.%d/24");
        cluster.connect("fast0", "10.0.1.%d/24");

        start("10.0.0.1:7000", List.of(0, 1), "interface=fast0");

        for (int rank = 0; rank < 2; rank++) {
            assertThat(linesOf(rank)).contains("interface: rank " + rank + " in [[0], [1]]");
            assertThat(cluster.bytesReceived(rank, "fast0")).isGreaterThan(PAYLOAD_BYTES);
            assertThat(cluster.bytesReceived(rank, "eth0")).isLessThan(PAYLOAD_BYTES);
        }
    }

    @Test
    void aStrictNetworkRefusesRanksOfOneMachineThatCannotPassMemory() throws Exception {
        cluster.connect("eth0", "10.0.0.%d/24");

        start("10.0.0.1:7000", List.of(0, 1), "strict");

        for (int rank = 0; rank < 2; rank++) {
            assertThat(ranks.get(rank).waitFor()).isNotZero();
            assertThat(output(rank)).contains("ranks 0 and 1 are on one host", "no fallback", "network namespace");
        }
    }

    /** Rank 1's connection to rank 0 carries nothing but probes, the first after 30 s, until rank 2 comes. */
    @Test
    @FullProfile
    void aConnectionToRank0OutlastsAGatewaysIdleTimeout() throws Exception {

        cluster.connect("eth0", "10.0.0.%d/24");
        cluster.dropIdleConnections(1, Duration.ofSeconds(34));
        startNext("10.0.0.1:7000", 0, 3, "job");
        startNext("10.0.0.1:7000", 1, 3, "job");
        Thread.sleep(Duration.ofSeconds(45));
        startNext("10.0.0.1:7000", 0, 3, "job");
        for (int rank = 0; rank < 3; rank++) {
            assertThat(linesOf(rank)).contains("job: rank " + rank + " in [[0, 2], [1]]");
        }
    }

    private void start(String root, List<Integer> hostOfEachRank, String... steps) throws IOException {
        for (int host : hostOfEachRank) {
            startNext(root, host, hostOfEachRank.size(), steps);
        }
    }

    private void startNext(String root, int host, int count, String... steps) throws IOException {
        ranks.add(startRank(root, host, ranks.size(), count, steps));
    }

    private Process startRank(String root, int host, int rank, int count, String... steps) throws IOException {
        ProcessBuilder program = ClusterProgram.command(List.of("-Djdk.net.hosts.file=" + hostsFile(host)), steps);
        program.environment().putAll(Map.of("DEEPEP_RANK", "" + rank, "DEEPEP_RANKS", "" + count, "DEEPEP_ROOT", root));
        return cluster.start(
                host, program.redirectOutput(folder.resolve("output" + rank).toFile()));
    }

    private List<String> linesOf(int rank) throws IOException, InterruptedException {
        int status = ranks.get(rank).waitFor();
        var everything = new StringBuilder();
        for (int peer = 0; peer < ranks.size(); peer++) {
            everything.append(output(peer));
        }
        assertThat(status).as("rank %d's status, after%n%s", rank, everything).isZero();
        return output(rank).lines().toList();
    }

    private String output(int rank) throws IOException {
        return Files.readString(folder.resolve("output" + rank));
    }

    private Path hostsFile(int host) {
        return folder.resolve("hosts" + host);
    }
}
