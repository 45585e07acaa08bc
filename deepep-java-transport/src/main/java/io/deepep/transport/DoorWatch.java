package io.deepep.transport;

import java.time.Duration;

/** Keeps a connection to one door, and reports when that door has closed. Confined to the event loop. */
final class DoorWatch {
    private static final Duration PAUSE = Duration.ofMillis(100);
    private static final byte[] KNOCK = new Note.Knock().encode();

    private final IoThread io;
    private final DoorCaller caller;
    private final Runnable onClosed;
    private boolean stopped;

    DoorWatch(IoThread io, DoorCaller caller, Runnable onClosed) {
        this.io = io;
        this.caller = caller;
        this.onClosed = onClosed;
    }

    /** The first knock is put off too, since ranks that close together would only be kept busy by it. */
    void start() {
        io.schedule(this::look, PAUSE.toNanos());
    }

    void stop() {
        stopped = true;
        caller.hangUp();
    }

    private void look() {
        if (stopped) {
            return;
        }
        if (caller.sign() == Door.Sign.CLOSED) {
            onClosed.run();
            return;
        }
        try {
            caller.send(KNOCK);
            caller.afterConnection(this::start);
        } catch (TransportException _) {
            // This rank's own door is closing.
        }
    }
}
