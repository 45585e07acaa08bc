// The shared memory of the Hopper kernels: a ring of stages, each of which holds one step in depth of a tile.
#pragma once

#include "hopper_instructions.cuh"
#include "sums.cuh"

constexpr int kHopperTileRows = 2 * kPanelRows;
constexpr int kHopperThreads = kSumThreads + kWarpgroupThreads;
constexpr int kStages = 4;
constexpr int kPanelRowBytes = 128;

template <ElementType kType>
constexpr int kStepDepth = kType == kE4m3 ? kPanelRowBytes : kPanelRowBytes / 2;

constexpr int kWgmmasInStep = 4;

// A panel of MXFP4 weights is packed, and holds several steps. Such panels come with the first of those steps, and take
// the stages' left panels in a turn of their own, which keeps them until their last step has been released.
constexpr int kStepsInPackedPanel = 4;

// Each map's box is a panel. A map of weights has the dimensions (column, row, expert, 1).
//
// Any other map lets a box begin at any row and end after any number of rows, past which loads give zeros and stores
// change nothing. This works as Triton's ragged descriptors do. The box is placed so that the second dimension, of
// kRaggedRows rows, ends where the box should, and the third coordinate moves that end to its row of the tensor. The
// fourth coordinate takes kRaggedRows rows off again, through a product with its stride that wraps around 2^64.
struct TensorMaps {
    TensorMap left[2], right, outputs, preActivations[2];
};

constexpr int kRaggedRows = 1 << 30;

__device__ inline Coordinates boxOfRows(int column, int firstRow, int endRow) {
    int rows = min(kPanelRows, endRow - firstRow);
    return {column, kRaggedRows - rows, firstRow + rows, kRaggedRows};
}

struct alignas(1024) SwizzledPanel {
    uint4 chunks[kPanelRows][kPanelRowBytes / sizeof(uint4)];

    __device__ uint4* at(int row, int chunk) { return &chunks[row][chunk ^ row % 8]; }
    __device__ const uint4* at(int row, int chunk) const { return &chunks[row][chunk ^ row % 8]; }
};

struct Stage {
    SwizzledPanel left[kLeftPanels], right[kHopperTileRows / kPanelRows];
};

// The first stage of each tile comes with its description. One with the expert kNoMoreTiles is the last.
constexpr int kNoMoreTiles = -1;

struct HopperShared {
    Stage stages[kStages];

    // Either StagedRows, or two panels for each warpgroup.
    alignas(SwizzledPanel) char outputs[sizeof(StagedRows)];
    StepScales<kHopperTileRows> scales[kStages];
    Tile tiles[kStages];
    Barrier filled[kStages], emptied[kStages];
};

static_assert(sizeof(HopperShared) == 227 * 1024 && sizeof(StagedRows) >= 4 * sizeof(SwizzledPanel));

// Tells the compiler that a warp's threads have the same value, so that it can keep descriptors in uniform registers.
__device__ inline int uniform(int value) {
    return __shfl_sync(kFullWarp, value, 0);
}

// Counts the stages that a thread has passed.
struct RingPosition {
    u32 count = 0;

    __device__ int stage() const { return count % kStages; }
    __device__ int parity() const { return count / kStages % 2; }
    __device__ RingPosition previous() const { return {count - 1}; }
};

__device__ inline bool gathersRows(const Gemm& gemm) {
    return gemm.product == kForward && gemm.blocks.rowIndex != nullptr;
}
