// The first half of a lane's dispatch receive: the layout. Every block counts all slots for itself, which costs less
// than blocks meeting would.
#pragma once

#include "count.cuh"
#include "lane_exchange.cuh"

// A block's counts, in shared memory. There is a bin for each local expert, and a last one for arrivals with a slot
// here.
struct Tallies {
    int* next;   // What comes before this block's arrivals; once laid out, the bin's next row.
    int* rest;   // What does not; once laid out, the row after the bin's last.
    int* tokens; // Of each source, and then the most of any.
    int experts, ranks;

    __device__ explicit Tallies(const Group& group) : experts(group.maxLocalExperts), ranks(group.ranks) {
        extern __shared__ int words[];
        next = words;
        rest = next + experts + 1;
        tokens = rest + experts + 1;
#pragma unroll 1
        for (int i = threadIdx.x; words + i <= tokens + ranks; i += kWaitThreads) words[i] = 0;
    }
};

// The block that writes counts for users. Sources seldom divide the grid evenly, so it often has no arrivals.
__device__ inline bool publishes() {
    return blockIdx.x == gridDim.x - 1;
}

// A message's tokens carry the low half of its epoch, so they can be read together with the flag, and are read again
// only if that was too soon.
__device__ inline u64 peekTokens(const Group& group, const Lane& lane) {
    return threadIdx.x < group.ranks ? loadFresh(lane.inbox.messages[threadIdx.x].stampedTokens) : 0;
}

__device__ inline void readTokens(const Lane& lane, const Turn& turn, const Tallies& tallies, u64 peeked) {
#pragma unroll 1
    for (int peer = threadIdx.x; peer < tallies.ranks; peer += kWaitThreads) {
        bool isCurrent = peer == threadIdx.x && peeked >> 32 == u32(turn.epoch);
        int tokens = u32(isCurrent ? peeked : loadFresh(lane.inbox.messages[peer].stampedTokens));
        atomicMax(&tallies.tokens[tallies.ranks], tallies.tokens[peer] = tokens);
    }
    __syncthreads();
}

// Breaks the group unless every rank dispatched in the same step and by the same placement.
__device__ inline bool dispatchesAgree(const Group& group, const Lane& lane, const Turn& turn) {
    const LaneMessage *messages = lane.inbox.messages, &mine = messages[group.rank];
    int other = findPeer(group, [&](int peer) {
        return (messages[peer].step != mine.step) | (messages[peer].placement != mine.placement);
    });
    if (other == kNoPeer) return true;
    const LaneMessage& theirs = messages[other];
    breakOverMismatch(group, turn, other,
                      theirs.step != mine.step
                          ? Fault{kCauseMismatch, mine.step, theirs.step, kFieldStep}
                          : Fault{kCauseMismatch, mine.placement, theirs.placement, kFieldPlacement});
    return false;
}

// Atomics only add up counts here, so their order does not matter. Returns whether any slot is here.
__device__ inline bool countIds(uint4 ids, int* counts) {
    u32 pairs[] = {ids.x, ids.y, ids.z, ids.w};
#pragma unroll
    for (int i = 0; i < kIdsPerLoad; i++) {
        int expert = pairs[i / 2] >> i % 2 * 16 & 0xffff;
        if (expert != kElsewhere) atomicAdd(&counts[expert], 1);
    }
    return ~(ids.x & ids.y & ids.z & ids.w) != 0;
}

// In global memory, since with the most ranks and experts the tallies fill the shared memory that any GPU has.
__device__ inline void countToken(const Group& group, const Lane& lane, int source) {
    atomicAdd(reinterpret_cast<u64*>(lane.totals + tokensCounter(group, source)), 1);
}

// The places whose ids a thread loads before it waits for any.
constexpr int kPlacesAtOnce = 2;

