package io.deepep.internal;

import io.deepep.kernels.Backoff;
import io.deepep.kernels.Failure;
import io.deepep.kernels.LaneReport;
import io.deepep.kernels.Mailbox;
import io.deepep.kernels.Queue;
import java.util.Optional;

/** Waits for a rank's kernels on the host, and throws what they have reported. */
final class Health {
    /** A kernel's own deadline names the rank at fault, so it gets this much longer to fire first. */
    private static final long GRACE_NS = 2_000_000_000L;

    private final Node node;
    private final Mailbox mailbox;
    private final Lifetime lifetime;
    private final Backoff backoff;
    private volatile long stalledAfterNs;

    Health(Node node, Lifetime lifetime) {
        this.node = node;
        this.lifetime = lifetime;
        mailbox = node.backend().mailbox();
        int ranks = node.plan().ranksOnHost();
        backoff = node.far().isPresent() ? Backoff.betweenNodes(ranks) : Backoff.forRanks(ranks);
    }

    /** The deadline runs from the last sign of life of this rank's kernels. */
    void awaitIdle(Queue queue) {
        requireNotCapturing(queue);
        long start = System.nanoTime();
        long lastSign = start;
        long heartbeat = mailbox.heartbeat();
        while (!queue.isIdle()) {
            long now = System.nanoTime();
            if (lifetime.isClosed()) {
                throw Failures.aborted(node.publicRank());
            }
            if (heartbeat != mailbox.heartbeat()) {
                heartbeat = mailbox.heartbeat();
                lastSign = now;
            } else if (now - lastSign > mailbox.timeoutNs() + GRACE_NS) {
                stalledAfterNs = mailbox.timeoutNs();
                abort();
                throw Journal.failed(node.publicRank(), Failures.stalled(node.publicRank(), stalledAfterNs));
            }
            backoff.pause(now - start);
        }
    }

    static void requireNotCapturing(Queue queue) {
        if (queue.captureId() != Queue.NOT_CAPTURING) {
            throw new IllegalStateException(
                    "a call that synchronises cannot be captured in a graph; route with Routing.withCapacity");
        }
    }

    /** Peers learn of it from a waiting kernel if there is one, and otherwise from this rank's leaving. */
    void abort() {
        mailbox.abort();
        node.membership().close();
    }

    /** Makes the peers' waits end, unless a failure is on its way to them, which this rank's leaving must not overtake. */
    void abortUnlessBroken() {
        if (mailbox.broken().isEmpty()) {
            abort();
        }
    }

    /** Throws if the group is broken, or for the first call of normal mode that was refused. */
    void check() {
        requireUnbroken();
        throwIfPresent(mailbox.takeRefused());
    }

    /** As {@link #check()}, for a lane. */
    void check(LaneReport lane) {
        requireUnbroken();
        throwIfPresent(Failure.take(lane.refused()));
    }

    private void requireUnbroken() {
        if (stalledAfterNs != 0) {
            throw Failures.stalled(node.publicRank(), stalledAfterNs);
        }
        throwIfPresent(mailbox.broken());
        if (mailbox.isAborted() && !lifetime.isClosed()) {
            throw Failures.aborted(node.publicRank());
        }
    }

    private void throwIfPresent(Optional<Failure> failure) {
        if (failure.isPresent()) {
            Failure named = node.plan().members().inRanks(failure.get());
            throw Journal.failed(node.publicRank(), Failures.of(named, node.publicRank()));
        }
    }
}
