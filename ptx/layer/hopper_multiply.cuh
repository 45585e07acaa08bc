// The two warpgroups of a Hopper kernel that multiply 16-bit rows by 16-bit or MXFP4 weights, and store the results.
#pragma once

#include "hopper_mxfp4.cuh"
#include "hopper_reader.cuh"

template <ElementType kType, Product kProduct>
class StageMultiplier : StageReader {
   public:
    using StageReader::StageReader;

    __device__ void run() {
        while (nextTile()) {
            if constexpr (kType == kMxfp4) packed.startTile(tile);
            startSums(gemm, tile, sums);
            multiplyTile();
            if (gemm.storesInBulk) {
                storeInBulk();
            } else {
                storeSums(gemm, kProduct == kForward, tile, sums, stagedRows());
            }
        }
        awaitBoxesRead<0>();
    }

   private:
    static constexpr int kLeftAdvance = kProduct == kForward ? kAlong : kDown;
    static constexpr int kRightAdvance = kProduct == kWeightGradients ? kDown : kAlong;

    Sums<kHopperTileRows> sums;
    Mxfp4Weights packed{gemm, shared};

    // The number of rows chooses only the size of the instructions. Each sum has the same terms in the same order.
    // An expert's last tile takes as long as its others, although it may have fewer rows. Blocks would otherwise drift
    // apart, and no longer find the weights that their neighbours have read in the L2 cache.
    __device__ void multiplyTile() {
        if (kProduct == kWeightGradients || tile.fullRows > 3 * kRowUnit) {
            multiplyRows<4 * kRowUnit>();
        } else if (tile.fullRows > 2 * kRowUnit) {
            multiplyRows<3 * kRowUnit>();
        } else if (tile.fullRows > kRowUnit) {
            multiplyRows<2 * kRowUnit>();
        } else {
            multiplyRows<kRowUnit>();
        }
    }

    template <int kRows>
    __device__ void multiplyRows() {
        int steps = stepsIn(gemm, tile, kStepDepth<kType>), step = 0;
#pragma unroll 1
        do {
            u64 left = descriptorOf(stage().left[sumPanel(0)]), right = descriptorOf(stage().right[0]);
            awaitFilled();
            if constexpr (kType == kMxfp4) {
                addPackedStep<kRows>(step, right);
                release(position);
            } else {
                startStep<kRows>(left, right);
                awaitWgmmas<1>();
                if (step > 0) release(position.previous());
            }
            position.count++;
        } while (++step < steps);
        if constexpr (kType != kMxfp4) {
            awaitSums<kRows>();
            release(position.previous());
        }
    }

    template <int kRows>
    __device__ void awaitSums() {
        awaitWgmmas<0>();
        pinRegisters<kRows / 2>(sums.halves[0]);
        pinRegisters<kRows / 2>(sums.halves[1]);
    }

    template <int kRows>
    __device__ void startStep(u64 left, u64 right) {
        beginWgmmas();
#pragma unroll
        for (int i = 0; i < 2 * kWgmmasInStep; i++) {
            wgmma<kType, kProduct, kRows>(sums.halves[i % 2], left + i % 2 * kToSecondHalf + i / 2 * kLeftAdvance,
                                          right + i / 2 * kRightAdvance);
        }
        commitWgmmas();
    }

    // The second half is widened while the first is multiplied.
    template <int kRows>
    __device__ void addPackedStep(int step, u64 right) {
        packed.startStep(step);
#pragma unroll
        for (int half = 0; half < 2; half++) {
            u32 left[kWgmmasInStep][4];
            packed.widen(left, half);
            beginWgmmas();
#pragma unroll
            for (int i = 0; i < kWgmmasInStep; i++) wgmma<kRows>(sums.halves[half], left[i], right + i * kAlong);
            commitWgmmas();
        }
        awaitSums<kRows>();
    }

    __device__ void storeInBulk() {
        bool gated = kProduct == kForward && isGated(gemm);
#pragma unroll
        for (int first = 0; first < kHopperTileRows; first += kPanelRows) {
            if (first >= tile.rows.count) break;
            if (!gated || gemm.preActivations[0].isPresent()) {
#pragma unroll
                for (int half = 0; half < 2; half++) {
                    storeRows(gated ? maps.preActivations[half] : maps.outputs, half, first,
                              [&](int i) { return sums.halves[half][i]; });
                }
            }
            if (gated) {
                storeRows(maps.outputs, 0, first,
                          [&](int i) { return activate(gemm.activation, sums.halves[0][i], sums.halves[1][i]); });
            }
        }
    }

    // Transposes 64 rows of results into a panel, and stores it.
    template <typename Result>
    __device__ void storeRows(const TensorMap& map, int half, int firstRow, Result result) {
        u32 pairs[kPanelRows / 16][4];
#pragma unroll
        for (int i = 0; i < kPanelRows / 4; i++) {
            int element = firstRow / 2 + 2 * i;
            pairs[i / 4][i % 4] = narrowPair(kType == kF16 ? kF16 : kBf16, result(element), result(element + 1));
        }
        SwizzledPanel& panel = acquirePanel();
        int row = threadInWarp() / 16 * 8 + threadInWarp() % 8;
        int chunk = firstColumnOfWarp() / 8 + threadInWarp() / 8 % 2;
#pragma unroll
        for (int i = 0; i < kPanelRows / 16; i++) storeMatrices(panel.at(row, chunk) + i * 16 * 8, pairs[i], true);
        storePanel(panel, map, firstRow, columnsOf(gemm, tile, sumPanel(half)).first);
    }
};
