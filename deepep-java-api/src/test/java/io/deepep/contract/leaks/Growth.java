package io.deepep.contract.leaks;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.contract.harness.Rank;
import io.deepep.contract.harness.Seat;
import io.deepep.contract.system.CudaContext;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** One rank's three readings: before a run, midway and after it. Of ranks that are threads, rank 0 reads for all. */
public final class Growth {
    private final Seat seat;
    private final Optional<CudaContext> gpu;
    private final List<Map<Figure, Long>> readings = new ArrayList<>();

    /** The rank's group may be closed afterwards, since the harness keeps its CUDA context alive. */
    public Growth(Rank rank) throws IOException, InterruptedException {
        seat = rank.seat();
        gpu = seat.backend().isCuda() ? Optional.of(CudaContext.of(rank.group().stream())) : Optional.empty();
        // The first reading loads what the later ones use.
        read();
        readings.clear();
    }

    /** All ranks do this together, with no call in flight. */
    public void read() throws IOException, InterruptedException {
        read(Map.of());
    }

    /** With figures that only the caller knows. */
    public void read(Map<Figure, Long> more) throws IOException, InterruptedException {
        seat.meet();
        if (seat.index() == 0 || seat.backend().usesProcesses()) {
            readings.add(Meter.read(gpu));
            readings.getLast().putAll(more);
        }
        seat.meet();
    }

    public List<Figure> leaks() {
        return readings.getLast().keySet().stream()
                .filter(figure -> figure.leaks(at(0, figure), at(1, figure), at(2, figure), gpu.isPresent()))
                .toList();
    }

    /** Prints the figures too. */
    public void assertNone(String run) {
        String report = readings.isEmpty() ? "" : report(run);
        System.out.print(report);
        seat.meet();
        if (!readings.isEmpty()) {
            assertThat(leaks()).as("what leaks in %s", report).isEmpty();
        }
    }

    private String report(String run) {
        String title = "%s on %s, rank %d: before, midway, after%n".formatted(run, seat.backend(), seat.index());
        return readings.getLast().keySet().stream()
                .map(figure ->
                        "  %-30s %,15d %,15d %,15d%n".formatted(figure, at(0, figure), at(1, figure), at(2, figure)))
                .collect(joining("", title, ""));
    }

    private long at(int reading, Figure figure) {
        return readings.get(reading).get(figure);
    }
}
