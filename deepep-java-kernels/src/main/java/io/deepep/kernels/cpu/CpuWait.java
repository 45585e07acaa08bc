package io.deepep.kernels.cpu;

import io.deepep.kernels.Backoff;
import io.deepep.kernels.CallCounters;
import io.deepep.kernels.Cause;
import io.deepep.kernels.Failure;
import io.deepep.kernels.Fault;
import io.deepep.kernels.Inbox;
import io.deepep.kernels.Mailbox;
import io.deepep.kernels.Phase;
import java.util.List;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;

/** One sequence's waits for every rank's flag, and its giving up. wait.cuh is its twin. */
abstract class CpuWait {
    /** The time between looks for trouble, each of which reads a few words for every rank. */
    private static final long LOOK_INTERVAL_NS_PER_RANK = 50_000;

    final Windows windows;
    final Breaker breaker;
    final CallCounters counters;
    private final Mailbox mailbox;
    private final Backoff backoff;
    private final RollCall rollCall;
    private final long lane;

    long epoch;
    long operation;
    Phase phase = Phase.OPEN;

    /** @param lane its number, or {@link Failure#NO_LANE} */
    CpuWait(Windows windows, Breaker breaker, long lane) {
        this.windows = windows;
        this.breaker = breaker;
        this.lane = lane;
        mailbox = breaker.mailbox();
        counters = mailbox.counters(windows.layout());
        backoff = windows.backoff();
        rollCall = new RollCall(windows);
    }

    /** Whether what is awaited from a peer has come. If so, all that the peer wrote before is visible. */
    abstract boolean hasArrived(int peer);

    boolean hasLeft(int peer) {
        return mailbox.isGone(peer);
    }

    /** Adds to the time for which a peer has been missing. */
    void countWait(int peer, long nanos) {
        counters.add(CallCounters.Counter.WAIT_NS, peer, nanos);
    }

    private void countWaits(int firstMissing, long nanos) {
        for (int peer = firstMissing; peer < windows.ranks(); peer++) {
            if (peer == firstMissing || !hasArrived(peer)) {
                countWait(peer, nanos);
            }
        }
    }

    /** Whether the group is broken, or the host has just aborted it. */
    final boolean mustStop() {
        return breaker.isBroken() || (mailbox.isAborted() && givesUp(0));
    }

    /** False if the group broke instead. */
    final boolean awaitPeers() {
        long start = System.nanoTime();
        long lookInterval = LOOK_INTERVAL_NS_PER_RANK * windows.ranks();
        long nextLook = lookInterval;
        long before = 0;
        rollCall.startWait();
        for (int peer = 0; peer < windows.ranks(); peer++) {
            while (!hasArrived(peer)) {
                long waited = System.nanoTime() - start;
                countWaits(peer, waited - before);
                before = waited;
                if (waited >= nextLook) {
                    if (givesUp(waited)) {
                        return false;
                    }
                    nextLook = waited + lookInterval;
                }
                backoff.pause(waited);
            }
        }
        return true;
    }

    private boolean givesUp(long waitedNs) {
        // Departures are read first: a peer that left over another's failure has said so by then.
        boolean anyLost = false;
        for (int peer = 0; peer < windows.ranks(); peer++) {
            anyLost |= isLost(peer);
        }
        if (adoptPeerFailure()) {
            return true;
        }
        long timeoutNs = mailbox.timeoutNs();
        rollCall.attend(waitedNs, timeoutNs);
        if (mailbox.isAborted() || Thread.currentThread().isInterrupted()) {
            breakGroup(new Fault(Cause.ABORTED, 0, 0), List.of(windows.rank()));
        } else if (anyLost) {
            blame(new Fault(Cause.PEER_LOST, waitedNs, timeoutNs), peersThat(this::isLost));
        } else if (waitedNs >= timeoutNs && rollCall.isOver(waitedNs, timeoutNs)) {
            blame(new Fault(Cause.TIMEOUT, waitedNs, timeoutNs), causesOfTimeout());
        }
        return breaker.isBroken();
    }

    private boolean isLost(int peer) {
        return hasLeft(peer) && !hasArrived(peer);
    }

    /** A missing rank that answers is held up by another, which need not be missing here. */
    private List<Integer> causesOfTimeout() {
        List<Integer> missing = peersThat(peer -> !hasArrived(peer));
        List<Integer> silent = peersThat(rollCall::isSilent);
        if (missing.isEmpty() || silent.isEmpty()) {
            return missing;
        }
        List<Integer> both = missing.stream().filter(rollCall::isSilent).toList();
        return both.isEmpty() ? silent : both;
    }

    private List<Integer> peersThat(IntPredicate test) {
        return IntStream.range(0, windows.ranks()).filter(test).boxed().toList();
    }

    private void blame(Fault fault, List<Integer> ranks) {
        if (!ranks.isEmpty()) {
            breakGroup(fault, ranks);
        }
    }

    /** Breaks the group if a peer has given up, unless that was on a later call of normal mode than this one. */
    final boolean adoptPeerFailure() {
        for (int peer = 0; peer < windows.ranks(); peer++) {
            long record = windows.inboxFrom(peer) + Inbox.FAILURE;
            if (Failure.affects(record, lane, epoch)) {
                breaker.breakGroup(Failure.readFrom(record));
                return true;
            }
        }
        return false;
    }

    final void breakGroup(Fault fault, List<Integer> ranks) {
        breaker.breakGroup(failure(fault, ranks));
    }

    final Failure failure(Fault fault, List<Integer> ranks) {
        return new Failure(fault, lane, epoch, operation, phase, windows.rank(), ranks);
    }
}
