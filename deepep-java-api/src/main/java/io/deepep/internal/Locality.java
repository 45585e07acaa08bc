package io.deepep.internal;

import io.deepep.MoeException;
import io.deepep.Network;
import io.deepep.Network.Transport;
import io.deepep.kernels.Nodes;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * The nodes that follow from what each rank found when it tried to map each other's window, and the path between any two
 * ranks. Every rank draws the same conclusions from the same findings.
 */
final class Locality {
    /** How far one rank got with another's window, from the least to the most. Messages hold the ordinal. */
    enum Reach {
        NOT_TRIED,
        OTHER_HOST,
        OTHER_CONTAINER,
        SAME_HOST,
        MAPPED
    }

    private final List<byte[]> findings;
    private final Network network;
    private final Nodes nodes;

    /** @param findings for each rank, its {@link Reach} of each rank */
    Locality(List<byte[]> findings, Network network) {
        this.findings = findings;
        this.network = network;
        List<List<Integer>> groups = new ArrayList<>();
        int[] labels = new int[findings.size()];
        for (int rank = 0; rank < labels.length; rank++) {
            while (labels[rank] < groups.size() && !mapsAll(rank, groups.get(labels[rank]))) {
                labels[rank]++;
            }
            if (labels[rank] == groups.size()) {
                groups.add(new ArrayList<>());
            }
            groups.get(labels[rank]).add(rank);
        }
        nodes = new Nodes(labels);
    }

    private boolean mapsAll(int rank, List<Integer> others) {
        return others.stream().allMatch(other -> between(rank, other) == Reach.MAPPED);
    }

    private Reach between(int rank, int other) {
        return Reach.values()[Math.min(findings.get(rank)[other], findings.get(other)[rank])];
    }

    Nodes nodes() {
        return nodes;
    }

    /** Fails if the fallback is forbidden, and two ranks of one host would need it. */
    void checkFallback() {
        for (int rank = 0; !network.hasFallback() && rank < nodes.ranks(); rank++) {
            for (int other : nodes.farFrom(rank)) {
                if (between(rank, other).compareTo(Reach.OTHER_CONTAINER) >= 0) {
                    String message = "ranks %d and %d are on one host but in separate nodes, and the network allows no"
                                    .formatted(rank, other)
                            + " fallback: " + whyApart(rank, other);
                    throw new MoeException(
                            MoeException.Kind.DEVICE, MoeException.Remedy.CLOSE, List.of(rank, other), message, null);
                }
            }
        }
    }

    private boolean canShareFiles(int rank, int other) {
        return between(rank, other).compareTo(Reach.SAME_HOST) >= 0;
    }

    Optional<Transport> transport(int rank, int other) {
        return nodes.areNear(rank, other)
                ? Optional.empty()
                : Optional.of(network.transport().orElse(canShareFiles(rank, other) ? Transport.SHM : Transport.TCP));
    }

    String reason(int rank, int other) {
        if (nodes.areNear(rank, other)) {
            return "the ranks map each other's memory";
        }
        String choice = network.transport().isPresent() ? "; %s was asked for" : "; %s is the default for that";
        return whyApart(rank, other) + choice.formatted(transport(rank, other).orElseThrow());
    }

    private String whyApart(int rank, int other) {
        return switch (between(rank, other)) {
            case NOT_TRIED -> "the configuration puts the ranks in separate nodes";
            case OTHER_HOST -> "the ranks are on different hosts";
            case OTHER_CONTAINER ->
                "the ranks cannot pass memory to each other, as in containers that do not share a network namespace";
            case SAME_HOST -> "the ranks cannot map each other's memory, as when their GPUs lack peer access";
            case MAPPED -> "one of the ranks cannot map all of the other's node";
        };
    }
}
