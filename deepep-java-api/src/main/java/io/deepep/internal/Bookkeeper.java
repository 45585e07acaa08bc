package io.deepep.internal;

import io.deepep.GroupStatistics;
import io.deepep.Placement;
import io.deepep.kernels.CallCounters;
import io.deepep.kernels.CallCounters.Counter;
import io.deepep.kernels.LaneMemory;
import io.deepep.kernels.LaneReport;
import io.deepep.kernels.LaneShape;
import io.deepep.kernels.Memory;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;

/** Adds up what kernels count by member and by local expert, as lanes come and go and the placement changes. */
final class Bookkeeper {
    private final long startNs = System.nanoTime();
    private final Object identity = new Object();
    private final List<LaneMemory> lanes = new ArrayList<>();
    private final Members members;
    private final int rank;
    private final CallCounters calls;
    private Placement placement;
    private boolean closed;

    /** What the counters that are still in use do not show, or show for the wrong experts. */
    private Tally carried;

    Bookkeeper(Node node) {
        members = node.plan().members();
        rank = node.publicRank();
        calls = node.backend().mailbox().counters(node.layout());
        placement = node.plan().placement();
        carried = Tally.zero(members.all(), placement.experts());
    }

    synchronized void add(LaneMemory lane) {
        lanes.add(lane);
    }

    /** Its report may be reused afterwards. */
    synchronized void remove(LaneMemory lane) {
        carried = carried.plus(tallyOf(lane));
        lanes.remove(lane);
    }

    /** No kernel may be running. */
    synchronized void setPlacement(Placement next) {
        Tally before = current();
        placement = next;
        carried = carried.plus(before).minus(current());
    }

    /** Before the counters are freed. Readers are not users of the group, which would cut short its closing. */
    synchronized void close() {
        closed = true;
    }

    /** Empty once closed. */
    synchronized Optional<GroupStatistics> snapshot() {
        if (closed) {
            return Optional.empty();
        }
        Duration span = Duration.ofNanos(System.nanoTime() - startNs);
        return Optional.of(new Snapshot(identity, members, rank, span, carried.plus(current())));
    }

    private Tally current() {
        Tally normalMode = new Tally(
                byRank(peer -> calls.get(Counter.DISPATCH_BYTES, peer)),
                byRank(peer -> calls.get(Counter.COMBINE_BYTES, peer)),
                byRank(peer -> calls.get(Counter.WAIT_NS, peer)),
                byExpert(local -> calls.get(Counter.SLOTS, local)));
        return lanes.stream().map(this::tallyOf).reduce(normalMode, Tally::plus);
    }

    private Tally tallyOf(LaneMemory lane) {
        LaneReport report = lane.report();
        LaneShape shape = lane.shape();
        long sentBytes = shape.row().bytes() + shape.scales().bytes();
        return new Tally(
                byRank(peer -> read(report.tokensFrom(peer)) * sentBytes),
                byRank(peer -> read(report.tokensFrom(peer)) * shape.token().bytes()),
                byRank(peer -> read(report.waitFor(0, peer)) + read(report.waitFor(1, peer))),
                byExpert(local -> read(report.slotsOf(local))));
    }

    private static long read(long counter) {
        return Memory.getLongAcquire(counter);
    }

    private long[] byRank(IntToLongFunction ofMember) {
        return members.byRank(
                IntStream.range(0, members.count()).mapToLong(ofMember).toArray());
    }

    private long[] byExpert(IntToLongFunction ofLocalExpert) {
        long[] slots = new long[placement.experts()];
        int[] held = placement.expertsOn(rank);
        for (int local = 0; local < held.length; local++) {
            slots[held[local]] += ofLocalExpert.applyAsLong(local);
        }
        return slots;
    }
}
