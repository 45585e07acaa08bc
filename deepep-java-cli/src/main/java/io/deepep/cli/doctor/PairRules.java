package io.deepep.cli.doctor;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import io.deepep.cli.doctor.Facts.Gpu;
import io.deepep.cli.doctor.Finding.Severity;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Why GPUs take a transport. A pair that maps each other's memory is fine wherever it lies, as NVLink spans sockets. */
record PairRules(List<Gpu> gpus, List<Pair> pairs) {
    Stream<Finding> findings() {
        Map<Problem, List<Pair>> apart = pairs.stream()
                .filter(pair -> pair.from() < pair.to() && pair.path() != null && !Copy.MEMORY.equals(pair.path()))
                .collect(groupingBy(this::causeOf, TreeMap::new, toList()));
        return apart.entrySet().stream().map(entry -> entry.getKey().as(Severity.WARNING, summary(entry.getValue())));
    }

    private Problem causeOf(Pair pair) {
        String reason = String.valueOf(pair.reason());
        if (reason.contains("DEEPEP_P2P_DISABLE")) {
            return Problem.PEER_ACCESS_DISABLED;
        }
        if (reason.contains("test pattern")) {
            return Problem.PEER_COPY_FAILED;
        }
        Gpu one = gpus.get(pair.from());
        Gpu other = gpus.get(pair.to());
        if (!pair.peerAccess() && (isGeForce(one) || isGeForce(other))) {
            return Problem.GEFORCE_NO_PEER_ACCESS;
        }
        Integer socket = one.socket();
        boolean across = socket != null && other.socket() != null && !socket.equals(other.socket());
        return across ? Problem.DIFFERENT_SOCKETS : Problem.NO_PEER_ACCESS;
    }

    private static boolean isGeForce(Gpu gpu) {
        return gpu.name().contains("GeForce");
    }

    private static String summary(List<Pair> apart) {
        String names = apart.stream().map(pair -> pair.from() + "-" + pair.to()).collect(joining(", "));
        return "These pairs of GPUs are in separate nodes, joined by %s: %s"
                .formatted(apart.getFirst().path(), names);
    }
}
