package io.deepep.cli.doctor;

import java.io.Serializable;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** How a test copy went: an error, or else a link for each ordered pair of ranks. */
record Copy(Trial trial, List<Link> links, @Nullable String error) {
    /** The path within a node. Any other is a transport's name. */
    static final String MEMORY = "memory";

    /** {@code path} and {@code reason} are the library's own. */
    record Link(int from, int to, String path, String reason, boolean verified) implements Serializable {}

    static Copy failed(Trial trial, String error) {
        return new Copy(trial, List.of(), error);
    }

    boolean passed() {
        return error == null && links.stream().allMatch(Link::verified);
    }

    /** What went wrong, for one that has not {@link #passed}. */
    String failure() {
        return Objects.requireNonNullElseGet(error, () -> "wrong bytes arrived " + String.join(", ", wrongLinks()));
    }

    private List<String> wrongLinks() {
        return links.stream()
                .filter(link -> !link.verified())
                .map(link -> "from %s at %s".formatted(nameOf(link.from()), nameOf(link.to())))
                .distinct()
                .toList();
    }

    private String nameOf(int rank) {
        return trial.gpus().isEmpty() ? "rank " + rank : "GPU " + trial.gpuOf(rank);
    }

    /** The paths between different ranks, each once. */
    List<String> paths() {
        return links.stream()
                .filter(link -> link.from() != link.to())
                .map(Link::path)
                .distinct()
                .sorted()
                .toList();
    }
}
