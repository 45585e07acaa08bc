// The two warpgroups of a Hopper kernel that multiply stages of FP8 and store the results.
//
// A step is one block of scales, so each step's products are scaled and then added to sums in F32. Unlike the other
// kernels, this one has the rows along M: a thread then has only two rows, and needs only their scales. Warpgroup g
// has right panel g, and multiplies it by each half of the left panels in turn.
#pragma once

#include "hopper_reader.cuh"

// Element i of a half belongs to row row(i) of the tile, and to column column(i) of that half's 128.
struct RowSums {
    static constexpr int kCount = kHalfColumns / 2;
    static constexpr int kInPanel = kPanelRows / 2;

    float halves[2][kCount];

    __device__ static int rowOfThread(int element) { return element / 2 % 2; }
    __device__ static int row(int element) {
        return warpInBlock() * 16 + threadInWarp() / 4 + rowOfThread(element) * 8;
    }
    __device__ static int column(int element) { return element / 4 * 8 + threadInWarp() % 4 * 2 + element % 2; }
};

__device__ inline void stageRows(const RowSums& sums, int unit, StagedRows& staged) {
    if (sums.row(0) / kRowUnit != unit) return;
#pragma unroll
    for (int i = 0; i < 2 * sums.kCount; i += 2) {
        const float* pair = &sums.halves[i / sums.kCount][i % sums.kCount];
        *(float2*)&staged.rows[sums.row(i) % kRowUnit][sums.column(i)] = {pair[0], pair[1]};
    }
}

class Fp8Multiplier : StageReader {
   public:
    using StageReader::StageReader;

    __device__ void run() {
        if (group == 1) passTurn();
        while (nextTile()) {
            startSums();
            multiplyTile();
            if (!gemm.storesInBulk) {
                storeSums(gemm, true, tile, sums, stagedRows());
            } else if (firstRow < tile.rows.count) {
                storeInBulk();
            }
        }
        awaitBoxesRead<0>();
    }

   private:
    static constexpr int kFirstTurnBarrier = 4;

    const int group = uniform(warpgroup()), firstRow = group * kPanelRows;
    RowSums sums;
    float products[RowSums::kCount];

    // Starts the sums at the biases, or at 0. A warp loads the biases of 32 columns at a time.
    __device__ void startSums() {
        sums = {};
        if (!gemm.biases[0].isPresent()) return;
#pragma unroll
        for (int first = 0; first < 2 * kHalfColumns; first += kWarpSize) {
            float own = biasOf(gemm, tile, first / kPanelRows, first % kPanelRows + threadInWarp());
#pragma unroll
            for (int i = 0; i < kWarpSize / 2; i++) {
                sums.halves[first / kHalfColumns][first % kHalfColumns / 2 + i] =
                    __shfl_sync(kFullWarp, own, sums.column(i));
            }
        }
    }

    // As in StageMultiplier, an expert's last tile takes as long as its others.
    __device__ void multiplyTile() {
        int steps = stepsIn(gemm, tile, kStepDepth<kE4m3>);
        if (firstRow < tile.fullRows) {
#pragma unroll 1
            for (int step = 0; step < steps; step++, position.count++) addStep();
        } else {
#pragma unroll 1
            for (int step = 0; step < steps; step++, position.count++) {
                awaitFilled();
                release(position);
            }
        }
    }

