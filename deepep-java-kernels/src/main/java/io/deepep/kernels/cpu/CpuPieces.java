package io.deepep.kernels.cpu;

import io.deepep.kernels.Addend;
import io.deepep.kernels.Part;
import io.deepep.kernels.PieceKernels;
import io.deepep.kernels.Queue;
import io.deepep.kernels.Span;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;

/**
 * Packs and collects a collective's pieces on the calling thread. pieces.cuh is its twin.
 *
 * @param skipping whether the open call may not move data
 */
record CpuPieces(Windows windows, Breaker breaker, BooleanSupplier skipping) implements PieceKernels {
    @Override
    public void pack(Queue queue, Span from, long to) {
        if (!breaker.isBroken()) {
            from.pack(to);
        }
    }

    @Override
    public void collect(Queue queue, Sources sources, Span to) {
        if (skipping.getAsBoolean()) {
            return;
        }
        long[] pieces = IntStream.range(sources.first(), sources.first() + sources.count())
                .mapToLong(source -> pieceOf(source, sources.placeBytes()))
                .toArray();
        if (sources.addend() != Addend.NONE) {
            PieceSum sum = new PieceSum(sources.addend(), pieces);
            to.forEachRun(sum::writeRun);
        } else if (pieces.length == 0) {
            to.forEachRun((run, _) -> Elements.zeroRow(run, 0));
        } else {
            to.unpack(pieces[0]);
        }
    }

    private long pieceOf(int source, int placeBytes) {
        return windows.isNear(source)
                ? windows.peerRow(source, Part.ROWS, 0)
                : windows.staging().orElseThrow().slotsAddress() + (long) source * placeBytes;
    }
}
