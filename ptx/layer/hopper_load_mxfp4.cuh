// The warpgroup of a Hopper kernel that fills the stages from MXFP4 weights, which it widens to BF16. Warp w fills all
// of stage w, and holds the weights of its next step in registers while the other warps take their turns.
#pragma once

#include "hopper_stages.cuh"

// 32 weights, and the exponent of their scale.
struct Mxfp4Block {
    uint4 codes;
    u32 exponent;
};

// Looks codes up among the eight magnitudes of E2M1 times a scale, whose low and high bytes it holds apart.
class Mxfp4Table {
   public:
    __device__ explicit Mxfp4Table(u32 exponent) {
        constexpr u32 kMagnitudes[] = {0x3f000000, 0x3fc03f80, 0x40404000, 0x40c04080};
        u32 scales = permuteBytes(__float_as_uint(fromE8m0(exponent)), 0, 0x3232);
#pragma unroll
        for (int i = 0; i < 2; i++) {
            u32 first = multiplyBf16Pairs(kMagnitudes[2 * i], scales);
            u32 second = multiplyBf16Pairs(kMagnitudes[2 * i + 1], scales);
            low[i] = permuteBytes(first, second, 0x6420);
            high[i] = permuteBytes(first, second, 0x7531);
        }
    }

    __device__ uint4 widen(u32 codes) const {
        u32 magnitudes = codes & 0x77777777;
        uint2 first = widenFour(magnitudes, permuteBytes(codes << 4, codes, kLowBytesInTurn));
        uint2 second = widenFour(magnitudes >> 16, permuteBytes(codes << 4, codes, kHighBytesInTurn));
        return {first.x, first.y, second.x, second.y};
    }

   private:
    // These take two bytes from each of two words, alternating between the words.
    static constexpr u32 kLowBytesInTurn = 0x5140, kHighBytesInTurn = 0x7362;

    u32 low[2], high[2];

    // Each byte of `signs` has a code's sign as its top bit.
    __device__ uint2 widenFour(u32 magnitudes, u32 signs) const {
        u32 lows = permuteBytes(low[0], low[1], magnitudes);
        u32 highs = permuteBytes(high[0], high[1], magnitudes) | (signs & 0x80808080);
        return {permuteBytes(lows, highs, kLowBytesInTurn), permuteBytes(lows, highs, kHighBytesInTurn)};
    }
};

// Reads one thread's blocks from a half of a tile's weights. Two threads share each row of a step.
class Mxfp4Reader {
   public:
    static constexpr int kRowsAtOnce = kWarpSize / 2;
    static constexpr int kTurns = kHalfColumns / kRowsAtOnce;

    __device__ Mxfp4Reader(const Gemm& gemm, const Tile& tile, int half, int step)
        : gemm(gemm), block(2 * step + threadInWarp() % 2) {
        PanelColumns columns = columnsOf(gemm, tile, 2 * half);
        int row = columns.first + threadInWarp() / 2;
        part = columns.part;
        codes = gemm.left[part].at(tile.expert, row, block * sizeof(uint4));
        exponents = gemm.leftScales[part].at(tile.expert, row, block);
        rowsLeft = gemm.left[0].rows - row;
    }

    // Gives zeros past the last row or column.
    __device__ Mxfp4Block read(int turn) const {
        int row = turn * kRowsAtOnce;
        if (row >= rowsLeft || block >= gemm.left[0].columns / kMxfp4Block) return {};
        return {loadWeights(codes + row * gemm.left[part].rowStride),
                __ldg((const u8*)exponents + row * gemm.leftScales[part].rowStride)};
    }

    __device__ void advance(int steps) {
        block += 2 * steps;
        codes += 2 * steps * sizeof(uint4);
        exponents += 2 * steps * gemm.leftScales[part].columnStride;
    }

   private:
    const Gemm& gemm;
    const char *codes, *exponents;
    int part, block, rowsLeft;
};

class Mxfp4Loader {
   public:
    // One arrival expects the right panels' bytes, and one follows the stores of the left panels.
    __device__ static int arrivals(const Gemm&) { return 2; }

    __device__ Mxfp4Loader(const TensorMaps& maps, const Gemm& gemm, HopperShared& shared)
        : maps(maps), gemm(gemm), shared(shared) {}

    __device__ void run() {
        TileQueue queue(gemm.blocks, tilingOf(gemm, kHopperTileRows));
        while (queue.next(tile)) loadTile();
        if (step != 0) return;
        tile.expert = kNoMoreTiles;
        beginStage(0);
        endStage();
    }

   private:
    static constexpr int kTurns = Mxfp4Reader::kTurns;
    static_assert(kStages * kWarpSize == kWarpgroupThreads);

    const TensorMaps& maps;
    const Gemm& gemm;
    HopperShared& shared;
    Tile tile;

    // This warp's next place in the ring, and the step of the tile that belongs there.
    int step = uniform(loadingThread() / kWarpSize);
    RingPosition position{u32(step)};

    __device__ void loadTile() {
        int steps = stepsIn(gemm, tile, kStepDepth<kMxfp4>);
        Mxfp4Reader halves[] = {{gemm, tile, 0, step}, {gemm, tile, 1, step}};
        Mxfp4Block blocks[2 * kTurns];
#pragma unroll
        for (int i = 0; i < 2 * kTurns; i++) blocks[i] = halves[i / kTurns].read(i % kTurns);
#pragma unroll 1
        for (; step < steps; step += kStages, position.count += kStages) {
            beginStage(divideUp(tile.rows.count, kPanelRows));
            halves[0].advance(kStages);
            halves[1].advance(kStages);
#pragma unroll
            for (int i = 0; i < 2 * kTurns; i++) {
                store(blocks[i], i * Mxfp4Reader::kRowsAtOnce);
                blocks[i] = halves[i / kTurns].read(i % kTurns);
            }
            endStage();
        }
        step -= steps;
    }

    __device__ void beginStage(int rightPanels) {
        int stage = position.stage();
        shared.emptied[stage].await(position.parity() ^ 1);
        if (!isElected()) return;
        if (step == 0) shared.tiles[stage] = tile;
        shared.filled[stage].arriveExpecting(rightPanels * sizeof(SwizzledPanel));
#pragma unroll 1
        for (int panel = 0; panel < rightPanels; panel++) {
            loadBox(&shared.stages[stage].right[panel], maps.right,
                    boxOfTileRows(tile, panel, step * kStepDepth<kMxfp4>), shared.filled[stage]);
        }
    }

    __device__ void endStage() {
        __syncwarp();
        if (isElected()) shared.filled[position.stage()].arrive();
    }

    __device__ void store(Mxfp4Block block, int firstRow) {
        constexpr int kRowChunks = kPanelRowBytes / sizeof(uint4);
        Mxfp4Table table(block.exponent);
        SwizzledPanel& first = shared.stages[position.stage()].left[0];
        u32 words[] = {block.codes.x, block.codes.y, block.codes.z, block.codes.w};
#pragma unroll
        for (int i = 0; i < 4; i++)
            first.at(threadInWarp() / 2, threadInWarp() % 2 * 4 + i)[firstRow * kRowChunks] = table.widen(words[i]);
    }
};