    __device__ void addStep() {
        u64 rows = descriptorOf(stage().right[group]), weights = descriptorOf(stage().left[0]);
        awaitFilled();
        const auto& scales = shared.scales[position.stage()];
        float ofRows[] = {scales.rows[sums.row(0)], scales.rows[sums.row(2)]};
        Quad ofPanels = *(const Quad*)scales.panels;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            multiply(rows, weights + half * kToSecondHalf);
            if (half == 1) release(position);
#pragma unroll
            for (int i = 0; i < sums.kCount; i++) {
                float scale = ofRows[sums.rowOfThread(i)] * ofPanels.values[2 * half + i / sums.kInPanel];
                sums.halves[half][i] = __fmaf_rn(products[i], scale, sums.halves[half][i]);
            }
        }
    }

    // If both warpgroups have rows, they take turns, so that one scales its products while the other multiplies.
    __device__ void awaitTurn() const {
        syncThreads<kSumThreads>(kFirstTurnBarrier + group);
    }
    __device__ void passTurn() const {
        arriveAtBarrier<kSumThreads>(kFirstTurnBarrier + 1 - group);
    }

    __device__ void multiply(u64 rows, u64 weights) {
        bool takesTurns = tile.fullRows > kPanelRows;
        if (takesTurns) awaitTurn();
        beginWgmmas();
        wgmma<kE4m3, kForward, kHalfColumns, false>(products, rows, weights);
#pragma unroll
        for (int i = 1; i < kWgmmasInStep; i++)
            wgmma<kE4m3, kForward, kHalfColumns>(products, rows + i * kAlong, weights + i * kAlong);
        commitWgmmas();
        if (takesTurns) passTurn();
        awaitWgmmas<0>();
        pinRegisters<RowSums::kCount>(products);
    }

    // Only the results of an activation may be FP8 here.
    __device__ void storeInBulk() {
        bool gated = isGated(gemm);
        if (!gated || gemm.preActivations[0].isPresent()) {
#pragma unroll
            for (int half = 0; half < 2; half++) storeHalf(gated ? maps.preActivations[half] : maps.outputs, half);
        }
        if (!gated) return;
#pragma unroll
        for (int i = 0; i < sums.kCount; i++)
            sums.halves[0][i] = activate(gemm.activation, sums.halves[0][i], sums.halves[1][i]);
        gemm.outputs.type == kE4m3 ? storeQuantized(sums.halves[0]) : storeHalf(maps.outputs, 0);
    }

    __device__ void storeHalf(const TensorMap& map, int half) {
#pragma unroll
        for (int inHalf = 0; inHalf < 2; inHalf++) {
            SwizzledPanel& panel = acquirePanel();
#pragma unroll
            for (int i = 0; i < kPanelRows / 16; i++) {
                const float* values = &sums.halves[half][inHalf * sums.kInPanel + 8 * i];
                auto pair = [&](int j) { return Bf16::narrow(values + 2 * j); };
                int row = warpInBlock() % 4 * 16 + threadInWarp() % 16;
                storeMatrices(panel.at(row, 2 * i + threadInWarp() / 16), {pair(0), pair(1), pair(2), pair(3)}, false);
            }
            storePanel(panel, map, firstRow, columnsOf(gemm, tile, 2 * half + inHalf).first);
        }
    }

    // Quantises with the arithmetic of quantize.cuh. Values past the last column are 0, as their weights and scales
    // are.
    __device__ void storeQuantized(float (&values)[RowSums::kCount]) {
        float multipliers[2], amax[] = {kSmallestAmax, kSmallestAmax};
#pragma unroll
        for (int i = 0; i < sums.kCount; i++) {
            values[i] = __fmaf_rn(values[i], 0, values[i]);
            amax[sums.rowOfThread(i)] = fmaxf(amax[sums.rowOfThread(i)], fabsf(values[i]));
        }
#pragma unroll
        for (int i = 0; i < 2; i++) multipliers[i] = storeScale(sums.row(2 * i), amax[i]);
        SwizzledPanel& panel = acquirePanel();
#pragma unroll
        for (int i = 0; i < sums.kCount; i += 2) {
            float multiplier = multipliers[sums.rowOfThread(i)];
            char* chunk = (char*)panel.at(sums.row(i) % kPanelRows, i / 8);
            *(u16*)(chunk + sums.column(i % 8)) =
                toE4m3Pair(__fmul_rn(values[i], multiplier), __fmul_rn(values[i + 1], multiplier));
        }
        storePanel(panel, maps.outputs, firstRow, tile.firstColumn);
    }

    // Four adjacent threads share a row. Returns what its values are to be multiplied by.
    __device__ float storeScale(int row, float amax) {
#pragma unroll
        for (int mask = 1; mask < 4; mask *= 2) amax = fmaxf(amax, __shfl_xor_sync(kFullWarp, amax, mask));
        Scale scale = scaleFor(amax, kScalingExact);
        if (threadInWarp() % 4 == 0 && row < tile.rows.count)
            *(u32*)gemm.outputScales.at(0, tile.rows.first + row, tile.firstColumn / kFp8Block) = scale.bits;
        return scale.multiplier;
    }
};
