package io.deepep.kernels.cpu;

import io.deepep.kernels.Cause;
import io.deepep.kernels.Entry;
import io.deepep.kernels.Fault;
import io.deepep.kernels.Memory;
import io.deepep.kernels.PlacementTable;
import io.deepep.kernels.Plane;
import io.deepep.kernels.WindowLayout;
import java.util.Arrays;

/** Finds where one token's slots go, in the order of {@link Entry}. */
final class TokenSlots {
    private static final int EMPTY_RANK = WindowLayout.MAX_RANKS;

    private final PlacementTable placement;
    private final long dropsLostSlots;
    private final int topK;
    private final int[] tokenIds = new int[Entry.MAX_TOP_K];

    /** The slots as {@code rank << 19 | slot << 13 | local expert}, which sorts them into the entries' order. */
    private final int[] sortKeys = new int[Entry.MAX_TOP_K];

    private boolean needsKeys;
    private Fault badId = Fault.NONE;
    private int badSlot;

    TokenSlots(Windows windows) {
        placement = windows.placement();
        dropsLostSlots = windows.own() + WindowLayout.STATE_DROPS_LOST_SLOTS;
        topK = placement.layout().topK();
    }

    void startBatch() {
        badId = Fault.NONE;
        needsKeys = placement.hasReplicas();
    }

    /** The batch's first id that was out of range or of a lost expert, which counts as empty, or else {@link Fault#NONE}. */
    Fault badId() {
        return badId;
    }

    void read(Plane ids, Plane keys, int token) {
        readIds(ids, token);
        long key = needsKeys ? keyOf(keys, token) : 0;
        for (int slot = 0; slot < topK; slot++) {
            int found = tokenIds[slot] < 0 ? PlacementTable.NO_HOME : placement.homeOf(tokenIds[slot], key);
            if (found == PlacementTable.NO_HOME && tokenIds[slot] >= 0 && Memory.getLong(dropsLostSlots) == 0) {
                note(Cause.LOST_EXPERT, tokenIds[slot], token, slot);
            }
            int home = found == PlacementTable.NO_HOME ? EMPTY_RANK << 16 : found;
            sortKeys[slot] = (home >> 16) << 19 | slot << 13 | (home & 0xffff);
        }
        Arrays.sort(sortKeys, 0, topK);
    }

    /** An entry of the token that was read last, with row 0. */
    long entry(int index) {
        int rank = sortKeys[index] >> 19;
        int slot = (sortKeys[index] >> 13) & (Entry.MAX_TOP_K - 1);
        boolean leader = index == 0 || rank != sortKeys[index - 1] >> 19;
        return rank == EMPTY_RANK ? Entry.empty(slot) : Entry.of(rank, sortKeys[index] & 0x1fff, slot, leader);
    }

    private void readIds(Plane ids, int token) {
        int experts = placement.layout().experts();
        for (int slot = 0; slot < topK; slot++) {
            long id = Elements.get(ids, token, slot);
            boolean valid = id >= -1 && id < experts;
            if (!valid) {
                note(Cause.BAD_ID, id, token, slot);
            }
            tokenIds[slot] = valid ? (int) id : -1;
        }
    }

    private void note(Cause cause, long id, int token, int slot) {
        if (badId.cause() == Cause.NONE || (token == badId.where() && slot < badSlot)) {
            badId = new Fault(cause, id, placement.layout().experts(), token);
            badSlot = slot;
        }
    }

    private long keyOf(Plane keys, int token) {
        if (keys.isPresent()) {
            return Elements.get(keys, token, 0);
        }
        long key = 0;
        for (int slot = 0; slot < topK; slot++) {
            key += PlacementTable.keyTerm(tokenIds[slot]);
        }
        return key;
    }
}
