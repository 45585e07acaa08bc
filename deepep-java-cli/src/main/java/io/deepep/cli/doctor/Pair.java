package io.deepep.cli.doctor;

import io.deepep.cli.doctor.Copy.Link;
import io.deepep.cli.doctor.Facts.Gpu;
import io.deepep.cli.ranks.RanksAs;
import io.deepep.cli.support.Text;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A cell of the matrix: how rows went from one GPU to another, between threads.
 *
 * @param peerAccess by the driver's word
 * @param path null unless a copy ran to its end
 * @param reason for the path, or else the copy's error
 */
record Pair(
        int from,
        int to,
        boolean peerAccess,
        @Nullable String path,
        @Nullable String reason,
        Result copy) {
    enum Result {
        VERIFIED,
        WRONG_BYTES,
        FAILED,
        UNTESTED;

        @Override
        public String toString() {
            return Text.spelling(this);
        }
    }

    /** Row by row. */
    static List<Pair> matrix(Facts facts) {
        List<Copy> copies = facts.copies().stream()
                .filter(copy -> copy.trial().onGpusAs(RanksAs.THREADS))
                .toList();
        return facts.gpus().stream()
                .flatMap(from -> facts.gpus().stream().map(to -> of(from, to.ordinal(), copies)))
                .toList();
    }

    private static Pair of(Gpu gpu, int to, List<Copy> copies) {
        int from = gpu.ordinal();
        boolean access = from == to || gpu.peers().contains(to);
        List<Link> links =
                copies.stream().flatMap(copy -> linksOf(copy, from, to)).toList();
        if (!links.isEmpty()) {
            Result result = links.stream().allMatch(Link::verified) ? Result.VERIFIED : Result.WRONG_BYTES;
            return new Pair(
                    from, to, access, links.getFirst().path(), links.getFirst().reason(), result);
        }
        List<Integer> both = Stream.of(from, to).distinct().sorted().toList();
        Optional<String> error = copies.stream()
                .filter(copy -> copy.trial().gpus().equals(both))
                .map(Copy::failure)
                .findFirst();
        return new Pair(
                from, to, access, null, error.orElse(null), error.isPresent() ? Result.FAILED : Result.UNTESTED);
    }

    private static Stream<Link> linksOf(Copy copy, int from, int to) {
        return copy.links().stream()
                .filter(link ->
                        copy.trial().gpuOf(link.from()) == from && copy.trial().gpuOf(link.to()) == to);
    }
}
