package io.deepep.layer;

import io.deepep.DeviceStream;
import io.deepep.ExpertGroup;
import java.util.OptionalLong;

/**
 * Knows whether a layer's gradients hold micro-batches that have not been summed over the ranks. A backward pass adds to those, and
 * otherwise overwrites the gradients. A graph fixes that choice when it is captured, so a step's micro-batches must all be in one graph
 * or in none.
 */
final class Accumulation {
    private static final String ADVICE = "; call the layer's discardGradients to start the step again";

    /** Differs from any count of refused calls. */
    private static final long SPOILED = -1;

    private volatile boolean isOpen;
    private OptionalLong capture = OptionalLong.empty();
    private long refusals;

    boolean isOpen() {
        return isOpen;
    }

    /** Checks that a micro-batch may follow those before it, and returns whether there are any. */
    boolean add(ExpertGroup group, DeviceStream stream) {
        boolean wasOpen = isOpen;
        if (!wasOpen) {
            capture = stream.captureId();
            refusals = group.refusedCalls();
            stream.checkBeforeReplay(this::requireClosed);
        } else if (!capture.equals(stream.captureId())) {
            throw new IllegalStateException("a step's micro-batches must all be in one graph, or in none" + ADVICE);
        } else if (refusals != group.refusedCalls()) {
            // On a GPU, the backward pass of a refused micro-batch has run before the host can know of the refusal.
            throw new IllegalStateException("a call failed while gradients were being accumulated" + ADVICE);
        }
        isOpen = true;
        return wasOpen;
    }

    private void requireClosed() {
        if (isOpen) {
            throw new IllegalStateException("a graph must hold all of a step's micro-batches up to backward, and cannot"
                    + " be replayed while gradients are being accumulated" + ADVICE);
        }
    }

    /** Notes that a micro-batch may have been added in part. If it was the first, there is nothing to spoil. */
    void fail(boolean followedOthers) {
        isOpen = followedOthers;
        refusals = SPOILED;
    }

    void end() {
        isOpen = false;
    }
}
