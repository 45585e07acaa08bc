package io.deepep.internal.stream;

import io.deepep.DataType;
import io.deepep.DeviceEvent;
import io.deepep.DeviceGraph;
import io.deepep.DeviceStream;
import io.deepep.Gating;
import io.deepep.GatingBackward;
import io.deepep.Quantization;
import io.deepep.Tensor;
import io.deepep.internal.call.GatingBackwardRequest;
import io.deepep.internal.call.GatingRequest;
import io.deepep.internal.call.Lease;
import io.deepep.internal.call.Lifetime;
import io.deepep.internal.call.StreamUses;
import io.deepep.internal.call.TensorView;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.Queue;
import io.deepep.kernels.QueueEvent;
import java.time.Duration;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.function.Consumer;

/**
 * The implementation of {@link DeviceStream} and of its events, which wraps one queue of the back end.
 *
 * @param work this stream's work outside a group's sequences, such as copies and gating
 * @param noteAwaited tells a sequence that the calling thread has waited for this stream
 * @param onClose does nothing for a group's own stream
 */
public record QueueStream(
        StreamServices services,
        Queue queue,
        StreamUses.Work work,
        Consumer<StreamOrder> noteAwaited,
        Lease lease,
        Runnable onClose)
        implements DeviceStream {

    public Lifetime lifetime() {
        return services.lifetime();
    }

    PendingWork pending() {
        return services.pending();
    }

    GraphLeases graphs() {
        return services.graphs();
    }

    public boolean isOpen() {
        return lease.isOpen();
    }

    @SuppressWarnings("ReferenceEquality")
    boolean belongsTo(Lifetime group) {
        return lifetime() == group;
    }

    void requireOpen() {
        lease.requireOpen("the stream");
    }

    void use(Runnable action) {
        requireOpen();
        lifetime().run(action);
    }

    @Override
    public long handle() {
        requireOpen();
        return queue.handle();
    }

    @Override
    public Tensor allocate(DataType type, int rows, int columns) {
        requireOpen();
        return lifetime().get(() -> services.allocate(queue, type, rows, columns));
    }

    @Override
    public void copy(Tensor from, Tensor to) {
        StreamCopies.copy(this, TensorView.from("from", from), TensorView.from("to", to));
    }

    @Override
    public void cast(Tensor from, Tensor to) {
        requireOpen();
        services.casts().cast(this, TensorView.from("from", from), TensorView.from("to", to));
    }

    @Override
    public void quantize(Quantization quantization, Tensor from, Tensor to, Tensor scales) {
        requireOpen();
        services.casts()
                .quantize(
                        this,
                        quantization,
                        TensorView.from("from", from),
                        TensorView.from("to", to),
                        TensorView.from("scales", scales));
    }

    @Override
    public void dequantize(Tensor from, Tensor scales, Tensor to) {
        requireOpen();
        services.casts()
                .dequantize(
                        this,
                        TensorView.from("from", from),
                        TensorView.from("scales", scales),
                        TensorView.from("to", to));
    }

    @Override
    public void gate(Gating gating) {
        requireOpen();
        services.gates().forward(this, (GatingRequest) gating);
    }

    @Override
    public void gateBackward(GatingBackward backward) {
        requireOpen();
        services.gates().backward(this, (GatingBackwardRequest) backward);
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
        return lifetime().get(() -> {
            QueueEvent queueEvent = services.backend().newEvent(timed);
            Event event = new Event(
                    lifetime(), queueEvent, timed, queue.captureId(), lifetime().lease(queueEvent::close));
            queue.record(queueEvent);
            return event;
        });
    }

    @Override
    public void waitFor(DeviceEvent event) {
        use(() -> {
            QueueEvent queueEvent = Event.queueEventOf(event);
            long capture = queue.captureId();
            if (capture != Queue.NOT_CAPTURING && capture != ((Event) event).capture) {
                throw new IllegalStateException(
                        "waiting for an event from outside the capture cannot be captured in a graph");
            }
            Lease held = ((Event) event).lease;
            held.retain("the event");
            try {
                queue.waitFor(queueEvent);
            } finally {
                held.release();
            }
        });
    }

    @Override
    public void await() {
        requireOpen();
        lifetime().enterOrThrow();
        try {
            services.owner().awaitIdle(queue);
            services.orders().forEach(noteAwaited);
        } catch (BackendException e) {
            throw lifetime().failure(e);
        } finally {
            lifetime().exit();
        }
    }

    @Override
    public DeviceGraph capture(Runnable work) {
        requireOpen();
        return lifetime().get(() -> new QueueGraph(this, work));
    }

    @Override
    public OptionalLong captureId() {
        requireOpen();
        lifetime().enterOrThrow();
        try {
            long capture = queue.captureId();
            return capture == Queue.NOT_CAPTURING ? OptionalLong.empty() : OptionalLong.of(capture);
        } catch (BackendException e) {
            throw lifetime().failure(e);
        } finally {
            lifetime().exit();
        }
    }

    @Override
    public void checkBeforeReplay(Runnable check) {
        Objects.requireNonNull(check, "check");
        if (graphs().hasOwnCapture()) {
            captureId().ifPresent(capture -> graphs().addCheck(capture, check));
        }
    }

    @Override
    public void close() {
        onClose.run();
    }

    @Override
    public String toString() {
        return "stream 0x%x".formatted(queue.handle());
    }

    private record Event(Lifetime lifetime, QueueEvent queueEvent, boolean timed, long capture, Lease lease)
            implements DeviceEvent {
        static QueueEvent queueEventOf(DeviceEvent event) {
            if (!(event instanceof Event own)) {
                throw new IllegalArgumentException("the event must come from DeviceStream.record");
            }
            own.lease.requireOpen("the event");
            return own.queueEvent;
        }

        @Override
        public Duration since(DeviceEvent earlier) {
            if (!timed || (earlier instanceof Event other && !other.timed)) {
                throw new IllegalArgumentException("an event has no timestamp; record it with recordTimed");
            }
            if (capture != Queue.NOT_CAPTURING
                    || (earlier instanceof Event other && other.capture != Queue.NOT_CAPTURING)) {
                throw new IllegalArgumentException("an event has no timestamp, since it was recorded in a capture");
            }
            return lifetime.get(() -> {
                QueueEvent start = queueEventOf(earlier);
                return lease.during("the event", () -> ((Event) earlier).lease.during("the event", () -> since(start)));
            });
        }

        private Duration since(QueueEvent start) {
            if (!queueEvent.isReached() || !start.isReached()) {
                throw new IllegalStateException("a stream has not passed its event yet; await it first");
            }
            return Duration.ofNanos(queueEvent.nanosSince(start));
        }

        @Override
        public void close() {
            lease.close();
        }
    }
}
