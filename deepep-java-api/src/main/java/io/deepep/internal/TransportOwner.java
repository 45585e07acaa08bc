package io.deepep.internal;

import io.deepep.transport.Transports;

/** A group, as its transport sees it. The transport is made before the courier that polls it. */
final class TransportOwner implements Transports.Owner {
    private final Members members;
    private volatile Runnable wake = () -> {};

    TransportOwner(Members members) {
        this.members = members;
    }

    void wakeOnCompletion(Courier courier) {
        wake = courier::wake;
    }

    @Override
    public void onCompletion() {
        wake.run();
    }

    @Override
    public int rankOf(int peer) {
        return members.rankAt(peer);
    }
}
