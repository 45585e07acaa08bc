package io.deepep.internal;

import jdk.jfr.FlightRecorder;
import jdk.jfr.FlightRecorderListener;

/** Gives the flight recorder one group's statistics, from whenever a recorder appears. */
final class FlightWatch implements FlightRecorderListener {
    private final Runnable recordPeers;
    private final Runnable recordExperts;
    private boolean hooked;
    private boolean stopped;

    FlightWatch(int rank, Members members, Bookkeeper books) {
        recordPeers = () -> books.snapshot().ifPresent(statistics -> FlightEvents.peers(rank, members, statistics));
        recordExperts = () -> books.snapshot().ifPresent(statistics -> FlightEvents.experts(rank, statistics));
    }

    /** Returns what stops it. */
    Runnable start() {
        FlightRecorder.addListener(this);
        return this::stop;
    }

    @Override
    public synchronized void recorderInitialized(FlightRecorder recorder) {
        if (!stopped && !hooked) {
            hooked = true;
            FlightRecorder.addPeriodicEvent(FlightEvents.PeerTotals.class, recordPeers);
            FlightRecorder.addPeriodicEvent(FlightEvents.ExpertLoad.class, recordExperts);
        }
    }

    private void stop() {
        FlightRecorder.removeListener(this);
        synchronized (this) {
            stopped = true;
            if (hooked) {
                FlightRecorder.removePeriodicEvent(recordPeers);
                FlightRecorder.removePeriodicEvent(recordExperts);
            }
        }
    }
}
