package io.deepep.internal.balance;

import java.util.Arrays;
import java.util.BitSet;
import java.util.Comparator;
import java.util.List;
import java.util.PrimitiveIterator;
import java.util.stream.IntStream;

/** Where the experts lie now, and ways to leave more of them there. */
final class Homes {
    private static final int VACANT = -1;

    private record Overlap(int packed, int home, int experts) {}

    private final int[][] present;
    private final BitSet[] atHome;

    Homes(int[][] present) {
        this.present = present;
        atHome = Arrays.stream(present).map(held -> setOf(Arrays.stream(held))).toArray(BitSet[]::new);
    }

    /** How many ranks hold each expert. */
    int[] copies(int experts) {
        int[] copies = new int[experts];
        Arrays.stream(atHome).flatMapToInt(BitSet::stream).forEach(expert -> copies[expert]++);
        return copies;
    }

    /** The replicas whose weights would have to come from another rank. */
    long strangers(Packing packing) {
        return IntStream.range(0, present.length)
                .flatMap(rank -> packing.expertsOn(rank).filter(expert -> !atHome[rank].get(expert)))
                .count();
    }

    /** The same sets of experts, each on the rank that has the most of it and is not yet taken. */
    Packing renumber(Packing packing) {
        int[][] table = new int[present.length][];
        var placed = new BitSet();
        for (Overlap overlap : overlaps(packing)) {
            if (table[overlap.home()] == null && !placed.get(overlap.packed())) {
                table[overlap.home()] = packing.expertsOn(overlap.packed()).toArray();
                placed.set(overlap.packed());
            }
        }
        for (int rank = 0; rank < table.length; rank++) {
            if (table[rank] == null) {
                table[rank] = packing.expertsOn(placed.nextClearBit(0)).toArray();
                placed.set(placed.nextClearBit(0));
            }
        }
        return Filling.around(table, packing.problem(), packing.copies());
    }

    /** Largest first. */
    private List<Overlap> overlaps(Packing packing) {
        return IntStream.range(0, present.length)
                .boxed()
                .<Overlap>mapMulti((packed, found) -> {
                    int[] experts = packing.expertsOn(packed).toArray();
                    for (int home = 0; home < present.length; home++) {
                        int shared = countAtHome(experts, home);
                        if (shared > 0) {
                            found.accept(new Overlap(packed, home, shared));
                        }
                    }
                })
                .sorted(Comparator.comparingInt(overlap -> -overlap.experts()))
                .toList();
    }

    private int countAtHome(int[] experts, int rank) {
        int count = 0;
        for (int expert : experts) {
            count += atHome[rank].get(expert) ? 1 : 0;
        }
        return count;
    }

    /** Swaps replicas back to where they lie now, wherever that takes no rank's load above {@code limit}. */
    Packing bringBack(Packing packing, long limit) {
        for (int slot = 0; slot < packing.slots(); slot++) {
            for (int home = 0; home < present.length && isAway(packing, slot); home++) {
                if (atHome[home].get(packing.expertIn(slot)) && !packing.holds(home, packing.expertIn(slot))) {
                    swapWithin(limit, packing, slot, home);
                }
            }
        }
        return packing;
    }

    private void swapWithin(long limit, Packing packing, int slot, int home) {
        for (int other = packing.firstSlot(home); other < packing.firstSlot(home + 1); other++) {
            long gain = packing.share(packing.expertIn(slot)) - packing.share(packing.expertIn(other));
            boolean fits = packing.load(home) + gain <= limit && packing.load(packing.rankOf(slot)) - gain <= limit;
            if (fits && isAway(packing, other) && packing.canSwap(slot, other)) {
                packing.swap(slot, other);
                return;
            }
        }
    }

    private boolean isAway(Packing packing, int slot) {
        return !atHome[packing.rankOf(slot)].get(packing.expertIn(slot));
    }

    /** A rank's experts by local id. Those that it has now keep theirs, unless the list becomes too short for that. */
    int[] arrange(Packing packing, int rank) {
        BitSet waiting = setOf(packing.expertsOn(rank));
        int[] list = new int[waiting.cardinality()];
        Arrays.fill(list, VACANT);
        for (int id = 0; id < Math.min(list.length, present[rank].length); id++) {
            if (waiting.get(present[rank][id])) {
                list[id] = present[rank][id];
                waiting.clear(list[id]);
            }
        }
        PrimitiveIterator.OfInt newcomers = waiting.stream().iterator();
        return Arrays.stream(list)
                .map(expert -> expert == VACANT ? newcomers.nextInt() : expert)
                .toArray();
    }

    private static BitSet setOf(IntStream experts) {
        return experts.collect(BitSet::new, BitSet::set, BitSet::or);
    }
}
