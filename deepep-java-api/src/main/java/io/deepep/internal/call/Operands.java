package io.deepep.internal.call;

import io.deepep.kernels.Queue;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Collects the tensors, routes and lanes that one call uses. It refuses an output that overlaps another tensor, and
 * keeps all of the memory valid while the call runs, whatever other threads close. An instance serves one call at a
 * time, and allocates nothing when it is reused.
 */
public final class Operands {
    /** Keeps track of the leases that calls use while their queue is being captured into a graph. */
    public interface Captures {
        /** Returns the id of the capture that a call on this queue becomes part of, or {@link Queue#NOT_CAPTURING}. */
        long captureOf(Queue queue);

        /** Records that a capture uses a lease, which the caller has retained. */
        void add(Queue queue, long capture, Lease lease);

        /** Makes the capture's graph run a check before each replay. */
        void addCheck(long capture, Runnable check);
    }

    private enum Access {
        READ,
        WRITTEN,
        /** An input that is exactly the same memory as an output, in a call that allows this. */
        IN_PLACE
    }

    private static final class Operand {
        String name = "";
        Access access = Access.READ;

        @Nullable
        TensorView tensor;

        @Nullable
        Lease lease;
    }

    private final Captures captures;
    private final List<Operand> operands = new ArrayList<>();
    private final ArenaHold arenas = new ArenaHold();
    private int count;

    public Operands(Captures captures) {
        this.captures = captures;
    }

    public Operands input(String name, @Nullable TensorView tensor) {
        return tensor == null ? this : add(name, Access.READ, tensor, tensor.lease());
    }

    public Operands output(String name, @Nullable TensorView tensor) {
        return tensor == null ? this : add(name, Access.WRITTEN, tensor, tensor.lease());
    }

    /** Adds an input that is allowed to be exactly the same memory as {@code output}. */
    public Operands inputOrInPlace(String name, @Nullable TensorView tensor, TensorView output) {
        return tensor != null && tensor.isSameMemoryAs(output)
                ? add(name, Access.IN_PLACE, tensor, tensor.lease())
                : input(name, tensor);
    }

    /** Adds a route or a lane, which must stay open during the call. */
    public Operands using(String name, Lease lease) {
        return add(name, Access.READ, null, lease);
    }

    private Operands add(String name, Access access, @Nullable TensorView tensor, @Nullable Lease lease) {
        if (count == operands.size()) {
            operands.add(new Operand());
        }
        Operand operand = operands.get(count++);
        operand.name = name;
        operand.access = access;
        operand.tensor = tensor;
        operand.lease = lease;
        return this;
    }

    /**
     * Runs a call on the operands that were added since the last one. If it refuses them, nothing has been enqueued.
     *
     * @param user the sequence or stream that the enqueued work becomes part of
     */
    public void run(Queue queue, StreamUses.Work user, Runnable enqueue) {
        int retained = 0;
        try {
            requireNoOverlap();
            requireNotReadByPeers(queue);
            for (; retained < count; retained++) {
                retain(operands.get(retained));
            }
            noteUses(queue, user);
            arenas.run(enqueue);
        } finally {
            finish(retained);
        }
    }

    /** Throws what {@link #run} would throw for the operands, and then forgets them. */
    public void check() {
        try {
            requireNoOverlap();
            for (int index = 0; index < count; index++) {
                Operand operand = operands.get(index);
                if (operand.tensor != null) {
                    operand.tensor.holdArena(operand.name, arenas);
                }
            }
        } finally {
            finish(0);
        }
    }

    private void requireNoOverlap() {
        for (int index = 0; index < count; index++) {
            Operand output = operands.get(index);
            for (int other = 0; output.access == Access.WRITTEN && other < count; other++) {
                if (other != index && overlap(output, operands.get(other))) {
                    throw new IllegalArgumentException(
                            "%s overlaps %s, which the call writes; give each memory of its own"
                                    .formatted(operands.get(other).name, output.name));
                }
            }
        }
    }

    /** A captured call passes, since it is not known at which point of a lane's step it will be replayed. */
    private void requireNotReadByPeers(Queue queue) {
        for (int index = 0; index < count; index++) {
            Operand output = operands.get(index);
            if (output.access == Access.WRITTEN
                    && output.tensor != null
                    && output.lease != null
                    && output.lease.isReadByPeers(output.tensor)
                    && queue.captureId() == Queue.NOT_CAPTURING) {
                throw new IllegalStateException(
                        output.name + " overlaps the outputs that a lane has sent, which other ranks read"
                                + " until the lane's next receiveDispatch; write it after that call, or give sendCombine a tensor of your own");
            }
        }
    }

    private static boolean overlap(Operand output, Operand other) {
        return other.access != Access.IN_PLACE
                && output.tensor != null
                && other.tensor != null
                && output.tensor.overlaps(other.tensor);
    }

    /** Starts a use of an operand and of its group. A tensor may belong to another group, which must stay open too. */
    private void retain(Operand operand) {
        if (operand.tensor != null) {
            operand.tensor.holdArena(operand.name, arenas);
        }
        Lease lease = operand.lease;
        if (lease != null) {
            if (!lease.group().enter()) {
                throw lease.refusal(operand.name);
            }
            try {
                lease.retain(operand.name);
            } catch (IllegalStateException closed) {
                lease.group().exit();
                throw closed;
            }
        }
    }

    private void noteUses(Queue queue, StreamUses.Work user) {
        long capture = captures.captureOf(queue);
        for (int index = 0; index < count; index++) {
            TensorView tensor = operands.get(index).tensor;
            if (capture != Queue.NOT_CAPTURING && tensor != null && tensor.hasRowPerExpert()) {
                captures.addCheck(capture, tensor::requireExpertsOfCapture);
            }
            Lease lease = operands.get(index).lease;
            if (lease != null && capture == Queue.NOT_CAPTURING) {
                lease.streamUses().add(user, queue);
            } else if (lease != null) {
                captures.add(queue, capture, lease);
            }
        }
        queue.markWorkEnqueued();
    }

    private void finish(int retained) {
        int given = count;
        count = 0;
        arenas.clear();
        release(0, retained, given);
    }

    /**
     * Releases the operands from {@code index} on. It recurses through {@code finally}, so that all are released even
     * if freeing one throws.
     */
    private void release(int index, int retained, int given) {
        if (index == given) {
            return;
        }
        Operand operand = operands.get(index);
        Lease lease = index < retained ? operand.lease : null;
        operand.tensor = null;
        operand.lease = null;
        try {
            if (lease != null) {
                lease.group().exit();
                lease.release();
            }
        } finally {
            release(index + 1, retained, given);
        }
    }
}
