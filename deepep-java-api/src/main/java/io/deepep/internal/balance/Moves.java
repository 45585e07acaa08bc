package io.deepep.internal.balance;

import io.deepep.Placement;
import io.deepep.Placement.Move;
import io.deepep.Placement.Replica;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;

/** Finds the weights that members lack for a new placement, and a source for each. */
public final class Moves {
    private final Replicas sources;
    private final BitSet members;
    private final int[] sends;

    private Moves(Replicas sources, BitSet members, int ranks) {
        this.sources = sources;
        this.members = members;
        sends = new int[ranks];
    }

    /** {@code sources} are the replicas of {@code now}. */
    public static List<Move> between(Placement now, Placement next, Replicas sources, BitSet members) {
        var finder = new Moves(sources, members, now.ranks());
        List<Move> moves = new ArrayList<>();
        for (int rank : members.stream().toArray()) {
            int[] held = now.expertsOn(rank);
            int[] wanted = next.expertsOn(rank);
            for (int id = 0; id < wanted.length; id++) {
                if (id >= held.length || held[id] != wanted[id]) {
                    moves.add(new Move(wanted[id], finder.takeSource(wanted[id], rank), new Replica(rank, id)));
                }
            }
        }
        return List.copyOf(moves);
    }

    /** The receiver itself if it can be, and otherwise the holder that has had the least to send. */
    private Optional<Replica> takeSource(int expert, int receiver) {
        Optional<Replica> source = sources.of(expert).stream()
                .filter(replica -> members.get(replica.rank()))
                .min(Comparator.comparingInt(replica -> replica.rank() == receiver ? -1 : sends[replica.rank()]));
        source.filter(replica -> replica.rank() != receiver).ifPresent(replica -> sends[replica.rank()]++);
        return source;
    }
}
