// A lane's combine. The send sums each arrival's slots on this rank, and stores the sum in its home's inbox; the
// receive adds up what came back. LaneReturn and CpuLane are their twins.
#pragma once

#include "gather.cuh"
#include "lane_exchange.cuh"

// A thread has this many units of each of this many terms in flight.
constexpr int kReturnWidth = 2;
constexpr int kReturnDepth = 4;
static_assert(kWarpSize % kReturnDepth == 0, "the terms in flight are staged together");

#ifdef DEEPEP_SPANS_NODES
__device__ inline char* answerTo(const Lane& lane, const LaneTerm& term) {
    int record = lane.inbox.ordinals[lane.placeOf(term.source, term.token)] >> kFarRecordShift;
    return lane.far.answers + i64(lane.placeOf(term.source, record)) * lane.far.sumBytes;
}
#endif

__device__ inline char* sumAddress(const Group& group, const Lane& lane, const LaneTerm& term) {
    IF_SPANNING(if (group.isFar(term.source)) return answerTo(lane, term);)
    int row = term.token * lane.inbox.sumsPerToken + term.ordinal;
    return lane.inbox.sums.address + i64(row) * int(lane.inbox.sums.rowStride) + peerShifts()[term.source];
}

// A warp's copy of a warp's width of its block's terms. Loads come back in order, so a term that was read from the list
// between two rows would wait for the first.
__device__ inline LaneTerm* stagedTerms() {
    __shared__ LaneTerm staged[kLaneWarps][kWarpSize];
    return staged[warpInBlock()];
}

__device__ inline void stageTerms(const LaneTerm* terms, int count) {
    __syncwarp();
    if (threadInWarp() < count) stagedTerms()[threadInWarp()] = terms[threadInWarp()];
    __syncwarp();
}

// Adds some terms to a thread's sums, which it stores and clears at each arrival's end. Its columns start at byte
// `start`.
template <typename Type, typename Unit>
__device__ inline void addTerms(const Group& group, const Lane& lane, const Plane& outputs, const LaneTerm* terms,
                                int count, int start, Channels<Type, Unit> (&sums)[kReturnWidth]) {
    constexpr int kStep = kWarpSize * sizeof(Unit);
    int left = outputs.rowBytes() - start;
    Unit units[kReturnDepth][kReturnWidth];
#pragma unroll
    for (int i = 0; i < kReturnDepth; i++) {
        const char* row = outputs.at(u32(terms[i].row)) + start;
#pragma unroll
        for (int u = 0; u < kReturnWidth; u++) {
            units[i][u] = i < count && u * kStep < left ? loadBulk<Unit, Reading::kCoherent>(row + u * kStep) : Unit{};
        }
    }
#pragma unroll
    for (int i = 0; i < kReturnDepth; i++) {
        if (i >= count) break;
#pragma unroll
        for (int u = 0; u < kReturnWidth; u++) sums[u].addWeighted(terms[i].weight, sums[u].widen(units[i][u]));
        if (terms[i].ordinal == kNotLastTerm) continue;
        char* to = sumAddress(group, lane, terms[i]) + start;
#pragma unroll
        for (int u = 0; u < kReturnWidth; u++) {
            if (u * kStep < left) storeBulk(to + u * kStep, sums[u].narrow());
            sums[u] = {};
        }
    }
}

// A warp takes the same piece of every term in the block's list, whose start it has staged already.
__device__ inline void returnSums(const Group& group, const Lane& lane, const Plane& outputs, const LaneTerm* terms,
                                  int count) {
    withUnits(lane.type, outputs.misalignment(), [&](auto type, auto unit) {
        constexpr int kPiece = kReturnWidth * kWarpSize * sizeof(unit);
#pragma unroll 1
        for (int piece = warpInBlock(); piece * kPiece < outputs.rowBytes(); piece += kLaneWarps) {
            Channels<decltype(type), decltype(unit)> sums[kReturnWidth] = {};
#pragma unroll 1
            for (int first = 0; first < count; first += kReturnDepth) {
                bool isStale = first != 0 || (piece >= kLaneWarps && count > kWarpSize);
                if (first % kWarpSize == 0 && isStale) stageTerms(terms + first, count - first);
                int start = piece * kPiece + threadInWarp() * sizeof(unit);
                addTerms(group, lane, outputs, stagedTerms() + first % kWarpSize, count - first, start, sums);
            }
        }
    });
}

