package io.deepep.internal;

import static io.deepep.internal.Locality.Reach.MAPPED;
import static io.deepep.internal.Locality.Reach.SAME_HOST;
import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.internal.Locality.Reach;
import io.deepep.kernels.Backend;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.Window;
import io.deepep.transport.Membership;
import io.deepep.transport.ThreadMeeting;
import java.lang.reflect.Proxy;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.BiPredicate;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** What ranks find out about described GPUs, which have one name and differ only in their UUIDs. */
class WindowProbeTest {
    private static final Duration TIMEOUT = Duration.ofSeconds(30);

    @Test
    void onlyRanksWithTheSameUuidNeedNoPeerAccess() throws InterruptedException {
        assertThat(probe(List.of("GPU-a", "GPU-b", "GPU-a"), (_, _) -> false))
                .containsExactly(
                        List.of(MAPPED, SAME_HOST, MAPPED),
                        List.of(SAME_HOST, MAPPED, SAME_HOST),
                        List.of(MAPPED, SAME_HOST, MAPPED));
    }

    @Test
    void fourGpusWithAccessInPairsFindThat() throws InterruptedException {
        List<Reach> low = List.of(MAPPED, MAPPED, SAME_HOST, SAME_HOST);
        assertThat(probe(List.of("GPU-a", "GPU-b", "GPU-c", "GPU-d"), (rank, peer) -> rank / 2 == peer / 2))
                .containsExactly(low, low, low.reversed(), low.reversed());
    }

    private static List<List<Reach>> probe(List<String> uuids, BiPredicate<Integer, Integer> hasAccess)
            throws InterruptedException {
        List<Peer> peers = uuids.stream()
                .map(uuid -> new Peer("H100", uuid, "hopper", 16, 1, 1, "machine"))
                .toList();
        ThreadMeeting meeting = new ThreadMeeting(peers.size());
        List<Callable<List<Reach>>> ranks = IntStream.range(0, peers.size())
                .<Callable<List<Reach>>>mapToObj(rank -> () -> probe(meeting, rank, peers, gpu(rank, hasAccess)))
                .toList();
        try (ExecutorService threads = Executors.newCachedThreadPool()) {
            return threads.invokeAll(ranks).stream().map(Future::resultNow).toList();
        }
    }

    /** A window's address is its rank. */
    private static List<Reach> probe(ThreadMeeting meeting, int rank, List<Peer> peers, Backend gpu) {
        Window own = new Window(rank, 1, Window.NO_DESCRIPTOR, () -> {});
        try (Membership membership = meeting.join(rank, TIMEOUT);
                WindowProbe probe = new WindowProbe(gpu, own, rank, peers, List.of())) {
            byte[] findings = probe.run(membership, TIMEOUT);
            return IntStream.range(0, findings.length)
                    .mapToObj(peer -> Reach.values()[findings[peer]])
                    .toList();
        }
    }

    /** It can only be asked to attach a window. */
    private static Backend gpu(int rank, BiPredicate<Integer, Integer> hasAccess) {
        return (Backend) Proxy.newProxyInstance(
                Backend.class.getClassLoader(), new Class<?>[] {Backend.class}, (_, method, arguments) -> {
                    assertThat(method.getName()).isEqualTo("attach");
                    if (!hasAccess.test(rank, (int) ((Window) arguments[0]).address())) {
                        throw new BackendException("cuMemSetAccess failed with CUDA_ERROR_INVALID_DEVICE");
                    }
                    return null;
                });
    }
}
