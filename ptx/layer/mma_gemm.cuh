// The GEMM for every GPU from Ampere on, and for every form of a call. It multiplies BF16 and F16 with mma, and F32
// without the tensor cores, which would round its operands.
#pragma once

#include "mma_panels.cuh"

constexpr int kMmaSharedBytes = 81 * 1024 - 256;

template <ElementType kType>
class MmaGemm {
   public:
    __device__ MmaGemm(const Gemm& gemm, void* memory) : gemm(gemm), stages((MmaStage*)memory) {}

    __device__ void run() {
        TileQueue queue(gemm.blocks, tilingOf(gemm, kPanelRows), gemm.tiles);
        while (queue.next(tile)) {
            startSums(gemm, tile, sums);
            multiplyTile();
            storeSums(gemm, gemm.product == kForward, tile, sums, *(StagedRows*)stages);
            __syncthreads();
        }
    }

   private:
    struct MmaStage {
        Panel<kType> panels[kLeftPanels + 1];
        StepScales<kPanelRows> scales;
    };

    static constexpr int kStages = kMmaSharedBytes / sizeof(MmaStage);
    static_assert(kStages == (kType == kF32 ? 1 : 2) && sizeof(StagedRows) <= kMmaSharedBytes);

    static constexpr u32 kLeftMask = (1 << kLeftPanels) - 1;

    const Gemm& gemm;
    MmaStage* stages;
    Tile tile;
    Sums<kPanelRows> sums;

    // A bit for each panel of the last step that was started, which says that it is copied asynchronously.
    u32 copiedPanels;

    __device__ bool isScaled() const { return gemm.left[0].type == kE4m3 || gemm.right.type == kE4m3; }

    // With two stages, the copies of one step run while the step before it is multiplied.
    __device__ void multiplyTile() {
        int steps = stepsIn(gemm, tile, kPanelRows);
#pragma unroll 1
        for (int step = 1 - kStages; step < steps; step++) {
            int ahead = step + kStages - 1;
            if (ahead < steps) startStep(ahead);
            if (kStages == 1) finishStep(ahead);
            if (step >= 0) multiplyStage(stages[step % kStages]);
            if (kStages == 1) __syncthreads();
            if (kStages == 2 && ahead < steps) finishStep(ahead);
        }
    }

    __device__ void startStep(int step) {
        MmaStage& stage = stages[step % kStages];
        DepthStep depth = depthOf(gemm, tile, step, kPanelRows);
        PanelCopy copies = PanelCopy::of<kType>(sourceOf(gemm, tile, min(threadInWarp(), kLeftPanels), depth));
        copiedPanels = __ballot_sync(kFullWarp, copies.chunkBytes != 0);
        // The left panels are copied either all or not at all.
        if (~copiedPanels & kLeftMask) copiedPanels &= ~kLeftMask;
#pragma unroll 1
        for (int i = 0; i <= kLeftPanels; i++) {
            if (copiedPanels >> i & 1) {
                startCopies(stage.panels[i], copies.ofPanel(i), gemm.blocks.rowIndex);
            } else {
                readElements(stage.panels[i], sourceOf(gemm, tile, i, depth));
            }
        }
        if (isScaled()) loadScales(gemm, tile, depth.left, stage.scales);
    }

    __device__ void finishStep(int step) {
        Panel<kType>* panels = stages[step % kStages].panels;
        awaitCopies();
        if constexpr (kType == kBf16) {
            if (gemm.left[0].type == kMxfp4 && (copiedPanels & kLeftMask))
                widenMxfp4(panels, gemm, tile, step * kPanelRows);
        }
        if (kType != kF32 && isScaled()) {
#pragma unroll 1
            for (int i = 0; i <= kLeftPanels; i++) {
                ElementType type = i < kLeftPanels ? gemm.left[0].type : gemm.right.type;
                if (type == kE4m3 && (copiedPanels >> i & 1)) widenFp8(panels[i]);
            }
        }
        __syncthreads();
    }

    __device__ void multiplyStage(MmaStage& stage) {
        if constexpr (kType == kF32) {
            multiplyF32(stage);
        } else {
            u32 left[2][4][4];
#pragma unroll
            for (int i = 0; i < 8; i++) loadLeft(left[i / 4][i % 4], stage.panels[sumPanel(i / 4)], i % 4 * 16);
#pragma unroll
            for (int row = 0; row < kPanelRows; row += 8) {
                if (row < tile.rows.count) multiplyEightRows(stage, left, row);
            }
        }
    }

    // Loads 16 columns over 16 of depth.
    __device__ void loadLeft(u32 (&to)[4], Panel<kType>& panel, int firstDepth) {
        int matrix = threadInWarp() / 8, line = threadInWarp() % 8;
        int column = firstColumnOfWarp() + matrix % 2 * 8, depth = firstDepth + matrix / 2 * 8;
        bool transposes = gemm.product != kForward;
        loadMatrices(to, transposes ? panel.at(depth + line, column) : panel.at(column + line, depth), transposes);
    }

    // Loads 8 rows over 32 of depth.
    __device__ void loadRight(u32 (&to)[4], Panel<kType>& panel, int row, int firstDepth) {
        int depth = firstDepth + threadInWarp() / 8 * 8, line = threadInWarp() % 8;
        bool transposes = gemm.product == kWeightGradients;
        loadMatrices(to, transposes ? panel.at(depth + line, row) : panel.at(row + line, depth), transposes);
    }

    __device__ void multiplyEightRows(MmaStage& stage, const u32 (&left)[2][4][4], int row) {
        u32 right[2][4];
        loadRight(right[0], stage.panels[kLeftPanels], row, 0);
        loadRight(right[1], stage.panels[kLeftPanels], row, 32);
        auto addTo = [&](float* first, float* second) {
#pragma unroll
            for (int i = 0; i < 8; i++)
                mma<kType>(i % 2 ? second : first, left[i % 2][i / 2], &right[i / 4][i / 2 % 2 * 2]);
        };
        if (isScaled()) {
            float products[2][4] = {};
            addTo(products[0], products[1]);
            addProducts(stage, products, row);
        } else {
            addTo(sums.halves[0] + row / 2, sums.halves[1] + row / 2);
        }
    }

    __device__ void multiplyF32(MmaStage& stage) {
        auto element = [&](int panel, int line, int depth, bool transposed) {
            int row = transposed ? depth : line, column = transposed ? line : depth;
            return ((const float*)stage.panels[panel].at(row, column))[column % 4];
        };
#pragma unroll
        for (int row = 0; row < kPanelRows; row += 8) {
            if (row >= tile.rows.count) break;
            float products[2][4] = {};
#pragma unroll 1
            for (int depth = 0; depth < kPanelRows; depth++) {
#pragma unroll
                for (int i = 0; i < 8; i++) {
                    float left = element(sumPanel(i / 4), sumColumn(i % 4), depth, gemm.product != kForward);
                    float right = element(kLeftPanels, row + sumRow(i % 4), depth, gemm.product == kWeightGradients);
                    products[i / 4][i % 4] = __fmaf_rn(left, right, products[i / 4][i % 4]);
                }
            }
            addProducts(stage, products, row);
        }
    }

    __device__ void addProducts(const MmaStage& stage, const float (&products)[2][4], int row) {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            float scale =
                isScaled() ? stage.scales.rows[row + sumRow(i % 4)] * stage.scales.panels[sumPanel(i / 4)] : 1;
            float& sum = sums.halves[i / 4][row / 2 + i % 4];
            sum = __fmaf_rn(products[i / 4][i % 4], scale, sum);
        }
    }
};
