package io.deepep.transport;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.deepep.transport.Note.Application;
import io.deepep.transport.Note.Proposal;
import java.net.InetAddress;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.IntPredicate;
import org.jspecify.annotations.Nullable;

/**
 * A rank's say in who belongs to its group. It outlasts each group, and its door tells the others that the rank lives.
 * One thread at a time uses it, but any may close it.
 */
public final class Council implements AutoCloseable {
    /**
     * How to agree.
     *
     * @param patience how long to wait for members that are neither ready nor known to be dead
     * @param hasLeft whether a rank's connections to this one were seen to end
     * @param admits whether new ranks that are waiting get their places
     */
    public record Terms(Duration patience, IntPredicate hasLeft, boolean admits) {}

    /** The next group's ranks, ascending, and those of them that are new. */
    public record Agreement(List<Integer> members, List<Integer> newcomers, String venue) {}

    private final Site site;
    private final int rank;
    private final String settings;
    private final Noticeboard board;
    private final Lobby lobby;
    private final Set<String> doorsCalled = new HashSet<>();
    private @Nullable Door door;
    private @Nullable Thread meeting;
    private @Nullable Membership forming;
    private InetAddress address = InetAddress.getLoopbackAddress();
    private Roll roll = Roll.of(List.of());
    private boolean closed;

    /** @param settings what a new rank must have in common with the group */
    public Council(Site site, int rank, int ranks, String settings) {
        this.site = site;
        this.rank = rank;
        this.settings = settings;
        board = new Noticeboard(ranks);
        lobby = new Lobby(site, rank);
    }

    /** Returns what to give every rank's {@link #found}. */
    public synchronized byte[] openDoor(InetAddress reachable) {
        address = reachable;
        door = site.openDoor(address, board::post);
        return door.address().getBytes(UTF_8);
    }

    /** Starts with all ranks as members. */
    public void found(List<byte[]> doors) {
        roll = Roll.of(doors.stream().map(bytes -> new String(bytes, UTF_8)).toList());
    }

    /**
     * Agrees with the other members that can be reached on who forms the next group.
     *
     * @throws TransportException if this rank may not carry on
     */
    public Agreement agree(Terms terms) {
        lobby.close();
        rememberDoors();
        return adopt(new Muster(rank, roll, door(), board, terms, reserveVenue()).run());
    }

    /**
     * Waits until a group admits this rank in the place of a lost one.
     *
     * @param check takes the group's settings, and throws if they do not suit
     */
    public Agreement apply(Consumer<String> check, Duration timeout) {
        var deadline = new Deadline(timeout);
        Optional<Proposal> admission = Optional.empty();
        while (admission.isEmpty()) {
            Lobby.Welcome welcome = lobby.awaitWelcome(deadline);
            check.accept(welcome.settings());
            if (door == null) {
                var _ = openDoor(welcome.address());
            }
            doorsCalled.add(welcome.door());
            admission = applyAt(welcome.door(), deadline);
        }
        return adopt(admission.get());
    }

    /** Empty if that member has gone. */
    private Optional<Proposal> applyAt(String member, Deadline deadline) {
        String venue = reserveVenue();
        while (door().signOf(member) == Door.Sign.NONE) {
            door().send(member, new Application(rank, door().address(), venue).encode());
            board.pause();
            Optional<Proposal> admission = board.proposals().stream().findAny();
            if (admission.isPresent()) {
                return admission;
            }
            if (deadline.remainingNanos() == 0) {
                throw deadline.missedFor("the group to call admit while it lacks rank " + rank, List.of());
            }
        }
        return Optional.empty();
    }

    private synchronized String reserveVenue() {
        requireOpen();
        return site.reserveVenue(address);
    }

    private void requireOpen() {
        if (closed) {
            throw Failures.setup("This rank has closed its group", null);
        }
    }

    private Agreement adopt(Proposal proposal) {
        roll = proposal.roll();
        rememberDoors();
        return new Agreement(roll.members(), proposal.newcomers(), proposal.venue());
    }

    private void rememberDoors() {
        roll.holders().forEach(holder -> doorsCalled.add(holder.door()));
    }

    /** The members are numbered from 0 there, in their order. Until {@link #formed}, closing ends the membership too. */
    public Membership meet(Agreement agreement, Duration timeout) {
        List<Integer> members = agreement.members();
        startMeeting();
        Membership met = null;
        try {
            met = site.meetAt(agreement.venue(), members.indexOf(rank), members.size(), timeout);
            return met;
        } finally {
            endMeeting(met);
        }
    }

    private synchronized void startMeeting() {
        requireOpen();
        meeting = Thread.currentThread();
    }

    private synchronized void endMeeting(@Nullable Membership met) {
        meeting = null;
        forming = met;
        site.releaseVenue();
        if (closed) {
            var _ = Thread.interrupted(); // It came from close.
            endForming();
        }
    }

    private void endForming() {
        if (meeting != null) {
            meeting.interrupt();
        }
        if (forming != null) {
            forming.close();
        }
    }

    /** Notes that the group last agreed on has formed. */
    public synchronized void formed() {
        forming = null;
        roll = roll.formed();
        doorsCalled.forEach(door()::hangUp);
        doorsCalled.clear();
        List<Integer> members = roll.members();
        if (!closed
                && members.getFirst() == rank
                && members.size() < roll.holders().size()) {
            lobby.open(door().address(), settings);
        }
    }

    /** Whether a new rank waits at this one's door for a place that is free. */
    public boolean hasApplicant() {
        return board.applications().stream()
                .anyMatch(applicant -> !roll.holder(applicant.rank()).isMember());
    }

    private Door door() {
        if (door == null) {
            throw new IllegalStateException("The door is not open");
        }
        return door;
    }

    /** From then on the others know this rank to be dead. Bounded and idempotent. */
    @Override
    public synchronized void close() {
        closed = true;
        board.close();
        endForming();
        site.releaseVenue();
        lobby.close();
        if (door != null) {
            door.close();
        }
    }
}
