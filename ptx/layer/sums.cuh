// A tile's sums in registers, and the way to the outputs that serves every type and alignment.
#pragma once

#include "activation.cuh"
#include "elements.cuh"
#include "tiles.cuh"

// The layout that mma and wgmma share. Element i of a half belongs to row sumRow(i) of the tile, and to column
// sumColumn(i) of panel sumPanel(half).
template <int kRows>
struct Sums {
    static constexpr int kCount = kRows / 2;

    float halves[2][kCount];
};

__device__ inline int warpgroup() {
    return threadIdx.x / kWarpgroupThreads;
}

__device__ inline int sumPanel(int half) {
    return 2 * half + warpgroup();
}

__device__ inline int firstColumnOfWarp() {
    return warpInBlock() % 4 * 16;
}

__device__ inline int sumColumn(int element) {
    return firstColumnOfWarp() + threadInWarp() / 4 + element / 2 % 2 * 8;
}

__device__ inline int sumRow(int element) {
    return element / 4 * 8 + threadInWarp() % 4 * 2 + element % 2;
}

// The FP8 scales of one step in depth.
template <int kRows>
struct alignas(16) StepScales {
    float rows[kRows], panels[kLeftPanels];
};

// Returns null for a panel past the last column.
__device__ inline const char* panelScale(const Gemm& gemm, const Tile& tile, int panel, int depth) {
    PanelColumns columns = columnsOf(gemm, tile, panel);
    if (columns.first >= gemm.outputs.columns) return nullptr;
    return gemm.leftScales[columns.part].at(tile.expert, u32(columns.first) / gemm.rowsPerScale, depth / kFp8Block);
}

// Returns the bias of a column of a left panel, or 0 past the last column.
__device__ inline float biasOf(const Gemm& gemm, const Tile& tile, int panel, int inPanel) {
    PanelColumns columns = columnsOf(gemm, tile, panel);
    const Matrix& biases = gemm.biases[columns.part];
    int column = columns.first + inPanel;
    return column < gemm.outputs.columns ? loadFloat(biases.type, biases.at(tile.expert, 0, column)) : 0;
}

// Starts the sums at the biases, or at 0.
template <int kRows>
__device__ inline void startSums(const Gemm& gemm, const Tile& tile, Sums<kRows>& sums) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        float starts[2] = {};
        if (gemm.product == kForward && gemm.biases[0].isPresent()) {
#pragma unroll
            for (int i = 0; i < 2; i++) starts[i] = biasOf(gemm, tile, sumPanel(half), sumColumn(2 * i));
        }
#pragma unroll
        for (int i = 0; i < sums.kCount; i++) sums.halves[half][i] = starts[i / 2 % 2];
    }
}

// Rows of sums on their way from the threads that summed them to those that store them. The padding spreads a
// warp's writes over all banks.
struct alignas(16) StagedRows {
    float rows[kRowUnit][2 * kHalfColumns + 4];
};

template <int kRows>
__device__ inline void stageRows(const Sums<kRows>& sums, int unit, StagedRows& staged) {
    constexpr int kPerUnit = kRowUnit / 2;
#pragma unroll
    for (int first = 0; first < sums.kCount; first += kPerUnit) {
        if (first != unit * kPerUnit) continue;
#pragma unroll
        for (int i = 0; i < 2 * kPerUnit; i++) {
            int half = i / kPerUnit, element = i % kPerUnit;
            staged.rows[sumRow(element)][sumPanel(half) * kPanelRows + sumColumn(element)] =
                sums.halves[half][first + element];
        }
    }
}

__device__ inline RowPart readStaged(const StagedRows& staged, int half) {
    const Quad* from = (const Quad*)&staged.rows[threadIdx.x / kGroupThreads][half * kHalfColumns];
    RowPart part;
#pragma unroll
    for (int i = 0; i < part.kQuads; i++) part.setQuad(i, from[i * kGroupThreads + threadIdx.x % kGroupThreads]);
    return part;
}

__device__ inline void storePart(const Gemm& gemm, bool forward, const Matrix to, const Tile& tile, int inTile,
                                 int column, RowPart part) {
    int row = tile.rows.first + inTile;
    if (forward && to.type == kE4m3) {
        storeQuantizedPart(to, gemm.outputScales, row, column, part, inTile < tile.rows.count);
    } else if (inTile < tile.rows.count) {
        if (!forward && gemm.accumulates) addStored(to, tile.expert, row, column, part);
#pragma unroll
        for (int i = 0; i < part.kQuads; i++)
            storeQuad(to, tile.expert, row, column + i * part.kQuadDistance, part.quad(i));
    }
}

// Stores the two halves of each staged row, to the outputs or as pre-activations, and then the activation of both.
__device__ inline void storeStaged(const Gemm& gemm, bool forward, const Tile& tile, int firstRow,
                                   const StagedRows& staged) {
    constexpr int kActivated = 2;
    bool gated = forward && isGated(gemm);
    int row = firstRow + threadIdx.x / kGroupThreads;
    int column = tile.firstColumn + threadIdx.x % kGroupThreads * Quad::kColumns;
#pragma unroll 1
    for (int result = gated && !gemm.preActivations[0].isPresent() ? kActivated : 0; result < 2 + gated; result++) {
        RowPart part = readStaged(staged, result % 2);
        if (gated && result == kActivated) {
            RowPart ups = readStaged(staged, 1);
#pragma unroll
            for (int i = 0; i < kThreadChannels; i++)
                part.values[i] = activate(gemm.activation, part.values[i], ups.values[i]);
        }
        const Matrix& to = gated && result != kActivated ? gemm.preActivations[result] : gemm.outputs;
        storePart(gemm, forward, to, tile, row, gated ? column : column + result * kHalfColumns, part);
    }
}

// A kernel that knows its product passes a constant as `forward`, and so leaves out the code of the others.
template <typename TileSums>
__device__ inline void storeSums(const Gemm& gemm, bool forward, const Tile& tile, const TileSums& sums,
                                 StagedRows& staged) {
    constexpr int kBarrier = 1;
    static_assert(kRowUnit * kGroupThreads == kSumThreads);
#pragma unroll 1
    for (int first = 0; first < tile.rows.count; first += kRowUnit) {
        syncThreads<kSumThreads>(kBarrier);
        stageRows(sums, first / kRowUnit, staged);
        syncThreads<kSumThreads>(kBarrier);
        storeStaged(gemm, forward, tile, first, staged);
    }
}
