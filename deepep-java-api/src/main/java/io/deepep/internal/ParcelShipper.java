package io.deepep.internal;

import io.deepep.kernels.ChunkSlots;
import io.deepep.kernels.Failure;
import io.deepep.kernels.Field;
import io.deepep.kernels.Header;
import io.deepep.kernels.Inbox;
import io.deepep.kernels.Memory;
import io.deepep.kernels.Parcels;
import io.deepep.kernels.Phase;
import io.deepep.transport.Transport;

/** Ships the messages that open and close calls, collectives' pieces, roll calls and a failure to every far peer. */
final class ParcelShipper implements Shipper {
    private static final int MOST_REQUESTS = 9;
    private static final int OPEN = Inbox.message(Phase.OPEN);
    private static final int CLOSE = Inbox.message(Phase.CLOSE);
    private static final int OPERATION = OPEN + Inbox.MESSAGE_HEADER + Field.OPERATION.ordinal() * Long.BYTES;
    private static final int PIECE_BYTES = OPEN + Inbox.MESSAGE_HEADER + Header.PIECE_BYTES * Long.BYTES;

    private final Transport transport;
    private final Parcels parcels;
    private final SharedRegion region;
    private final SharedRegion chunks;
    private final long piecePlace;
    private final int rank;
    private final int[] peers;

    // For each rank, what it has been sent.
    private final long[] opened;
    private final long[] closed;
    private final long[] lastRoute;
    private final long[] failed;
    private final long[] answered;

    ParcelShipper(
            Transport transport,
            Parcels parcels,
            SharedRegion region,
            SharedRegion chunks,
            ChunkSlots slots,
            int rank) {
        this.transport = transport;
        this.parcels = parcels;
        this.region = region;
        this.chunks = chunks;
        piecePlace = (long) rank * slots.pieceBytes();
        this.rank = rank;
        peers = slots.nodes().farFrom(rank);
        opened = new long[parcels.layout().ranks()];
        closed = opened.clone();
        lastRoute = opened.clone();
        failed = opened.clone();
        answered = opened.clone();
    }

    @Override
    public Progress ship() {
        Progress progress = Progress.IDLE;
        for (int peer : peers) {
            progress = progress.and(ship(peer));
        }
        return progress;
    }

    private Progress ship(int peer) {
        // Flags are read in the reverse of the order that they are set in, so none overtakes an earlier one.
        long failure = flag(peer, Inbox.FAILURE);
        long close = flag(peer, CLOSE);
        long open = flag(peer, OPEN);
        long rollCall = flag(peer, Inbox.ROLL_CALL);
        if (open == opened[peer] && close == closed[peer] && failure == failed[peer] && rollCall == answered[peer]) {
            return Progress.IDLE;
        }
        if (!transport.hasRoom(peer, MOST_REQUESTS)) {
            return Progress.BLOCKED;
        }
        if (open != opened[peer]) {
            shipOpen(peer, open);
        }
        if (close != closed[peer]) {
            shipClose(peer, close);
        }
        if (failure != failed[peer]) {
            shipFailure(peer, CONTROL_STREAM);
            failed[peer] = failure;
        }
        if (rollCall != answered[peer]) {
            signal(peer, CONTROL_STREAM, Inbox.ROLL_CALL, rollCall);
            answered[peer] = rollCall;
        }
        return Progress.SHIPPED;
    }

    private void shipOpen(int peer, long epoch) {
        long parcel = region.address() + parcels.to(peer);
        long operation = Memory.getLong(parcel + OPERATION);
        if (operation == Operation.ROUTE.ordinal()) {
            put(peer, CONTROL_STREAM, Parcels.COUNTS, parcels.binBytes());
            lastRoute[peer] = epoch;
        } else if (Operation.isCollective(operation)) {
            long bytes = Memory.getLong(parcel + PIECE_BYTES);
            transport.put(peer, CONTROL_STREAM, chunks.own(), piecePlace, bytes, chunks.keyAt(peer), piecePlace);
        }
        publish(peer, CONTROL_STREAM, OPEN, Inbox.MESSAGE_BYTES, epoch);
        opened[peer] = epoch;
    }

    private void shipClose(int peer, long epoch) {
        if (lastRoute[peer] >= epoch) {
            put(peer, CONTROL_STREAM, parcels.bases(), parcels.binBytes());
        }
        publish(peer, CONTROL_STREAM, CLOSE, Inbox.MESSAGE_HEADER, epoch);
        closed[peer] = epoch;
    }

    /** Ships this rank's failure if it has one, in at most two requests. Shipping it again does no harm. */
    void shipFailure(int peer, int stream) {
        long cause = flag(peer, Inbox.FAILURE);
        if (cause != 0) {
            publish(peer, stream, Inbox.FAILURE, Failure.BYTES, cause);
        }
    }

    /** A signal that means nothing, and completes once the stream's earlier requests have arrived. */
    void probe(int peer, int stream, long id) {
        transport.signal(peer, stream, region.keyAt(peer), parcels.from(rank) + Parcels.PROBE, 1, id);
    }

    private long flag(int peer, int offset) {
        return Memory.getLongAcquire(region.address() + parcels.to(peer) + offset);
    }

    /** Ships a record whose first word publishes it. */
    private void publish(int peer, int stream, int offset, int bytes, long flag) {
        put(peer, stream, offset + Long.BYTES, bytes - Long.BYTES);
        signal(peer, stream, offset, flag);
    }

    private void signal(int peer, int stream, int offset, long flag) {
        transport.signal(peer, stream, region.keyAt(peer), parcels.from(rank) + offset, flag, Transport.NO_COMPLETION);
    }

    private void put(int peer, int stream, int offset, int bytes) {
        transport.put(
                peer,
                stream,
                region.own(),
                parcels.to(peer) + offset,
                bytes,
                region.keyAt(peer),
                parcels.from(rank) + offset);
    }
}
