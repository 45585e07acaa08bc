// What the layer's kernels take. The Java package io.deepep.layer.kernels.cuda writes these structs member by member.
#pragma once

#include "../layout.cuh"

enum ElementType { kBf16, kF16, kF32, kE4m3, kMxfp4, kPackedExponents };

// A tensor, or one for each expert. Strides are in bytes, and the address is null if the tensor is absent.
struct Matrix {
    char* address;
    i64 rowStride, columnStride, expertStride;
    int rows, columns;
    ElementType type;

    // Says that columns are adjacent, and that every row starts at a multiple of 16 bytes.
    int isAligned;

    __device__ bool isPresent() const { return address != nullptr; }

    __device__ char* at(int expert, int row, int column) const {
        return address + expert * expertStride + row * rowStride + column * columnStride;
    }
};

// Which rows belong to which expert. Without counts, one expert has all rows.
struct RowBlocks {
    const int *counts, *firstRows, *rowIndex;
    int experts, capacity;
};

// With g as the gate but at most the limit, and u as the up within plus and minus the limit, the result is
// g * sigmoid(alpha * g) * (u + offset).
struct Activation {
    float alpha, limit, offset;
};

// Each product sums over a depth. The left operand supplies the columns of the outputs, and the right one their rows,
// so that the number of an expert's rows is the dimension in which the tensor cores' instructions come in small sizes.
//
//   Product            Left                        Right                              Outputs
//   kForward           weights [columns, depth]    rows [rows, depth]                 [rows, columns]
//   kRowGradients      weights [depth, columns]    output gradients [rows, depth]     [rows, columns]
//   kWeightGradients   rows [depth, columns]       output gradients [depth, rows]     [rows, columns] for each expert
enum Product { kForward, kRowGradients, kWeightGradients };

// The numbers of the tiles that one launch computes, as far as they exist.
struct TileRange {
    int first, end;
};

// In kForward, two parts are the gate and the up matrix of an activation. In kRowGradients, they follow each other in
// depth.
struct Gemm {
    RowBlocks blocks;
    Matrix left[2], leftScales[2], biases[2], preActivations[2];
    Matrix right, rightScales, outputs, outputScales;
    Activation activation;
    Product product;
    int parts, accumulates;

    // The number of rows of FP8 weights that share a row of scales.
    int rowsPerScale;

    // Says that the outputs and pre-activations have tensor maps, through which the Hopper kernels store them.
    int storesInBulk;

    TileRange tiles;
};

struct NanPropagation {
    RowBlocks blocks;
    Matrix logits, y;
};

struct ActivationBackward {
    RowBlocks blocks;
    Matrix preActivations[2], inputGradients[2], outputGradients;
    Activation activation;
};

struct WeightingBackward {
    RowBlocks blocks;
    Matrix rows, rowWeights, outputGradients, rowGradients, rowWeightGradients;
};

struct BiasGradients {
    RowBlocks blocks;
    Matrix outputGradients, biases;
    int accumulates;
};

static_assert(sizeof(Matrix) == 48 && sizeof(RowBlocks) == 32 && sizeof(Gemm) == 648);
