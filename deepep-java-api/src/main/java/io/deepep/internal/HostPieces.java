package io.deepep.internal;

import io.deepep.kernels.Plane;
import io.deepep.kernels.Queue;
import io.deepep.kernels.Span;
import io.deepep.kernels.WindowLayout;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** Carries pieces of host tensors to and from a GPU's window. Each copy first waits for the stream, with a deadline. */
record HostPieces(Node node, NormalMode normalMode) {
    /** Whether a tensor is out of the kernels' reach. */
    boolean mustCarry(Plane tensor) {
        return node.backend().isGpu() && tensor.isPresent() && !tensor.onGpu();
    }

    void upload(Queue queue, Span from, long to) {
        normalMode.awaitIdle(queue);
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment packed = arena.allocate(from.bytes());
            from.pack(packed.address());
            node.upload(queue, packed, to);
        }
    }

    /** Leaves the tensor as it is if the open call moves no data, as a kernel would. */
    void download(Queue queue, long from, Span to) {
        normalMode.awaitIdle(queue);
        if (isSkipping(queue)) {
            return;
        }
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment packed = arena.allocate(to.bytes());
            node.download(queue, from, packed);
            to.unpack(packed.address());
        }
    }

    private boolean isSkipping(Queue idle) {
        long[] word = new long[1];
        node.download(idle, node.window() + WindowLayout.STATE_SKIPPING, MemorySegment.ofArray(word));
        return word[0] != 0;
    }
}
