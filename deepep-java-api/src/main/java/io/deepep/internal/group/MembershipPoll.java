package io.deepep.internal.group;

import io.deepep.ExpertGroup;
import io.deepep.ExpertSet;
import io.deepep.MoeConfig;
import io.deepep.MoeException;
import io.deepep.MoeException.Kind;
import io.deepep.MoeException.Remedy;
import io.deepep.internal.config.Members;
import io.deepep.transport.Ranks;
import io.deepep.transport.recovery.MembershipCoordinator;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.LongFunction;
import java.util.stream.IntStream;

/**
 * What the members tell each other in {@code admit} and {@code leave}. Every rank gets the same outcome.
 *
 * @param anyWaits whether a rank has asked any member for admission
 * @param leaving the members that called {@code leave}
 * @param objection the error for those members, if they must stay because an expert would be lost with them
 */
record MembershipPoll(boolean anyWaits, List<Integer> leaving, Optional<MoeException> objection) {
    private static final long WAITS = 1;
    private static final long LEAVES = 2;
    private static final long NONE = -1;

    /** Takes the poll. {@code exchange} sends this rank's vote, and returns each member's by index. */
    static MembershipPoll take(
            ExpertGroup group, MembershipCoordinator coordinator, boolean leaves, LongFunction<long[]> exchange) {
        var members = new Members(group.members(), group.ranks());
        Runnable refusal = coordinator.refusalOfTakenNumbers();
        long[] votes = exchange.apply((coordinator.hasRejoinRequest() ? WAITS : 0) | (leaves ? LEAVES : 0));
        boolean anyWaits = Arrays.stream(votes).anyMatch(vote -> (vote & WAITS) != 0);
        List<Integer> leaving = IntStream.range(0, votes.length)
                .filter(index -> (votes[index] & LEAVES) != 0)
                .mapToObj(members::rankAt)
                .toList();
        if (leaving.isEmpty()) {
            refusal.run();
            return new MembershipPoll(anyWaits, leaving, Optional.empty());
        }
        // Each rank closes its sets for itself, so the ranks may not all find the same.
        long[] found = exchange.apply(firstExpertLost(group.expertSets(), members.without(leaving)));
        return new MembershipPoll(
                anyWaits,
                leaving,
                Arrays.stream(found)
                        .filter(code -> code != NONE)
                        .boxed()
                        .findFirst()
                        .map(code -> objection(leaving, code)));
    }

    /** Returns a code for the first expert that members hold, but none of those that stay. It is not lost if none stays. */
    private static long firstExpertLost(List<ExpertSet> sets, Members staying) {
        return sets.stream()
                .filter(_ -> staying.count() > 0)
                .flatMapToLong(set -> {
                    Set<Integer> lostAlready = Set.copyOf(set.lostExperts());
                    return staying.lostExperts(set.placement()).stream()
                            .filter(expert -> !lostAlready.contains(expert))
                            .mapToLong(expert -> (long) set.number() * MoeConfig.MAX_EXPERTS + expert);
                })
                .findFirst()
                .orElse(NONE);
    }

    private static MoeException objection(List<Integer> leaving, long code) {
        String message = "%s cannot leave: no rank that stays holds expert %d of set %d"
                .formatted(Ranks.name(leaving), code % MoeConfig.MAX_EXPERTS, code / MoeConfig.MAX_EXPERTS);
        if (code < MoeConfig.MAX_EXPERTS) {
            message += ", the default set; if nothing uses that set, move its experts with the group's setPlacement";
        }
        return new MoeException(Kind.BAD_INPUT, Remedy.CONTINUE, leaving, message, null);
    }

    /** Returns whether the members must form a new group. */
    boolean changesMembers() {
        return leaving.isEmpty() ? anyWaits : objection.isEmpty();
    }
}
