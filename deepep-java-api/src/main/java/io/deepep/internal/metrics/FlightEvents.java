package io.deepep.internal.metrics;

import io.deepep.ExpertGroup;
import io.deepep.GroupStatistics;
import io.deepep.MoeException;
import io.deepep.internal.config.Members;
import java.time.Duration;
import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Description;
import jdk.jfr.Event;
import jdk.jfr.FlightRecorder;
import jdk.jfr.Label;
import jdk.jfr.Name;
import jdk.jfr.Period;
import jdk.jfr.StackTrace;
import jdk.jfr.Timespan;

/**
 * The library's events for Java Flight Recorder. No event class is loaded before a recorder exists, because that would
 * start one.
 */
@SuppressWarnings("UnusedVariable") // The recorder reads the fields.
final class FlightEvents {
    private FlightEvents() {}

    @Category("deepep-java")
    abstract static class RankEvent extends Event {
        @Label("Rank")
        int rank;
    }

    @Name("io.deepep.GroupFormed")
    @Label("Group Formed")
    static final class GroupFormed extends RankEvent {
        @Label("Method")
        String method = "";

        @Label("Members")
        String members = "";

        @Label("Time Taken")
        @Timespan
        long took;
    }

    @Name("io.deepep.Failure")
    @Label("Failure")
    static final class Failed extends RankEvent {
        @Label("Kind")
        String kind = "";

        @Label("Ranks Concerned")
        String ranks = "";

        @Label("Message")
        String message = "";
    }

    @Name("io.deepep.Peer")
    @Label("Peer")
    @Description("Totals since the group was formed")
    @Period("1 s")
    @StackTrace(false)
    static final class PeerTotals extends RankEvent {
        @Label("Peer")
        int peer;

        @Label("Dispatched Here")
        @DataAmount
        long dispatchBytes;

        @Label("Combined From Here")
        @DataAmount
        long combineBytes;

        @Label("Waited For")
        @Timespan
        long waited;

        @Label("Slow")
        boolean slow;
    }

    @Name("io.deepep.ExpertLoad")
    @Label("Expert Load")
    @Description("Totals since the group was formed")
    @Period("5 s")
    @StackTrace(false)
    static final class ExpertLoad extends RankEvent {
        @Label("Set of Experts")
        int set;

        @Label("Expert")
        int expert;

        @Label("Slots")
        long slots;
    }

    static void formed(ExpertGroup group, String how, Duration took) {
        if (FlightRecorder.isInitialized()) {
            var event = new GroupFormed();
            event.rank = group.rank();
            event.method = how;
            event.members = group.members().toString();
            event.took = took.toNanos();
            event.commit();
        }
    }

    static void failed(int rank, MoeException failure) {
        if (FlightRecorder.isInitialized()) {
            var event = new Failed();
            event.rank = rank;
            event.kind = failure.kind().name();
            event.ranks = failure.ranks().toString();
            event.message = String.valueOf(failure.getMessage());
            event.commit();
        }
    }

    static void peers(int rank, Members members, GroupStatistics statistics) {
        int slow = statistics.slowRank().orElse(-1);
        for (int peer : members.ranks()) {
            var event = new PeerTotals();
            event.rank = rank;
            event.peer = peer;
            event.dispatchBytes = statistics.dispatchBytes(peer);
            event.combineBytes = statistics.combineBytes(peer);
            event.waited = statistics.waitedFor(peer).toNanos();
            event.slow = peer == slow;
            event.commit();
        }
    }

    static void experts(int rank, GroupStatistics statistics) {
        statistics.expertLoadBySet().forEach((set, load) -> experts(rank, set, load));
    }

    private static void experts(int rank, int set, long[] load) {
        for (int expert = 0; expert < load.length; expert++) {
            if (load[expert] != 0) {
                var event = new ExpertLoad();
                event.rank = rank;
                event.set = set;
                event.expert = expert;
                event.slots = load[expert];
                event.commit();
            }
        }
    }
}
