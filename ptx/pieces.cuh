// Packs and collects the pieces of a broadcast, an all-gather or a sum. See PieceKernels; CpuPieces is its twin.
#pragma once

#include "numbers.cuh"

// Some of a tensor's bytes, counted in row order without the gaps. CudaPieces writes this and the next, word by word.
struct Span {
    char* address;
    i64 rowStride, rowBytes, first;
    SMALL bytes;

    __device__ bool hasGaps() const { return rowStride != rowBytes; }

    __device__ char* at(int offset) const {
        i64 byte = first + offset;
        return address + (hasGaps() ? byte / rowBytes * rowStride + byte % rowBytes : byte);
    }

    // A unit whose size has none of these bits below it is aligned, and lies within one row.
    __device__ u32 misalignment() const {
        return u64(address) | first | bytes | (hasGaps() ? rowStride | rowBytes : 0);
    }
};

struct Sources {
    SMALL first, count, addend, placeBytes;
};

static_assert(sizeof(Span) == 5 * sizeof(i64) && sizeof(Sources) == 4 * sizeof(i64), "each number has a word");
static_assert(int(kAddendBf16) == kTokenTypeBf16 && int(kAddendF16) == kTokenTypeF16 &&
                  int(kAddendF32) == kTokenTypeF32,
              "withUnits takes a float's addend for its token type");

// Calls work(offset) on one thread of the grid for each unit of a span.
template <typename Unit, typename Work>
__device__ inline void forEachUnit(const Span& span, Work work) {
    int step = gridDim.x * kDataThreads * sizeof(Unit);
#pragma unroll 1
    for (int offset = (blockIdx.x * kDataThreads + threadIdx.x) * sizeof(Unit); offset < span.bytes; offset += step) {
        work(offset);
    }
}

// Calls work(unit) with a value of the widest type that the span allows. Packed pieces allow any.
template <typename Work>
__device__ inline void withCopyUnit(const Span& span, Work work) {
    if (span.misalignment() % sizeof(uint4) == 0) {
        work(uint4{});
    } else if (span.misalignment() % sizeof(u32) == 0) {
        work(u32{});
    } else {
        work(u8{});
    }
}

__device__ inline void packPiece(const Span& from, char* to) {
    withCopyUnit(from, [&](auto unit) {
        using Unit = decltype(unit);
        forEachUnit<Unit>(
            from, [&](int offset) { storeBulk(to + offset, loadBulk<Unit, Reading::kCoherent>(from.at(offset))); });
    });
}

// Null stands for a piece of zeros.
__device__ inline void unpackPiece(const char* piece, const Span& to) {
    withCopyUnit(to, [&](auto unit) {
        using Unit = decltype(unit);
        forEachUnit<Unit>(to, [&](int offset) {
            storeBulk(to.at(offset), piece == nullptr ? Unit{} : loadBulk<Unit, Reading::kCoherent>(piece + offset));
        });
    });
}

template <typename Integer>
__device__ inline void sumIntegerPieces(const char* const* pieces, int count, const Span& to) {
    forEachUnit<Integer>(to, [&](int offset) {
        Integer sum = 0;
#pragma unroll 1
        for (int i = 0; i < count; i++) sum += loadBulk<Integer, Reading::kCoherent>(pieces[i] + offset);
        storeBulk(to.at(offset), sum);
    });
}

__device__ inline void sumFloatPieces(const char* const* pieces, int count, int type, const Span& to) {
    withUnits(type, to.misalignment(), [&](auto tag, auto unit) {
        using Unit = decltype(unit);
        using Values = Channels<decltype(tag), Unit>;
        forEachUnit<Unit>(to, [&](int offset) {
            Values sum{};
#pragma unroll 1
            for (int i = 0; i < count; i++) {
                sum.add(Values::widen(loadBulk<Unit, Reading::kCoherent>(pieces[i] + offset)));
            }
            storeBulk(to.at(offset), sum.narrow());
        });
    });
}

__device__ inline const char* pieceOf(const Group& group, int source, int placeBytes) {
    IF_SPANNING(if (group.isFar(source)) return group.far.slots + i64(source) * placeBytes;)
    return group.peerElement(source, kPartRows, 0);
}

// A peer may give up while the block starts, so its threads decide together whether to go on.
__device__ inline void collectPieces(const Group& group, const Span& to, const Sources& sources) {
    __shared__ const char* pieces[kMaxRanks];
    if (__syncthreads_or(!group.mayMoveRows())) return;
    for (int i = threadIdx.x; i < sources.count; i += kDataThreads) {
        pieces[i] = pieceOf(group, sources.first + i, sources.placeBytes);
    }
    __syncthreads();
    if (sources.addend == kAddendNone) {
        unpackPiece(sources.count == 0 ? nullptr : pieces[0], to);
    } else if (sources.addend == kAddendI32) {
        sumIntegerPieces<u32>(pieces, sources.count, to);
    } else if (sources.addend == kAddendI64) {
        sumIntegerPieces<u64>(pieces, sources.count, to);
    } else {
        sumFloatPieces(pieces, sources.count, sources.addend, to);
    }
}
