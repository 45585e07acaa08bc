package io.deepep.kernels.cpu;

import static java.lang.foreign.ValueLayout.JAVA_CHAR;

import io.deepep.kernels.Entry;
import io.deepep.kernels.Fault;
import io.deepep.kernels.LaneInbox;
import io.deepep.kernels.LaneKernels.Sent;
import io.deepep.kernels.LaneMemory;
import io.deepep.kernels.LaneShape;
import io.deepep.kernels.LaneStaging;
import io.deepep.kernels.Memory;
import io.deepep.kernels.Plane;
import io.deepep.kernels.Scaling;

/** A lane's dispatch send: stores each token in its own place in the inboxes of its near ranks, and once in the dock for the far ones. */
final class LaneScatter implements Workers.Task {
    private static final int ONE = Float.floatToRawIntBits(1);

    private final Windows windows;
    private final LaneExchange exchange;
    private final FarLane far;
    private final RowMath math;
    private final LaneShape shape;
    private final LaneInbox inbox;
    private final Plane rankCounts;
    private final TokenSlots slots;
    private final int topK;

    /** The near ranks that each token goes to, and whether it goes to any other. */
    private final short[] targets;

    private final boolean[] goesFar;

    private Sent sent = new Sent();

    LaneScatter(Windows windows, LaneExchange exchange, FarLane far, RowMath math, LaneMemory lane) {
        this.windows = windows;
        this.exchange = exchange;
        this.far = far;
        this.math = math;
        shape = lane.shape();
        inbox = lane.inbox();
        rankCounts = lane.buffers().rankCounts();
        slots = new TokenSlots(windows);
        topK = windows.layout().topK();
        targets = new short[shape.maxTokens() * inbox.sumsPerToken()];
        goesFar = new boolean[shape.maxTokens()];
    }

    /** Sends all but the rows, which {@link #run} then sends. Returns the first bad id, if any. */
    Fault sendSlots(Sent batch, int tokens) {
        sent = batch;
        for (int peer = 0; peer < windows.ranks(); peer++) {
            if (windows.isNear(peer)) {
                long ids = exchange.at(peer, inbox.localIds().at(placeOf(0)));
                Elements.setBits(ids, tokens * inbox.localIds().rowStride());
            }
        }
        Elements.clearBits(inbox.values().address(), tokens * inbox.values().rowStride());
        slots.startBatch();
        for (int token = 0; token < tokens; token++) {
            slots.read(batch.ids, batch.keys, token);
            sendSlotsOf(token);
            if (windows.spansNodes()) {
                dockSlotsOf(token);
            }
        }
        return slots.badId();
    }

    private void sendSlotsOf(int token) {
        int ranks = 0;
        for (int index = 0; index < topK && !Entry.isEmpty(slots.entry(index)); index++) {
            long entry = slots.entry(index);
            if (windows.isFar(entry)) {
                continue;
            }
            int peer = Entry.rank(entry);
            int slot = Entry.slot(entry);
            if (Entry.isLeader(entry)) {
                Memory.putInt(exchange.at(peer, inbox.ordinals().at(placeOf(token))), ranks);
                targets[token * inbox.sumsPerToken() + ranks++] = (short) peer;
            }
            long id = exchange.at(peer, inbox.localIds().at(placeOf(token), slot));
            Memory.ALL.set(JAVA_CHAR, id, (char) Entry.localExpert(entry));
            long numbers = exchange.at(peer, inbox.numbers().at(placeOf(token), slot));
            Memory.putInt(numbers, numberOr(sent.weights, token, slot, ONE));
            Memory.putInt(numbers + Float.BYTES, valueOf(token, slot));
        }
        Memory.putInt(rankCounts.at(token), ranks);
    }

    private void dockSlotsOf(int token) {
        goesFar[token] = false;
        for (int index = 0; index < topK; index++) {
            long entry = slots.entry(index);
            int slot = Entry.slot(entry);
            int home = Entry.isEmpty(entry) ? LaneStaging.NO_HOME : Entry.rank(entry) << 16 | Entry.localExpert(entry);
            far.dockSlot(token, slot, home, numberOr(sent.weights, token, slot, ONE), valueOf(token, slot));
            goesFar[token] |= windows.isFar(entry);
        }
    }

    private int valueOf(int token, int slot) {
        return numberOr(sent.values.isPresent() ? sent.values : sent.weights, token, slot, 0);
    }

    private static int numberOr(Plane plane, int token, int slot, int absent) {
        return plane.isPresent() ? (int) Elements.get(plane, token, slot) : absent;
    }

    private long placeOf(int token) {
        return (long) windows.rank() * shape.maxTokens() + token;
    }

    @Override
    public void run(int token, Scratch scratch) {
        int ranks = Memory.getInt(rankCounts.at(token));
        if (shape.scaling() != Scaling.NONE && (ranks != 0 || goesFar[token])) {
            long row = Elements.nativeRow(sent.x, token, scratch.input);
            Fp8.quantizeRow(math, shape.type(), shape.scaling(), row, shape.hidden(), scratch);
        }
        for (int ordinal = 0; ordinal < ranks; ordinal++) {
            int peer = targets[token * inbox.sumsPerToken() + ordinal];
            long row = exchange.at(peer, inbox.rows().at(placeOf(token)));
            store(token, row, exchange.at(peer, inbox.scales().at(placeOf(token))), scratch);
        }
        if (goesFar[token]) {
            store(token, far.rowOf(far.docked(token)), far.scalesOf(far.docked(token)), scratch);
        }
    }

    private void store(int token, long row, long scales, Scratch scratch) {
        if (shape.scaling() == Scaling.NONE) {
            Elements.copyRow(sent.x, token, row, shape.row().elementBytes());
            Elements.copyRow(sent.scales, token, scales, shape.scales().elementBytes());
        } else {
            Memory.copy(scratch.output, row, shape.row().bytes());
            Memory.copy(scratch.scales, scales, shape.scales().bytes());
        }
    }
}
