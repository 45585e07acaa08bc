package io.deepep.internal.stream;

import io.deepep.MoeException;
import io.deepep.MoeException.Kind;
import io.deepep.MoeException.Remedy;
import io.deepep.internal.call.Failures;
import io.deepep.internal.call.Lifetime;
import io.deepep.internal.join.RankContext;
import io.deepep.internal.metrics.EventLog;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.Backoff;
import io.deepep.kernels.Queue;
import io.deepep.kernels.layout.FailureRecord;
import io.deepep.kernels.layout.FaultCause;
import io.deepep.kernels.layout.HostStatus;
import io.deepep.kernels.layout.LaneReport;
import io.deepep.kernels.layout.RouteMemory;
import io.deepep.kernels.layout.TensorDescriptor;
import io.deepep.kernels.layout.WindowLayout;
import io.deepep.transport.Ranks;
import io.deepep.transport.TransportException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongPredicate;
import org.jspecify.annotations.Nullable;

/**
 * Waits on the host for a rank's kernels, and throws the failures that they have recorded. Any thread may call it.
 *
 * <p>A <i>refusal</i> is a call that all ranks skipped because one of them had bad input. An exception may tell the
 * caller to continue only if every rank gets it at the same point. One that only this rank gets breaks the group,
 * because dropping work here would pair the peers' next calls with the wrong calls of this rank.
 */
public final class FailureMonitor {
    /**
     * How much longer than the timeout the host waits. A kernel's own deadline names the rank at fault, so it should
     * expire first.
     */
    private static final long GRACE_NS = 2_000_000_000L;

    /** How long a wait for a report goes without calling the driver. */
    private static final long REPORT_ONLY_NS = 1_000_000;

    private final RankContext context;
    private final HostStatus hostStatus;
    private final Lifetime lifetime;
    private final Backoff backoff;

    /** The reason why the host broke the group, if it did so before any kernel did. */
    private volatile @Nullable MoeException ownFailure;

    private volatile boolean brokenWasReported;
    private final AtomicLong refusedCalls = new AtomicLong();

    public FailureMonitor(RankContext context, Lifetime lifetime) {
        this.context = context;
        this.lifetime = lifetime;
        hostStatus = context.backend().hostStatus();
        int ranks = context.plan().ranksOnHost();
        backoff = context.internodeLinks().isPresent() ? Backoff.betweenNodes(ranks) : Backoff.forRanks(ranks);
    }

    /**
     * Waits until a queue is idle. The timeout counts from the last heartbeat of this rank's kernels, so long work does
     * not trip it.
     */
    public void awaitIdle(Queue queue) {
        requireNotCapturing(queue);
        await(_ -> queue.isIdle());
    }

    /**
     * Works like {@link #awaitIdle}, but ends as soon as a kernel on the queue has filled the report. A long wait also
     * asks the queue, because only that reveals an error of the device.
     */
    public void awaitReport(RouteMemory.Report report, Queue queue) {
        await(waitedNs -> report.isReady() || (waitedNs > REPORT_ONLY_NS && queue.isIdle()));
    }

    /** {@code isOver} is given the nanoseconds waited so far. */
    private void await(LongPredicate isOver) {
        long start = System.nanoTime();
        long lastHeartbeatNs = start;
        long heartbeat = hostStatus.heartbeat();
        for (long now = start; !isOver.test(now - start); ) {
            now = System.nanoTime();
            if (lifetime.isClosed()) {
                throw Failures.aborted(context.publicRank());
            }
            if (Thread.currentThread().isInterrupted()) {
                throw breakGroup(Failures.interrupted(context.publicRank()));
            }
            if (heartbeat != hostStatus.heartbeat()) {
                heartbeat = hostStatus.heartbeat();
                lastHeartbeatNs = now;
            } else if (now - lastHeartbeatNs > hostStatus.timeoutNs() + GRACE_NS) {
                throw breakGroup(Failures.stalled(context.publicRank(), hostStatus.timeoutNs()));
            }
            backoff.pause(now - start);
        }
    }

    /** Waits for all members through the control connection, which needs no kernel. */
    public void awaitMembersOnHost() {
        try {
            context.membership().allGather(new byte[0], Duration.ofNanos(hostStatus.timeoutNs()));
        } catch (TransportException e) {
            requireUnbroken();
            if (Thread.currentThread().isInterrupted()) {
                throw breakGroup(Failures.interrupted(context.publicRank()));
            }
            List<Integer> missing =
                    e.ranks().stream().map(context.plan().members()::rankAt).toList();
            boolean isLate = e.reason() == TransportException.Reason.TIMEOUT;
            String message = "%s %s the host barrier"
                    .formatted(
                            missing.isEmpty() ? "a rank" : Ranks.name(missing),
                            isLate ? "did not arrive in time at" : "left before");
            throw breakGroup(
                    new MoeException(isLate ? Kind.TIMEOUT : Kind.PEER_LOST, Remedy.RECOVER, missing, message, e));
        }
    }

    /** Throws if a call that synchronises is made while the queue is being captured. */
    public static void requireNotCapturing(Queue queue) {
        if (queue.captureId() != Queue.NOT_CAPTURING) {
            throw new IllegalStateException(
                    "a call that synchronises cannot be captured in a graph; route with Routing.withCapacity");
        }
    }

    /**
     * Breaks the group. Peers learn of it from one of this rank's waiting kernels if there is one, and otherwise from
     * this rank's leaving.
     */
    public void abort() {
        hostStatus.abort();
        context.membership().leave();
    }

