package io.deepep.transport;

import io.deepep.transport.Note.Application;
import io.deepep.transport.Note.Proposal;
import io.deepep.transport.Note.Ready;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** The notes that a rank's door has taken, and the pace at which ranks repeat theirs. Thread-safe. */
final class Noticeboard {
    private static final int SHORTEST_TICK_MILLIS = 50;
    private static final int TICKS_FRESH = 40;

    private record Dated<T>(T note, long nanos) {}

    private final Map<String, Dated<Ready>> ready = new HashMap<>();
    private final Map<String, Dated<Application>> applications = new HashMap<>();
    private final Map<Integer, Proposal> proposals = new HashMap<>();
    private final Duration tick;
    private boolean urgent;
    private boolean closed;

    Noticeboard(int ranks) {
        tick = Duration.ofMillis(Math.max(SHORTEST_TICK_MILLIS, ranks));
    }

    Duration tick() {
        return tick;
    }

    synchronized void post(byte[] bytes) {
        long now = System.nanoTime();
        switch (Note.decode(bytes)) {
            case Note.Knock() -> {}
            case Ready note -> ready.put(note.door(), new Dated<>(note, now));
            case Application note -> applications.put(note.door(), new Dated<>(note, now));
            case Proposal note -> {
                proposals.put(note.leader(), note);
                urgent = true;
                notifyAll();
            }
        }
    }

    /** Ranks that still mean what they said will say it again. */
    synchronized void forgetWhoWasReady() {
        ready.clear();
    }

    synchronized List<Ready> ready() {
        return fresh(ready);
    }

    synchronized List<Application> applications() {
        return fresh(applications);
    }

    private <T> List<T> fresh(Map<String, Dated<T>> notes) {
        long now = System.nanoTime();
        notes.values().removeIf(dated -> now - dated.nanos() > TICKS_FRESH * tick.toNanos());
        return notes.values().stream().map(Dated::note).toList();
    }

    /** Each leader's latest. */
    synchronized List<Proposal> proposals() {
        return List.copyOf(proposals.values());
    }

    /** Waits for a tick or a proposal, and throws once closed or interrupted. */
    synchronized void pause() {
        var deadline = new Deadline(tick);
        try {
            while (!urgent && !closed && deadline.remainingNanos() > 0) {
                TimeUnit.NANOSECONDS.timedWait(this, deadline.remainingNanos());
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw Failures.setup("Interrupted while waiting for the other ranks", e);
        }
        urgent = false;
        if (closed) {
            throw Failures.setup("This rank has closed its group", null);
        }
    }

    synchronized void close() {
        closed = true;
        notifyAll();
    }
}
