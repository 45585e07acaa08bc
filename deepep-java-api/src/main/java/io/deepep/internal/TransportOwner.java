package io.deepep.internal;

import io.deepep.kernels.DeviceContext;
import io.deepep.kernels.RdmaSupport;
import io.deepep.transport.Transports;
import java.util.function.Supplier;

/** A group, as its transport sees it. The transport is made before the courier that polls it. */
final class TransportOwner implements Transports.Owner {
    private final Members members;
    private final DeviceContext context;
    private final boolean needsFlush;
    private volatile Runnable wake = () -> {};

    TransportOwner(Members members, DeviceContext context, RdmaSupport rdma) {
        this.members = members;
        this.context = context;
        needsFlush = rdma.writes() == RdmaSupport.Writes.NEED_FLUSH;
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

    @Override
    public <T> T inDeviceContext(Supplier<T> work) {
        return context.within(work);
    }

    @Override
    public void flushDeviceWrites() {
        if (needsFlush) {
            context.flushRdmaWrites();
        }
    }
}