// By rank a term stands for all its token's slots here, which the inbox tells until this phase has posted.
__device__ inline void returnValues(const Group& group, const Lane& lane, const Plane& values, const LaneTerm* terms,
                                    int count) {
    int topK = group.topK;
#pragma unroll 1
    for (int index = threadIdx.x; index < count; index += kWaitThreads) {
        LaneTerm term = terms[index];
        const u16* ids = localIdsOf(group, lane, lane.placeOf(term.source, term.token));
        u32* home = shifted(lane.inbox.values + term.token * topK, peerShifts()[term.source]);
        IF_SPANNING(if (group.isFar(term.source)) home =
                        reinterpret_cast<u32*>(answerTo(lane, term) + lane.far.sumValues);)
#pragma unroll 1
        for (int slot = term.slot; slot < (lane.isByExpert() ? term.slot + 1 : topK); slot++) {
            const char* value = values.at(term.row, lane.isByExpert() ? 0 : slot);
            if (ids[slot] != kElsewhere) home[slot] = *reinterpret_cast<const u32*>(value);
        }
    }
}

// The blocks that answer a source flag it when they have all finished. `room` is the rows that the outputs and the
// values hold.
__device__ inline void sendCombine(const Group& group, const Lane& lane, const Plane& outputs, const Plane& values,
                                   int room) {
    Territory own(group, lane);
    const LaneTerm* terms = own.terms;
    Progress progress = startSend(group, lane, outputs, values);
    BlockState& block = lane.blocks[blockIdx.x];
    int count = block.terms, partners = block.partners, rows = lane.state->rows, cause = lane.state->fault.cause;
    stageTerms(terms, kWarpSize);
    if (takeTurn(group, lane, kLanePhaseSendCombine, progress) != Outcome::kGo || partners == 0) return;
    bool refused = cause != kCauseNone || rows > room;
    if (count != 0 && !refused) {
        returnSums(group, lane, outputs, terms, count);
        if (values.isPresent()) returnValues(group, lane, values, terms, count);
    }
    if (!isLastToFinish((&block - own.part)->finished, partners)) return;
    postMessages(group, lane, kLanePhaseSendCombine, progress.epoch(), own.firstSource, own.endSource,
                 [&](LaneMessage& message) {
                     IF_SPANNING(message.step = values.isPresent();)
                     message.fault.cause = kCauseNone;
                     if (refused) {
                         const LaneState& state = *lane.state;
                         message.fault = state.fault.cause != kCauseNone
                                             ? state.fault
                                             : Fault{kCauseTensorTooSmall, state.rows, room};
                     }
                 });
}

// One block counts the step, and reports the lowest rank whose input was bad. The others sum whatever is there.
__device__ inline void endStep(const Group& group, const Lane& lane, const Turn& turn, int tokens, int room) {
    const LaneMessage* messages = messagesOf(group, lane, kLanePhaseReceiveCombine);
    auto faultFrom = [&](int peer) -> const Fault& {
        IF_SPANNING(if (group.isFar(peer)) return farMessage(lane, kLanePhaseReceiveCombine, peer).fault;)
        return messages[peer].fault;
    };
    if (threadIdx.x == 0) {
        storeFresh(lane.report->counters[kStepsCounter], turn.epoch - kFirstEpoch + 1);
        storeFresh(group.mailbox->heartbeat, clockNs());
    }
    int guilty = findPeer(group, [&](int peer) { return faultFrom(peer).cause != kCauseNone; });
    if (guilty != kNoPeer) {
        if (threadIdx.x == 0) reportRefusal(group, turn, lane.report->refused, faultFrom(guilty), guilty);
    } else if (tokens > room) {
        breakOverOwnFault(group, turn, {kCauseYTooSmall, tokens, room});
    }
}

// A warp's unit of work is one piece of a token's row. `room` is the rows of y.
__device__ inline void receiveCombine(const Group& group, const Lane& lane, const Plane& y, const Plane& bias,
                                      int room) {
    u32 pieces = sumPieces(y), unit = warpInGrid(), token = unit / pieces;
    if (blockIdx.x == 0) {
        prefetchRange(messagesOf(group, lane, kLanePhaseReceiveCombine), group.ranks * sizeof(LaneMessage));
        prefetchRange(lane.rankCounts, lane.maxTokens * sizeof(int));
    }
    startPhase(group, lane, y, bias);
    int tokens = lane.state->tokens, ranks = token < lane.maxTokens ? lane.rankCounts[token] : 0;
    Turn turn;
    if (takeReceiveTurn(group, lane, kLanePhaseReceiveCombine, turn) != Outcome::kGo) return;
    if (blockIdx.x == gridDim.x - 1) endStep(group, lane, turn, tokens, room);
    while (token < tokens && tokens <= room) {
        const char* first = lane.inbox.sums.at(token * u32(lane.inbox.sumsPerToken));
        auto termAt = [&](int ordinal) { return Term{first + ordinal * int(lane.inbox.sums.rowStride)}; };
        Share piece{int(unit - token * pieces), int(pieces)};
        sumRow<Reading::kCoherent, false>(lane.type, 0, y, bias, token, piece, ranks, termAt);
        if ((unit += gridDim.x * kLaneWarps) >= tokens * pieces) break;
        token = unit / pieces;
        ranks = lane.rankCounts[token];
    }
}
