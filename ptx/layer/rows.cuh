// The steps that multiply no matrices.
#pragma once

#include <math_constants.h>

#include "activation.cuh"
#include "elements.cuh"
#include "tiles.cuh"

// Calls work(row) in one warp for each row of the blocks. A tile's "column" says which part of its rows is meant.
template <typename Work>
__device__ inline void forEachRow(const RowBlocks& blocks, Work work) {
    int warps = blockDim.x / kWarpSize;
    TileQueue queue(blocks, {kRowUnit, warps, kRowUnit, 0});
    Tile tile;
    while (queue.next(tile)) {
        int row = tile.firstColumn + warpInBlock();
        if (row < tile.rows.count) work(tile.rows.first + row);
    }
}

template <typename Work>
__device__ inline void forEachQuad(int columns, Work work) {
#pragma unroll 1
    for (int column = threadInWarp() * Quad::kColumns; column < columns; column += kWarpSize * Quad::kColumns)
        work(column);
}

// Each warp of the grid has one row.
__device__ inline void propagateNans(const NanPropagation& call) {
    i64 row = i64(blockIdx.x) * (blockDim.x / kWarpSize) + warpInBlock();
    if (row >= call.blocks.capacity) return;
    bool hasNan = false;
    forEachQuad(call.logits.columns, [&](int column) {
        for (float logit : loadQuad(call.logits, 0, row, column).values) hasNan |= isnan(logit);
    });
    if (!__any_sync(kFullWarp, hasNan)) return;
    Quad nans{CUDART_NAN_F, CUDART_NAN_F, CUDART_NAN_F, CUDART_NAN_F};
    forEachQuad(call.y.columns, [&](int column) { storeQuad(call.y, 0, row, column, nans); });
}

__device__ inline void activationBackward(const ActivationBackward& call, int row) {
    forEachQuad(call.outputGradients.columns, [&](int column) {
        Quad gates = loadQuad(call.preActivations[0], 0, row, column);
        Quad ups = loadQuad(call.preActivations[1], 0, row, column);
        Quad gradients = loadQuad(call.outputGradients, 0, row, column);
#pragma unroll
        for (int i = 0; i < Quad::kColumns; i++) {
            differentiate(call.activation, gradients.values[i], gates.values[i], ups.values[i]);
        }
        storeQuad(call.inputGradients[0], 0, row, column, gates);
        storeQuad(call.inputGradients[1], 0, row, column, ups);
    });
}

__device__ inline void weightingBackward(const WeightingBackward& call, int row) {
    float weight = *(const float*)call.rowWeights.at(0, row, 0), sum = 0;
    forEachQuad(call.rows.columns, [&](int column) {
        Quad values = loadQuad(call.rows, 0, row, column), gradients = loadQuad(call.outputGradients, 0, row, column);
#pragma unroll
        for (int i = 0; i < Quad::kColumns; i++) {
            sum = __fmaf_rn(values.values[i], gradients.values[i], sum);
            gradients.values[i] *= weight;
        }
        storeQuad(call.rowGradients, 0, row, column, gradients);
    });
    for (int mask = 1; mask < kWarpSize; mask *= 2) sum += __shfl_xor_sync(kFullWarp, sum, mask);
    if (threadInWarp() == 0) *(float*)call.rowWeightGradients.at(0, row, 0) = sum;
}

// A thread sums one column of one expert, in the order of the rows.
__device__ inline void sumBiasGradients(const BiasGradients& call) {
    const Matrix& gradients = call.outputGradients;
    int blocksAcross = divideUp(gradients.columns, blockDim.x);
    int expert = blockIdx.x / blocksAcross, column = blockIdx.x % blocksAcross * blockDim.x + threadIdx.x;
    if (column >= gradients.columns) return;
    RowRange rows = rowsOf(call.blocks, expert);
    float sum = 0;
    for (int row = 0; row < rows.count; row++)
        sum += loadFloat(gradients.type, gradients.at(0, rows.first + row, column));
    char* to = call.biases.at(expert, 0, column);
    storeFloat(call.biases.type, to, call.accumulates ? loadFloat(call.biases.type, to) + sum : sum);
}
