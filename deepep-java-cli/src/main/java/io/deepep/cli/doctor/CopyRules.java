package io.deepep.cli.doctor;

import static io.deepep.cli.doctor.Finding.Severity.ERROR;
import static io.deepep.cli.doctor.Finding.Severity.NOTE;
import static io.deepep.cli.doctor.Finding.Severity.WARNING;

import io.deepep.Network.Transport;
import io.deepep.cli.doctor.Finding.Severity;
import io.deepep.cli.ranks.RanksAs;
import java.util.List;
import java.util.stream.Stream;

/** What failed test copies mean. {@link HostRules} reports those that only lacked a JVM flag. */
record CopyRules(Facts facts, List<Pair> pairs) {
    Stream<Finding> findings() {
        Stream<Finding> failures = failed().filter(copy -> !Flag.anyIsNamedIn(copy.failure()) && !isNarrowedDown(copy))
                .map(this::explain);
        return Stream.concat(
                failures, facts.copies().stream().filter(this::lostItsMapping).map(CopyRules::unmapped));
    }

    private Stream<Copy> failed() {
        return facts.copies().stream().filter(copy -> !copy.passed());
    }

    /** Whether some of its GPUs have failed without the rest. */
    private boolean isNarrowedDown(Copy copy) {
        List<Integer> all = copy.trial().gpus();
        return failed().map(other -> other.trial().gpus())
                .anyMatch(some -> !some.isEmpty() && some.size() < all.size() && all.containsAll(some));
    }

    private Finding explain(Copy copy) {
        Trial trial = copy.trial();
        Problem problem = problemOf(trial);
        Severity severity = copy.error() == null ? ERROR : severityOf(problem, trial);
        return problem.as(severity, "The test copy between %s failed: %s".formatted(trial, copy.failure()));
    }

    private static Problem problemOf(Trial trial) {
        if (trial.transport() != null) {
            return trial.transport() == Transport.UCX ? Problem.NO_UCX : Problem.TRANSPORT_FAILED;
        }
        if (trial.ranksAs() == RanksAs.PROCESSES) {
            return trial.gpus().isEmpty() ? Problem.PROCESSES_FAILED : Problem.GPU_SHARING_FAILED;
        }
        return switch (trial.gpus().size()) {
            case 0 -> Problem.CPU_COPY_FAILED;
            case 1 -> Problem.GPU_COPY_FAILED;
            default -> Problem.PEER_COPY_FAILED;
        };
    }

    private Severity severityOf(Problem problem, Trial trial) {
        if (HostRules.asksFor(facts.host(), trial.transport())) {
            return ERROR;
        }
        return switch (problem) {
            case NO_UCX -> facts.host().rdmaDevices().isEmpty() ? NOTE : WARNING;
            case TRANSPORT_FAILED -> WARNING;
            case PROCESSES_FAILED -> facts.host().os().startsWith("Linux") ? ERROR : WARNING;
            case GPU_SHARING_FAILED -> trial.gpus().size() == 1 ? WARNING : ERROR;
            default -> ERROR;
        };
    }

    /** Whether processes took a transport where threads map each other's windows. */
    private boolean lostItsMapping(Copy copy) {
        Trial trial = copy.trial();
        return trial.ranksAs() == RanksAs.PROCESSES
                && trial.transport() == null
                && copy.links().stream()
                        .filter(link -> !link.path().equals(Copy.MEMORY))
                        .anyMatch(link ->
                                trial.gpus().isEmpty() || threadsMap(trial.gpuOf(link.from()), trial.gpuOf(link.to())));
    }

    private boolean threadsMap(int from, int to) {
        return pairs.stream()
                .anyMatch(pair -> pair.from() == from && pair.to() == to && Copy.MEMORY.equals(pair.path()));
    }

    private static Finding unmapped(Copy copy) {
        String summary = "%s cannot map each other's windows as threads can, and use %s"
                .formatted(copy.trial(), String.join(" and ", copy.paths()));
        return problemOf(copy.trial()).as(WARNING, summary);
    }
}
