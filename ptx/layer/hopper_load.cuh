// The warpgroup of a Hopper kernel that fills the stages. One warp could not start all copies of a step in the time
// that the tensor cores take for it. So warp w loads left panel w, and the first two warps also load the right panels.
#pragma once

#include "hopper_stages.cuh"

__device__ inline int loadingThread() {
    return threadIdx.x % kWarpgroupThreads;
}

// Copies a tile's rows through the index, which bulk copies cannot follow. Eight threads share each row.
template <ElementType kType>
class RowGatherer {
   public:
    __device__ RowGatherer(const Gemm& gemm, const Tile& tile) : rows(gemm.right) {
#pragma unroll
        for (int i = 0; i < kTurns; i++) {
            int row = i * kRowsAtOnce + loadingThread() / kRowChunks;
            sources[i] = gathersRows(gemm) ? sourceRow(gemm, tile, row) : -1;
        }
    }

    __device__ void copy(Stage& stage, int depth) const {
        int chunk = loadingThread() % kRowChunks, offset = depth * kElementBytes + chunk * sizeof(uint4);
        int bytes = max(0, min(int(sizeof(uint4)), rows.columns * kElementBytes - offset));
        const char* from = rows.address + (bytes > 0 ? offset : 0);
        uint4* to = stage.right[0].at(loadingThread() / kRowChunks, chunk);
#pragma unroll
        for (int i = 0; i < kTurns; i++) {
            copyAsync<16>(to + i * kWarpgroupThreads, from + u64(u32(max(sources[i], 0))) * u32(rows.rowStride),
                          sources[i] < 0 ? 0 : bytes);
        }
    }

   private:
    static constexpr int kRowChunks = kPanelRowBytes / sizeof(uint4);
    static constexpr int kRowsAtOnce = kWarpgroupThreads / kRowChunks;
    static constexpr int kTurns = kHopperTileRows / kRowsAtOnce;
    static constexpr int kElementBytes = kPanelRowBytes / kStepDepth<kType>;

    const Matrix& rows;
    int sources[kTurns];
};

// Copies a tile's FP8 scales, step after step. Each thread has a row, and each warp's first thread its left panel.
class ScaleCopier {
   public:
    __device__ ScaleCopier(const Gemm& gemm, const Tile& tile, int panel) : gemm(gemm), panel(panel) {
        int source = sourceRow(gemm, tile, loadingThread());
        ofRow = source < 0 ? nullptr : gemm.rightScales.at(0, source, 0);
        ofPanel = panelScale(gemm, tile, panel, 0);
    }

    __device__ void copy(StepScales<kHopperTileRows>& to, int step) const {
        copyOrClear(to.rows[loadingThread()], ofRow, step * gemm.rightScales.columnStride);
        if (threadInWarp() == 0) copyOrClear(to.panels[panel], ofPanel, step * sizeof(float));
    }

   private:
    const Gemm& gemm;
    const int panel;
    const char *ofRow, *ofPanel;

    __device__ void copyOrClear(float& to, const char* first, i64 offset) const {
        copyAsync<4>(&to, first ? first + offset : gemm.rightScales.address, first ? 4 : 0);
    }
};

template <ElementType kType, Product kProduct>
class StageLoader {
   public:
    __device__ StageLoader(const TensorMaps& maps, const Gemm& gemm, HopperShared& shared)
        : maps(maps), gemm(gemm), shared(shared) {}

    // Each warp arrives once at a filled stage, and so does each thread that makes copies of its own.
    __device__ static int arrivals(const Gemm& gemm) {
        return kLeftPanels + (threadsCopy(gemm) ? kWarpgroupThreads : 0);
    }

    __device__ void run() {
        TileQueue queue(gemm.blocks, tilingOf(gemm, kHopperTileRows), gemm.tiles);
        while (queue.next(tile)) loadTile();
        tile.expert = kNoMoreTiles;
        announceTile();
        if (isElected()) filled().arrive();
        if (threadsCopy(gemm)) filled().arriveAfterCopies();
        awaitCopies();
    }

   private:
    const TensorMaps& maps;
    const Gemm& gemm;
    HopperShared& shared;
    const int panel = uniform(loadingThread() / kWarpSize);
    RingPosition position, packedPanels;
    Tile tile;

    __device__ static bool threadsCopy(const Gemm& gemm) { return kType == kE4m3 || gathersRows(gemm); }

    __device__ Barrier& filled() { return shared.filled[position.stage()]; }
    __device__ Stage& stage() { return shared.stages[position.stage()]; }
    __device__ void awaitEmptied() { shared.emptied[position.stage()].await(position.parity() ^ 1); }
    __device__ int endOfBlock() const { return tile.block.first + tile.block.count; }

    __device__ void announceTile() {
        awaitEmptied();
        if (loadingThread() == 0) shared.tiles[position.stage()] = tile;
        __syncwarp();
    }

    __device__ void loadTile() {
        RowGatherer<kType> gatherer(gemm, tile);
        ScaleCopier scales(gemm, tile, panel);
        PanelColumns columns = columnsOf(gemm, tile, panel);
        bool loadsRight = !gathersRows(gemm) && panel * kPanelRows < tile.rows.count;
        int steps = stepsIn(gemm, tile, kStepDepth<kType>);
        announceTile();
#pragma unroll 1
        for (int step = 0; step < steps; step++, position.count++) {
            DepthStep depth = depthOf(gemm, tile, step, kStepDepth<kType>);
            bool loadsLeft = kType != kMxfp4 || step % kStepsInPackedPanel == 0;
            awaitEmptied();
            if (isElected()) {
                filled().arriveExpecting((loadsLeft + loadsRight) * sizeof(SwizzledPanel));
                if (loadsLeft) kType == kMxfp4 ? loadPacked(columns, depth.left / 2) : loadLeft(columns, depth);
                if (loadsRight) loadRight(depth);
            }
            packedPanels.count += loadsLeft;
            if (kProduct == kForward && gathersRows(gemm)) gatherer.copy(stage(), depth.right);
            if (kType == kE4m3) scales.copy(shared.scales[position.stage()], step);
            if (threadsCopy(gemm)) filled().arriveAfterCopies();
        }
    }

    __device__ void loadLeft(PanelColumns columns, DepthStep depth) {
        const TensorMap& map = maps.left[columns.part + depth.part];
        Coordinates at = kProduct == kForward        ? Coordinates{depth.left, columns.first, tile.expert, 0}
                         : kProduct == kRowGradients ? Coordinates{columns.first, depth.left, tile.expert, 0}
                                                     : boxOfRows(columns.first, depth.left, endOfBlock());
        loadBox(&stage().left[panel], map, at, filled());
    }

    // The ring is too short to hide the latency of memory here, so the next two panels are brought into the L2 cache.
    __device__ void loadPacked(PanelColumns columns, int firstByte) {
        const TensorMap& map = maps.left[columns.part];
        auto box = [&](int ahead) {
            return Coordinates{firstByte + ahead * kPanelRowBytes, columns.first, tile.expert, 0};
        };
        loadBox(&shared.stages[packedPanels.stage()].left[panel], map, box(0), filled());
        if (firstByte == 0) prefetchBox(map, box(1));
        prefetchBox(map, box(2));
    }

    __device__ void loadRight(DepthStep depth) {
        int first = tile.rows.first + panel * kPanelRows;
        Coordinates at = kProduct == kWeightGradients
                             ? boxOfRows(first, depth.right, endOfBlock())
                             : boxOfRows(depth.right, first, tile.rows.first + tile.rows.count);
        loadBox(&stage().right[panel], maps.right, at, filled());
    }
};
