package io.deepep.internal;

import io.deepep.Placement;
import java.util.Arrays;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** What groups need of a placement beyond its public methods. */
final class Placements {
    private Placements() {}

    static int mostLocalExperts(Placement placement) {
        return IntStream.range(0, placement.ranks())
                .map(rank -> placement.expertsOn(rank).length)
                .max()
                .orElseThrow();
    }

    /** A word for each rank, which lists its experts. */
    static byte[] encode(Placement placement) {
        return Words.encode(IntStream.range(0, placement.ranks())
                .mapToObj(rank -> Arrays.stream(placement.expertsOn(rank))
                        .mapToObj(String::valueOf)
                        .collect(Collectors.joining("\n")))
                .toList());
    }

    static Placement decode(int experts, byte[] message) {
        return Placement.of(
                experts,
                Words.decode(message).stream()
                        .map(held -> held.lines().mapToInt(Integer::parseInt).toArray())
                        .toArray(int[][]::new));
    }
}
