package io.deepep.internal;

import static io.deepep.internal.Locality.Reach.MAPPED;
import static io.deepep.internal.Locality.Reach.OTHER_HOST;
import static io.deepep.internal.Locality.Reach.SAME_HOST;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.deepep.MoeException;
import io.deepep.Network;
import io.deepep.Network.Transport;
import io.deepep.internal.Locality.Reach;
import java.util.List;
import java.util.function.BiFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** The nodes and paths that follow from described topologies. */
class LocalityTest {
    @Test
    void gpusOfOneHostWithoutPeerAccessAreJoinedBySharedMemoryAndToldWhy() {
        Locality locality = locality(4, Network.automatic(), LocalityTest::peerAccessInPairs);

        assertThat(nodeOfEachRank(locality)).containsExactly(0, 0, 1, 1);
        assertThat(locality.transport(0, 1)).isEmpty();
        assertThat(locality.transport(1, 2)).contains(Transport.SHM);
        assertThat(locality.reason(1, 2)).contains("peer access", "SHM");
        assertThatCode(locality::checkFallback).doesNotThrowAnyException();
    }

    @Test
    void aStrictNetworkRefusesThatFallbackAndNamesThePair() {
        Locality locality = locality(4, Network.automatic().withoutFallback(), LocalityTest::peerAccessInPairs);

        assertThatExceptionOfType(MoeException.class)
                .isThrownBy(locality::checkFallback)
                .withMessageContainingAll("ranks 0 and 2", "peer access");
    }

    @Test
    void ranksOfDifferentHostsUseTcpEvenInAStrictNetwork() {
        Locality locality = locality(
                3, Network.automatic().withoutFallback(), (rank, peer) -> rank % 2 == peer % 2 ? MAPPED : OTHER_HOST);

        assertThat(nodeOfEachRank(locality)).containsExactly(0, 1, 0);
        assertThat(locality.transport(2, 1)).contains(Transport.TCP);
        assertThatCode(locality::checkFallback).doesNotThrowAnyException();
    }

    @Test
    void containersOfOneHostUseTcpUnlessTheNetworkIsStrict() {
        BiFunction<Integer, Integer, Reach> apart = (rank, peer) -> rank.equals(peer) ? MAPPED : Reach.OTHER_CONTAINER;
        Locality lenient = locality(2, Network.automatic(), apart);

        assertThat(lenient.transport(0, 1)).contains(Transport.TCP);
        assertThat(lenient.reason(0, 1)).contains("containers", "TCP");
        assertThatExceptionOfType(MoeException.class)
                .isThrownBy(locality(2, Network.automatic().withoutFallback(), apart)::checkFallback)
                .withMessageContainingAll("ranks 0 and 1", "containers");
    }

    @Test
    void accessInOneDirectionIsNotEnough() {
        Locality locality = locality(2, Network.automatic(), (rank, peer) -> rank <= peer ? MAPPED : SAME_HOST);

        assertThat(nodeOfEachRank(locality)).containsExactly(0, 1);
        assertThat(List.of(locality.transport(0, 1), locality.transport(1, 0)))
                .allSatisfy(transport -> assertThat(transport).contains(Transport.SHM));
    }

    @Test
    void aRankJoinsANodeOnlyIfItMapsAllOfIt() {
        Locality chain =
                locality(3, Network.automatic(), (rank, peer) -> Math.abs(rank - peer) <= 1 ? MAPPED : SAME_HOST);

        assertThat(nodeOfEachRank(chain)).containsExactly(0, 0, 1);
        assertThat(chain.reason(1, 2)).contains("all of the other's node");
    }

    @Test
    void aTransportThatIsAskedForReplacesTheDefault() {
        Locality locality =
                locality(4, Network.automatic().withTransport(Transport.UCX), LocalityTest::peerAccessInPairs);

        assertThat(locality.transport(0, 3)).contains(Transport.UCX);
        assertThat(locality.transport(2, 3)).isEmpty();
    }

    private static Reach peerAccessInPairs(int rank, int peer) {
        return rank / 2 == peer / 2 ? MAPPED : SAME_HOST;
    }

    private static Locality locality(int ranks, Network network, BiFunction<Integer, Integer, Reach> reach) {
        byte[][] findings = new byte[ranks][ranks];
        for (int rank = 0; rank < ranks; rank++) {
            for (int peer = 0; peer < ranks; peer++) {
                findings[rank][peer] = (byte) reach.apply(rank, peer).ordinal();
            }
        }
        return new Locality(List.of(findings), network);
    }

    private static int[] nodeOfEachRank(Locality locality) {
        return IntStream.range(0, locality.nodes().ranks())
                .map(locality.nodes()::of)
                .toArray();
    }
}
