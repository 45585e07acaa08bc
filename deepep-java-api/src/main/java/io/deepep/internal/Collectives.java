package io.deepep.internal;

import io.deepep.MoeException;
import io.deepep.kernels.CallCounters.Meter;
import io.deepep.kernels.Cause;
import io.deepep.kernels.Fault;
import io.deepep.kernels.Header;
import io.deepep.kernels.Kernels;
import io.deepep.kernels.Memory;
import io.deepep.kernels.Part;
import io.deepep.kernels.PieceKernels;
import io.deepep.kernels.PieceKernels.Sources;
import io.deepep.kernels.Queue;
import io.deepep.kernels.Span;
import io.deepep.kernels.Staging;
import io.deepep.kernels.WindowLayout;
import java.util.Optional;

/**
 * Runs a collective as one call of normal mode for each piece of its tensors; docs/collectives.md has the protocol. The
 * size of a piece depends only on settings that all ranks share, so they make the same calls.
 */
final class Collectives {
    private final Node node;
    private final WindowHeap heap;
    private final NormalMode normalMode;
    private final StreamOrder order;
    private final Health health;
    private final Kernels kernels;
    private final HostPieces host;
    private final Optional<Staging> staging;
    private final int pieceBytes;

    Collectives(Node node, WindowHeap heap, NormalMode normalMode, StreamOrder order, Health health) {
        this.node = node;
        this.heap = heap;
        this.normalMode = normalMode;
        this.order = order;
        this.health = health;
        kernels = node.kernels();
        host = new HostPieces(node, order, health);
        staging = node.far().map(FarLinks::staging);
        pieceBytes = staging.map(far -> far.slots().pieceBytes()).orElse(PieceKernels.MAX_PIECE_BYTES);
    }

    void run(Queue queue, Collective call) {
        boolean synchronises = node.backend().isGpu() && call.touchesHost();
        if (synchronises && queue.captureId() != Queue.NOT_CAPTURING) {
            throw new IllegalStateException(
                    "a call with a host tensor synchronises, and cannot be captured in a graph");
        }
        long largest = Math.min(pieceBytes, call.elements() * call.own().type().bytes());
        long standIn = Memory.alignUp(largest, WindowLayout.ALIGNMENT);
        long offered = call.input().isPresent() ? standIn : 0;
        long needed = offered + (host.mustCarry(call.output()) ? standIn : 0);
        Optional<WindowHeap.Block> block = heap.allocate(needed, queue);
        try {
            order.follow(queue);
            if (block.isPresent()) {
                long start = block.get().address();
                forEachPiece(call, (first, count) -> move(queue, call, first, count, start, start + offered));
            } else {
                Fault full = new Fault(Cause.WINDOW_FULL, needed, heap.largestFreeBlock());
                forEachPiece(call, (_, _) -> refuse(queue, call, full));
            }
            order.extend(queue);
        } catch (MoeException alreadyBroken) {
            throw alreadyBroken;
        } catch (RuntimeException | Error halfDone) {
            // Peers would take the first piece of this rank's next call for the next piece of this one.
            health.abort();
            order.extend(queue);
            throw halfDone;
        } finally {
            block.ifPresent(taken -> heap.free(taken, queue));
        }
        if (synchronises) {
            health.awaitIdle(queue);
            health.check();
        }
    }

    private interface PieceCall {
        void make(long first, int count);
    }

    /** An empty tensor has one piece, so that ranks still compare their calls. */
    private void forEachPiece(Collective call, PieceCall piece) {
        int perPiece = pieceBytes / call.own().type().bytes();
        long first = 0;
        do {
            piece.make(first, (int) Math.min(perPiece, call.elements() - first));
            first += perPiece;
        } while (first < call.elements() && node.backend().mailbox().broken().isEmpty());
    }

    /** Peers that only enqueue cannot know of the fault, so every piece takes its turn. */
    private void refuse(Queue queue, Collective call, Fault fault) {
        Header header = headerOf(call);
        header.refuse(fault);
        kernels.open(queue, header, 0, 0, Meter.NONE);
        kernels.close(queue);
    }

    /**
     * @param offered where in the window peers read this rank's piece
     * @param collected where in the window a GPU puts a piece that is bound for the host
     */
    private void move(Queue queue, Collective call, long first, int count, long offered, long collected) {
        Header header = headerOf(call);
        if (count > 0 && call.input().isPresent()) {
            Span piece = new Span(call.input(), first, count);
            offer(queue, piece, offered);
            header.announce(Part.ROWS, offered - node.window(), piece.bytes(), 0);
        }
        kernels.open(queue, header, 0, 0, Meter.NONE);
        if (count > 0) {
            for (Collective.Block block : call.blocks()) {
                Sources sources = new Sources(block.firstSource(), block.sources(), call.addend(), pieceBytes);
                collect(queue, sources, new Span(call.output(), block.start() + first, count), collected);
            }
        }
        kernels.close(queue);
    }

    private void offer(Queue queue, Span piece, long standIn) {
        if (host.mustCarry(piece.tensor())) {
            host.upload(queue, piece, standIn);
        } else {
            kernels.pieces().pack(queue, piece, standIn);
        }
        if (staging.isPresent()) {
            long place = staging.get().slotsAddress() + (long) node.rank() * pieceBytes;
            kernels.pieces().pack(queue, piece.packedAt(standIn, node.backend().isGpu()), place);
        }
    }

    private void collect(Queue queue, Sources sources, Span piece, long standIn) {
        if (host.mustCarry(piece.tensor())) {
            kernels.pieces().collect(queue, sources, piece.packedAt(standIn, true));
            host.download(queue, standIn, piece);
        } else {
            kernels.pieces().collect(queue, sources, piece);
        }
    }

    private Header headerOf(Collective call) {
        return call.describeIn(normalMode.header(call.operation()));
    }
}
