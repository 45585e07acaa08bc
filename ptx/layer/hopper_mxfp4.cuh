// Widens MXFP4 weights to BF16 in the registers from which wgmma takes its left operand.
#pragma once

#include "hopper_stages.cuh"

// Returns the two E2M1 codes of a byte as BF16, times a pair of scales.
__device__ inline u32 widenMxfp4Pair(u32 codes, u32 scales) {
    // With its bits moved into a BF16, a code is 2^126 times too small. Each product moves both codes at once.
    constexpr u32 kTwoTo126 = 0x7e807e80;
    u32 magnitudes = codes * (1 << 6 | 1 << 18) & 0x01c001c0, signs = codes * (1 << 12 | 1 << 24) & 0x80008000;
    return multiplyBf16Pairs(multiplyBf16Pairs(magnitudes | signs, kTwoTo126), scales);
}

// Does what fromE8m0() does, for two exponents and as BF16. The product with 0 turns an infinity into a NaN.
__device__ inline u32 fromE8m0Pair(u32 low, u32 high) {
    u32 scales = __vmaxu2(low << 7 | high << 23, 0x00400040);
    return multiplyAddBf16Pairs(scales, 0, scales);
}

// A multiplying thread's part of a tile's weights, which is two rows of each half. Four adjacent threads share those
// rows, and each of them reads their scales for one of the four steps that a packed panel holds.
class Mxfp4Weights {
   public:
    __device__ Mxfp4Weights(const Gemm& gemm, const HopperShared& shared) : gemm(gemm), shared(shared) {}

    // Past the last row or column the codes are 0, and take the scales of the last.
    __device__ void startTile(const Tile& tile) {
#pragma unroll
        for (int i = 0; i < kRows; i++) {
            PanelColumns columns = columnsOf(gemm, tile, sumPanel(i / 2));
            int row = min(columns.first + sumColumn(i % 2 * 2), gemm.left[0].rows - 1);
            rowExponents[i] = (const u8*)gemm.leftScales[columns.part].at(tile.expert, row, 0);
        }
        readExponents(0);
    }

    __device__ void startStep(int step) {
        inPanel = step % kStepsInPackedPanel;
        if (inPanel != 0) return;
        packedPanels.count++;
#pragma unroll
        for (int i = 0; i < kRows; i++) scales[i] = fromE8m0Pair(exponents[i][0], exponents[i][1]);
        readExponents(step + kStepsInPackedPanel);
    }

    // Gives the operand of each of the step's instructions for one half.
    __device__ void widen(u32 (&operands)[kWgmmasInStep][4], int half) const {
        const SwizzledPanel& panel = shared.stages[packedPanels.previous().stage()].left[sumPanel(half)];
#pragma unroll
        for (int row = 0; row < 2; row++) {
            u32 both = __shfl_sync(kFullWarp, scales[2 * half + row], inPanel, kStepsInPackedPanel);
#pragma unroll
            for (int block = 0; block < kBlocksInStep; block++) {
                u32 scale = __byte_perm(both, 0, block == 0 ? 0x1010 : 0x3232);
                const u8* codes = (const u8*)panel.at(sumColumn(2 * row), kBlocksInStep * inPanel + block);
#pragma unroll
                for (int i = 0; i < 4; i++)
                    operands[2 * block + i / 2][i % 2 * 2 + row] =
                        widenMxfp4Pair(codes[4 * i + threadInWarp() % 4], scale);
            }
        }
    }

   private:
    static constexpr int kRows = 4;
    static constexpr int kBlocksInStep = kStepDepth<kMxfp4> / kMxfp4Block;

    const Gemm& gemm;
    const HopperShared& shared;
    RingPosition packedPanels;
    int inPanel;
    const u8* rowExponents[kRows];

    // Each row's two scales as BF16, and the exponents for the next packed panels, whose loads are in flight.
    u32 scales[kRows], exponents[kRows][kBlocksInStep];

    __device__ void readExponents(int firstStep) {
#pragma unroll
        for (int i = 0; i < kBlocksInStep; i++) {
            u32 block =
                min((firstStep + threadInWarp() % 4) * kBlocksInStep + i, gemm.left[0].columns / kMxfp4Block - 1);
#pragma unroll
            for (int row = 0; row < kRows; row++) exponents[row][i] = __ldg(rowExponents[row] + block);
        }
    }
};
