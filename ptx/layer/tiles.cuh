// Divides the experts' outputs into tiles, from sizes in device memory, and deals them out to the blocks in turn.
//
// Operands pass through shared memory in panels of 64 rows. A tile has four panels of the left operand: 256 columns of
// the outputs, or 128 gates and then their 128 ups. Eight warps hold its sums. Warpgroup g has panels g and g + 2, so a
// gate and its up are in the same thread.
#pragma once

#include <limits.h>

#include "../warp.cuh"
#include "parameters.cuh"

constexpr int kPanelRows = 64;
constexpr int kLeftPanels = 4;
constexpr int kHalfColumns = 2 * kPanelRows;
constexpr int kWarpgroupThreads = 128;
constexpr int kSumThreads = 2 * kWarpgroupThreads;
constexpr int kSumWarps = kSumThreads / kWarpSize;

// An expert's rows are divided among its tiles in units of this many.
constexpr int kRowUnit = 32;

// An expert's tiles are taken in bands of this many rows, whose right operand stays in the L2 cache.
constexpr int kBandRows = 2048;

__device__ inline int divideUp(int value, int divisor) {
    return (u32(value) + divisor - 1) / u32(divisor);
}

struct RowRange {
    int first, count;
};

__device__ inline RowRange rowsOf(const RowBlocks& blocks, int expert) {
    if (blocks.counts == nullptr) return {0, blocks.capacity};
    int first = blocks.firstRows[expert], count = blocks.counts[expert];
    if (first < 0 || first >= blocks.capacity || count < 0) return {0, 0};
    return {first, min(count, blocks.capacity - first)};
}

// Returns the row of a matrix that the index names for a row of the blocks, or -1 for zeros.
__device__ inline int indexedRow(const int* index, int matrixRows, int row) {
    if (index == nullptr) return row;
    return u32(index[row]) < u32(matrixRows) ? index[row] : -1;
}

struct alignas(16) Tile {
    int expert, firstColumn;

    // The rows of the outputs, and the expert's rows in the blocks. They differ in kind only for kWeightGradients.
    RowRange rows, block;

    // The rows of each of the expert's tiles but the last, which is a multiple of kRowUnit.
    int fullRows;
};

// Returns the row of the right operand from which a row of a forward tile is computed, or -1 for zeros.
__device__ inline int sourceRow(const Gemm& gemm, const Tile& tile, int row) {
    return row < tile.rows.count ? indexedRow(gemm.blocks.rowIndex, gemm.right.rows, tile.rows.first + row) : -1;
}

struct Tiling {
    int columns, tileColumns, tileRows;

    // The rows of each expert's outputs, or 0 if they are those of its block.
    int fixedRows;
};

__device__ inline bool isGated(const Gemm& gemm) {
    return gemm.product == kForward && gemm.parts == 2;
}

__device__ inline Tiling tilingOf(const Gemm& gemm, int tileRows) {
    return {gemm.outputs.columns, isGated(gemm) ? kHalfColumns : 2 * kHalfColumns, tileRows,
            gemm.product == kWeightGradients ? gemm.outputs.rows : 0};
}

struct PanelColumns {
    int part, first;
};

__device__ inline PanelColumns columnsOf(const Gemm& gemm, const Tile& tile, int panel) {
    if (isGated(gemm)) return {panel / 2, tile.firstColumn + panel % 2 * kPanelRows};
    return {0, tile.firstColumn + panel * kPanelRows};
}

// Whole warps use a queue. It looks at 32 experts at a time, one in each thread.
class TileQueue {
   public:
    __device__ TileQueue(const RowBlocks& blocks, Tiling tiling, TileRange range = {0, INT_MAX})
        : blocks(blocks), tiling(tiling), endOfRange(range.end), number(range.first + blockIdx.x) {}

    __device__ bool next(Tile& tile) {
        if (number >= endOfRange) return false;
        while (number >= fromThread(end, kWarpSize - 1)) {
            firstExpert += kWarpSize;
            if (firstExpert >= blocks.experts) return false;
            readExperts();
        }
        int thread = __popc(__ballot_sync(kFullWarp, end <= number));
        tile.expert = firstExpert + thread;
        tile.block = {fromThread(block.first, thread), fromThread(block.count, thread)};
        place(tile, number - fromThread(end - tilesIn(block), thread));
        number += gridDim.x;
        return true;
    }

   private:
    const RowBlocks& blocks;
    const Tiling tiling;
    const int endOfRange;
    int number, firstExpert = -kWarpSize;

    // This thread's expert, and the number after that of its last tile.
    RowRange block{};
    int end = 0;

    __device__ static int fromThread(int value, int thread) { return __shfl_sync(kFullWarp, value, thread); }
    __device__ RowRange outputRows(RowRange of) const { return tiling.fixedRows ? RowRange{0, tiling.fixedRows} : of; }
    __device__ int tilesDown(RowRange of) const { return divideUp(outputRows(of).count, tiling.tileRows); }
    __device__ int tilesAcross() const { return divideUp(tiling.columns, tiling.tileColumns); }
    __device__ int tilesIn(RowRange of) const { return tilesDown(of) * tilesAcross(); }

    __device__ void readExperts() {
        int before = fromThread(end, kWarpSize - 1), expert = firstExpert + threadInWarp();
        block = expert < blocks.experts ? rowsOf(blocks, expert) : RowRange{};
        end = expert < blocks.experts ? tilesIn(block) : 0;
#pragma unroll
        for (int distance = 1; distance < kWarpSize; distance *= 2) {
            int lower = __shfl_up_sync(kFullWarp, end, distance);
            if (threadInWarp() >= distance) end += lower;
        }
        end += before;
    }

    __device__ void place(Tile& tile, u32 inExpert) const {
        u32 down = tilesDown(tile.block), fullHeight = kBandRows / tiling.tileRows;
        u32 top = inExpert / (fullHeight * tilesAcross()) * fullHeight;
        u32 inBand = inExpert - top * tilesAcross(), height = min(fullHeight, down - top);
        tile.firstColumn = inBand / height * tiling.tileColumns;
        RowRange all = outputRows(tile.block);
        tile.fullRows = divideUp(all.count, down * kRowUnit) * kRowUnit;
        int before = (top + inBand % height) * tile.fullRows;
        tile.rows = {all.first + before, min(tile.fullRows, all.count - before)};
    }
};

// One step through a tile's depth, as the positions in depth at which its panels start.
struct DepthStep {
    int part, left, right;
};

__device__ inline int stepsInPart(const Gemm& gemm, const Tile& tile, int stepDepth) {
    if (gemm.product == kWeightGradients) return max(1, divideUp(tile.block.count, stepDepth));
    return divideUp(gemm.product == kForward ? gemm.left[0].columns : gemm.left[0].rows, stepDepth);
}

__device__ inline int stepsIn(const Gemm& gemm, const Tile& tile, int stepDepth) {
    return stepsInPart(gemm, tile, stepDepth) * (gemm.product == kRowGradients ? gemm.parts : 1);
}

__device__ inline DepthStep depthOf(const Gemm& gemm, const Tile& tile, int step, int stepDepth) {
    int first = gemm.product == kWeightGradients ? tile.block.first : 0;
    int inSecondPart = gemm.product == kRowGradients ? step - stepsInPart(gemm, tile, stepDepth) : -1;
    if (inSecondPart < 0) return {0, first + step * stepDepth, first + step * stepDepth};
    return {1, inSecondPart * stepDepth, gemm.left[0].rows + inSecondPart * stepDepth};
}
