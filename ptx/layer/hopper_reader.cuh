// What the two multiplying warpgroups of every Hopper kernel do: follow the ring of stages, and store panels of
// results.
#pragma once

#include "hopper_stages.cuh"

class StageReader {
   public:
    __device__ StageReader(const TensorMaps& maps, const Gemm& gemm, HopperShared& shared)
        : maps(maps), gemm(gemm), shared(shared) {}

   protected:
    // What a descriptor advances by, in 16 bytes, for each wgmma: along a row, or down 16 rows.
    static constexpr int kAlong = 2, kDown = 16 * kPanelRowBytes / 16;

    // The same from the left panels of a tile's first half to those of its second.
    static constexpr int kToSecondHalf = 2 * sizeof(SwizzledPanel) / 16;

    const TensorMaps& maps;
    const Gemm& gemm;
    HopperShared& shared;
    RingPosition position;
    Tile tile;

    __device__ bool nextTile() {
        shared.filled[position.stage()].await(position.parity());
        tile = shared.tiles[position.stage()];
        tile.rows.count = uniform(tile.rows.count);
        tile.fullRows = uniform(tile.fullRows);
        tile.block.count = uniform(tile.block.count);
        return uniform(tile.expert) != kNoMoreTiles;
    }

    __device__ Stage& stage() { return shared.stages[position.stage()]; }
    __device__ StagedRows& stagedRows() { return *(StagedRows*)shared.outputs; }

    __device__ static u64 descriptorOf(const SwizzledPanel& panel) {
        return operandDescriptor(uniform(sharedAddress(&panel)), sizeof(SwizzledPanel));
    }

    __device__ void awaitFilled() {
        shared.filled[position.stage()].await(position.parity());
        if (gathersRows(gemm)) fenceAsyncProxy();
    }

    __device__ void release(RingPosition done) {
        __syncwarp();
        if (threadInWarp() == 0) shared.emptied[done.stage()].arrive();
    }

    // Returns the next of the warpgroup's two panels of results, once the last copy from it has read it.
    __device__ SwizzledPanel& acquirePanel() {
        if (leads()) awaitBoxesRead<1>();
        syncWarpgroup();
        return ((SwizzledPanel*)shared.outputs)[2 * warpgroup() + acquiredPanels++ % 2];
    }

    // Starts a bulk copy of a panel to the tile's rows from `firstRow` on.
    __device__ void storePanel(const SwizzledPanel& panel, const TensorMap& map, int firstRow, int column) {
        fenceAsyncProxy();
        syncWarpgroup();
        if (leads()) {
            int top = tile.rows.first + (gemm.product == kWeightGradients ? tile.expert * gemm.outputs.rows : 0);
            storeBox(map, boxOfRows(column, top + firstRow, top + tile.rows.count), &panel);
        }
        __syncwarp();
    }

   private:
    u32 acquiredPanels = 0;

    __device__ static bool leads() { return threadIdx.x % kWarpgroupThreads == 0; }

    __device__ static void syncWarpgroup() {
        constexpr int kFirstBarrier = 2;
        syncThreads<kWarpgroupThreads>(kFirstBarrier + warpgroup());
    }
};
