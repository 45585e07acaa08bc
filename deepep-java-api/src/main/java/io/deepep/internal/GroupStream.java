package io.deepep.internal;

import io.deepep.DeviceEvent;
import io.deepep.DeviceGraph;
import io.deepep.DeviceStream;
import io.deepep.Gating;
import io.deepep.GatingBackward;
import io.deepep.Tensor;
import io.deepep.kernels.Backend;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.Marker;
import io.deepep.kernels.Plane;
import io.deepep.kernels.Queue;
import java.lang.ref.Reference;
import java.time.Duration;
import java.util.List;

/** A queue as users see it, with its events. */
record GroupStream(
        Backend backend,
        Lifetime lifetime,
        Health health,
        List<StreamOrder> orders,
        PendingWork pending,
        Gatekeeper gatekeeper,
        Queue queue,
        Lifetime.Lease lease,
        boolean closeable)
        implements DeviceStream {

    boolean isOpen() {
        return lease.isOpen();
    }

    @SuppressWarnings("ReferenceEquality")
    boolean belongsTo(Lifetime group) {
        return lifetime == group;
    }

    void requireOpen() {
        lease.requireOpen("the stream");
    }

    void use(Runnable action) {
        requireOpen();
        lifetime.run(action);
    }

    @Override
    public long handle() {
        requireOpen();
        return queue.handle();
    }

    @Override
    public void copy(Tensor from, Tensor to) {
        TensorView source = TensorView.from("from", from);
        TensorView target = TensorView.from("to", to);
        if (source.type() != target.type() || source.rows() != target.rows() || source.columns() != target.columns()) {
            throw new IllegalArgumentException(
                    "cannot copy %s to %s: type and shape must be the same".formatted(from, to));
        }
        if (source.hasAdjacentColumns() && target.hasAdjacentColumns()) {
            copyRows(source, target);
        } else if (source.transposed().hasAdjacentColumns()
                && target.transposed().hasAdjacentColumns()) {
            copyRows(source.transposed(), target.transposed());
        } else {
            throw new IllegalArgumentException("cannot copy between a transposed tensor and one that is not");
        }
    }

    private void copyRows(TensorView source, TensorView target) {
        Plane from = source.plane("from", false);
        Plane to = target.plane("to", true);
        if (source.isEmpty()) {
            return;
        }
        if (!backend.isGpu() && (from.onGpu() || to.onGpu())) {
            throw new IllegalArgumentException(
                    "cannot copy %s to %s: the group runs on the CPU".formatted(source, target));
        }
        use(() -> {
            if (!from.onGpu() || !to.onGpu()) {
                health.awaitIdle(queue);
            }
            try {
                queue.copy(from, to, source.rows());
                pending.add(queue);
            } finally {
                Reference.reachabilityFence(source);
                Reference.reachabilityFence(target);
            }
        });
    }

    @Override
    public void gate(Gating gating) {
        requireOpen();
        gatekeeper.forward(queue, (GatingRequest) gating);
    }

    @Override
    public void gateBackward(GatingBackward backward) {
        requireOpen();
        gatekeeper.backward(queue, (GatingBackwardRequest) backward);
    }

    @Override
    public DeviceEvent record() {
        return record(false);
    }

    @Override
    public DeviceEvent recordTimed() {
        return record(true);
    }

    private DeviceEvent record(boolean timed) {
        requireOpen();
        return lifetime.get(() -> {
            Marker marker = backend.newMarker(timed);
            Event event = new Event(lifetime, marker, timed, lifetime.lease(marker::close));
            queue.record(marker);
            return event;
        });
    }

    @Override
    public void waitFor(DeviceEvent event) {
        use(() -> queue.waitFor(Event.markerOf(event)));
    }

    @Override
    public void await() {
        requireOpen();
        lifetime.enterOrThrow();
        try {
            health.awaitIdle(queue);
        } catch (BackendException e) {
            throw Failures.of(e);
        } finally {
            lifetime.exit();
        }
    }

    @Override
    public DeviceGraph capture(Runnable work) {
        requireOpen();
        return lifetime.get(() -> new GroupGraph(this, work));
    }

    @Override
    public void close() {
        if (closeable) {
            lease.close();
        }
    }

    @Override
    public String toString() {
        return "stream 0x%x".formatted(queue.handle());
    }

    private record Event(Lifetime lifetime, Marker marker, boolean timed, Lifetime.Lease lease) implements DeviceEvent {
        static Marker markerOf(DeviceEvent event) {
            if (!(event instanceof Event own)) {
                throw new IllegalArgumentException("the event must come from DeviceStream.record");
            }
            own.lease.requireOpen("the event");
            return own.marker;
        }

        @Override
        public Duration since(DeviceEvent earlier) {
            if (!timed || (earlier instanceof Event other && !other.timed)) {
                throw new IllegalArgumentException("an event has no timestamp; record it with recordTimed");
            }
            return lifetime.get(() -> {
                if (!markerOf(this).isReached() || !markerOf(earlier).isReached()) {
                    throw new IllegalStateException("a stream has not passed its event yet; await it first");
                }
                return Duration.ofNanos(marker.nanosSince(markerOf(earlier)));
            });
        }

        @Override
        public void close() {
            lease.close();
        }
    }
}