    /**
     * Aborts, so that the peers' waits end. If a kernel has already broken the group, its record of the failure is on
     * its way to them, and this rank's leaving must not overtake it.
     */
    public void abortUnlessBroken() {
        if (hostStatus.broken().isEmpty()) {
            abort();
        }
    }

    /**
     * Marks the group as broken in the window, if the host has aborted it. A lane on a GPU looks at the host's abort
     * flag only when it has to wait, so its sends would otherwise go on. The mark is made by copying a word that is
     * never 0, the window's own address.
     */
    public void publishAbort(Queue queue) {
        if (hostStatus.isAborted() && context.backend().isGpu() && queue.captureId() == Queue.NOT_CAPTURING) {
            long ownAddress = context.window() + context.layout().windows() + (long) context.rank() * Long.BYTES;
            queue.copy(word(ownAddress), word(context.window() + WindowLayout.STATE_BROKEN), 1);
        }
    }

    private TensorDescriptor word(long address) {
        return context.inWindow(address, Long.BYTES, 1, Long.BYTES);
    }

    void abortIfPeersExist() {
        if (context.layout().ranks() > 1) {
            abortUnlessBroken();
        }
    }

    private MoeException breakGroup(MoeException failure) {
        if (isHealthy()) {
            ownFailure = failure;
        }
        abortUnlessBroken();
        brokenWasReported = true;
        return EventLog.failed(context.publicRank(), failure);
    }

    private boolean isHealthy() {
        return !hostStatus.isAborted() && hostStatus.broken().isEmpty();
    }

    /**
     * Returns the exception for a failure that the peers do not get at this point, and breaks the group. A rank without
     * peers may continue.
     */
    MoeException failLocally(Kind kind, Remedy remedy, List<Integer> ranks, String message, @Nullable Throwable cause) {
        return context.layout().ranks() == 1 && isHealthy()
                ? new MoeException(kind, Remedy.CONTINUE, ranks, message, cause)
                : breakGroup(new MoeException(kind, remedy, ranks, message, cause));
    }

    /**
     * Returns the exception for a failure of the back end. A lack of memory is known only here, so it also breaks the
     * group.
     */
    public MoeException deviceFailed(BackendException e) {
        return e.isOutOfMemory()
                ? failLocally(
                        Kind.OUT_OF_MEMORY,
                        Remedy.RECOVER,
                        List.of(context.publicRank()),
                        String.valueOf(e.getMessage()),
                        e)
                : Failures.of(e);
    }

    /**
     * Throws if the group is broken, or for the first refusal of a call of normal mode. All ranks must check at this
     * point.
     */
    public void check() {
        check(true);
    }

    /**
     * Works like {@link #check()}. Unless all ranks are known to learn of a refusal at this point, a refusal breaks the
     * group.
     */
    public void check(boolean seenByAllRanks) {
        requireUnbroken();
        try {
            throwRefusal(hostStatus.takeRefused(), seenByAllRanks);
        } catch (MoeException refusal) {
            refusedCalls.incrementAndGet();
            throw refusal;
        }
    }

    /** Returns how many refusals {@link #check(boolean)} has thrown. */
    public long refusedCalls() {
        return refusedCalls.get();
    }

    /** Works like {@link #check(boolean)}, for the refusals of a lane. */
    public void check(LaneReport lane, boolean seenByAllRanks) {
        requireUnbroken();
        throwRefusal(FailureRecord.take(lane.refused()), seenByAllRanks);
    }

    /** A call that finds its operands closed because the group was closed after it began ends as a waiting call would. */
    public RuntimeException abortedIfClosed(IllegalStateException refusal) {
        return lifetime.isClosed() ? Failures.aborted(context.publicRank()) : refusal;
    }

    public boolean hasRefusal() {
        return hostStatus.hasRefused();
    }

    /** Returns whether the group is broken, and a call has already thrown to say so. */
    public boolean isKnownToBeBroken() {
        return brokenWasReported;
    }

    public void requireUnbroken() {
        if (ownFailure == null && isHealthy()) {
            return;
        }
        MoeException failure = whyBroken();
        if (failure != null) {
            brokenWasReported = true;
            throw failure;
        }
    }

    private @Nullable MoeException whyBroken() {
        MoeException own = ownFailure;
        if (own != null) {
            return new MoeException(own.kind(), own.remedy(), own.ranks(), String.valueOf(own.getMessage()), own);
        }
        Optional<FailureRecord> broken = hostStatus.broken();
        if (broken.isEmpty()) {
            return lifetime.isClosed() ? null : Failures.aborted(context.publicRank());
        }
        MoeException failure = exceptionOf(broken.get());
        if (failure.kind() == Kind.ABORTED
                && broken.get().fault().cause() == FaultCause.ABORTED
                && !hostStatus.isAborted()) {
            // Only an interrupt makes a wait on the CPU end as aborted when the host has not aborted.
            failure = Failures.interrupted(context.publicRank());
        }
        return EventLog.failed(context.publicRank(), failure);
    }

    private void throwRefusal(Optional<FailureRecord> refusal, boolean seenByAllRanks) {
        if (refusal.isEmpty()) {
            return;
        }
        MoeException failure = exceptionOf(refusal.get());
        if (seenByAllRanks) {
            if (CpuReplays.defers(EventLog.failed(context.publicRank(), failure))) {
                return;
            }
            throw failure;
        }
        String message = failure.getMessage()
                + "; other ranks may learn of it at another point, so call synchronize first to keep the group";
        throw failLocally(failure.kind(), Remedy.RECOVER, failure.ranks(), message, null);
    }

    private MoeException exceptionOf(FailureRecord failure) {
        return Failures.of(context.plan().members().inRanks(failure), context.publicRank());
    }
}