// This block's arrivals start at the place `firstOwn`.
__device__ inline void countSlots(const Group& group, const Lane& lane, const Tallies& tallies, int firstOwn) {
    int tokenBits = 32 - __clz(max(1, tallies.tokens[tallies.ranks]) - 1);
#pragma unroll 1
    for (u32 first = threadIdx.x; first >> tokenBits < tallies.ranks; first += kPlacesAtOnce * kWaitThreads) {
        int places[kPlacesAtOnce];
        bool isHere[kPlacesAtOnce] = {};
#pragma unroll
        for (int i = 0; i < kPlacesAtOnce; i++) {
            u32 index = first + i * kWaitThreads, source = index >> tokenBits, token = index - (source << tokenBits);
            places[i] = source < tallies.ranks && token < tallies.tokens[source] ? lane.placeOf(source, token) : -1;
        }
        auto countsOf = [&](int i) { return places[i] < firstOwn ? tallies.next : tallies.rest; };
#pragma unroll 1
        for (int slot = 0; slot < group.topK; slot += kIdsPerLoad) {
            uint4 ids[kPlacesAtOnce];
#pragma unroll
            for (int i = 0; i < kPlacesAtOnce; i++) {
                if (places[i] >= 0) ids[i] = *reinterpret_cast<const uint4*>(localIdsOf(group, lane, places[i]) + slot);
            }
#pragma unroll
            for (int i = 0; i < kPlacesAtOnce; i++) {
                if (places[i] >= 0) isHere[i] |= countIds(ids[i], countsOf(i));
            }
        }
#pragma unroll
        for (int i = 0; i < kPlacesAtOnce; i++) {
            if (isHere[i] && !lane.isByExpert()) atomicAdd(&countsOf(i)[tallies.experts], 1);
            if (isHere[i] && publishes()) countToken(group, lane, (first + i * kWaitThreads) >> tokenBits);
        }
    }
}

// One warp lays out the rows. It returns their number, and gives all its threads what does not fit.
__device__ inline i64 placeExperts(const Group& group, const Lane& lane, const Tallies& tallies, Fault& fault) {
    int held = lane.stride != 0 ? localExperts(group) : 0;
    u32 alignment = max(1, lane.alignment), blocks = 0; // Counted in blocks of the alignment, rows fit 32 bits.
#pragma unroll 1
    for (int first = 0; first < tallies.experts; first += kWarpSize) {
        int expert = first + threadInWarp();
        int count = expert < tallies.experts ? tallies.next[expert] + tallies.rest[expert] : 0;
        u32 firstBlock = warpPrefixSum<u32>(alignment == 1 ? count : (count + alignment - 1) / alignment, blocks);
        u32 firstRow = lane.stride != 0 ? min(expert, held) * u32(lane.stride) : firstBlock * alignment;
        if (int crowded = lane.stride != 0 ? __ffs(__ballot_sync(kAllLanes, count > lane.stride)) : 0) {
            fault = {kCauseStrideTooSmall, __shfl_sync(kAllLanes, count, crowded - 1), lane.stride,
                     first + crowded - 1};
            return 0;
        }
        if (expert >= tallies.experts) continue;
        tallies.next[expert] += firstRow;
        tallies.rest[expert] = firstRow + count;
        if (publishes()) {
            lane.counts[1 + expert] = count;
            lane.counts[1 + tallies.experts + expert] = firstRow;
        }
    }
    i64 rows = lane.stride != 0 ? i64(held) * lane.stride : i64(blocks) * alignment;
    if (!lane.isByExpert()) rows = tallies.next[tallies.experts] + tallies.rest[tallies.experts];
    if (rows > lane.rowCapacity) fault = {kCauseTooManyRows, rows, lane.rowCapacity};
    return rows;
}

// One warp of the block that publishes.
__device__ inline void publishNothing(const Group& group, const Lane& lane) {
    __syncwarp();
#pragma unroll 1
    for (int i = threadInWarp(); i <= 2 * group.maxLocalExperts; i += kWarpSize) lane.counts[i] = 0;
    if (threadInWarp() == 0) lane.state->rows = 0;
}

// One warp of the block that publishes.
__device__ inline void reportTokens(const Group& group, const Lane& lane) {
#pragma unroll 1
    for (int source = threadInWarp(); source < group.ranks; source += kWarpSize) {
        int counter = tokensCounter(group, source);
        storeFresh(lane.report->counters[counter], loadFresh(lane.totals[counter]));
    }
}

// One warp. False if the rows do not fit.
__device__ inline bool layOutLane(const Group& group, const Lane& lane, const Tallies& tallies) {
    Fault fault{};
    i64 rows = placeExperts(group, lane, tallies, fault);
    bool fits = fault.cause == kCauseNone;
    if (!publishes()) return fits;
    if (!fits) {
        if (threadInWarp() == 0 && lane.state->fault.cause == kCauseNone) lane.state->fault = fault;
        publishNothing(group, lane);
        return false;
    }
    if (threadInWarp() == 0) lane.state->rows = lane.counts[0] = rows;
#pragma unroll 1
    for (int expert = threadInWarp(); expert < tallies.experts; expert += kWarpSize) {
        addToCounter(lane, slotsCounter(group, expert), lane.counts[1 + expert]);
    }
    return true;
}
