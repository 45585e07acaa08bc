package io.deepep.cli.doctor;

import io.deepep.Device;
import io.deepep.Network;
import io.deepep.Network.Transport;
import io.deepep.cli.ranks.RanksAs;
import io.deepep.cli.support.Text;
import java.io.Serializable;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The group in which a test copy runs: a rank on each GPU, but at least two.
 *
 * @param gpus empty for the CPU
 * @param transport if given, the ranks are kept in separate nodes
 */
record Trial(RanksAs ranksAs, List<Integer> gpus, @Nullable Transport transport) implements Serializable {
    static final Trial CPU_THREADS = threads(List.of());
    static final Trial CPU_PROCESSES = processes(List.of());

    static Trial threads(List<Integer> gpus) {
        return new Trial(RanksAs.THREADS, gpus, null);
    }

    static Trial processes(List<Integer> gpus) {
        return new Trial(RanksAs.PROCESSES, gpus, null);
    }

    static Trial over(Transport transport) {
        return new Trial(RanksAs.PROCESSES, List.of(), transport);
    }

    int ranks() {
        return Math.max(2, gpus.size());
    }

    boolean onGpusAs(RanksAs kind) {
        return !gpus.isEmpty() && ranksAs == kind;
    }

    int gpuOf(int rank) {
        return gpus.get(rank % gpus.size());
    }

    Device deviceOf(int rank) {
        return gpus.isEmpty() ? Device.cpu() : Device.cuda(gpuOf(rank));
    }

    Network network() {
        return transport == null
                ? Network.automatic()
                : Network.automatic()
                        .withNodes(IntStream.range(0, ranks()).toArray())
                        .withTransport(transport);
    }

    @Override
    public String toString() {
        String place = gpus.isEmpty() ? "the CPU" : gpus.size() == 1 ? "GPU " + gpus.getFirst() : "GPUs " + gpus;
        String way = transport == null ? "" : " over " + Text.spelling(transport);
        return "%d %s on %s%s".formatted(ranks(), ranksAs, place, way);
    }
}
