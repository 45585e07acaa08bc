// A lane's rotation of phases, and its messages. LaneExchange is its twin. No block ever waits for another block to
// start, so a grid need not be resident all at once.
//
// A phase is little more than a chain of trips to memory, so each kernel starts as many loads at once as it can. It may
// also start before the kernel ahead of it has ended: until followStream() it reads only what never changes, and all
// its loads are coherent.
#pragma once

#include "lane_layout.cuh"
#include "wait.cuh"
#include "warp.cuh"

constexpr int kLaneWarps = kWaitThreads / kWarpSize;

__device__ inline int directionOf(i64 phase) {
    return phase >= kLanePhaseSendCombine;
}

__device__ inline LaneMessage* messagesOf(const Group& group, const Lane& lane, i64 phase) {
    return lane.inbox.messages + directionOf(phase) * group.ranks;
}

#ifdef DEEPEP_SPANS_NODES
__device__ inline LaneMessage* messageIn(char* envelope, i64 phase) {
    return reinterpret_cast<LaneMessage*>(envelope + (directionOf(phase) == 0 ? kEnvelopeDispatch : kEnvelopeCombine));
}

__device__ inline const LaneMessage& farMessage(const Lane& lane, i64 phase, int peer) {
    return *messageIn(lane.far.envelopeFrom(peer), phase);
}
#endif

// What a block reads first in every phase.
struct Progress {
    u64 phasesRun;
    i64 broken;

    __device__ Progress(const Group& group, const Lane& lane)
        : phasesRun(lane.blocks[blockIdx.x].phasesRun), broken(threadIdx.x == 0 ? loadFresh(group.state->broken) : 0) {}

    __device__ i64 epoch() const { return kFirstEpoch + i64(phasesRun / kLanePhaseCount); }
};

__device__ inline Turn laneTurn(const Group& group, const Lane& lane, int phase, Progress progress) {
    const i64* flags = &messagesOf(group, lane, phase)->epoch;
#ifdef DEEPEP_SPANS_NODES
    char* envelopes = lane.far.envelopesFrom;
    int stride = lane.far.envelopeBytes;
    return {lane.number,
            progress.epoch(),
            phase,
            kPhaseOpen,
            group.far.roles,
            {{kRoleNear, sizeof(LaneMessage), flags}, {kRoleFar, stride, &messageIn(envelopes, phase)->epoch}},
            {progress.epoch(), progress.epoch()},
            {{kRoleNear, sizeof(i64), lane.inbox.left}, {kRoleFar, stride, reinterpret_cast<i64*>(envelopes)}}};
#else
    return {lane.number, progress.epoch(), phase, kPhaseOpen, flags, sizeof(LaneMessage), lane.inbox.left};
#endif
}

// Returns when the stream's earlier work has ended, having fetched the parameters and what every phase reads first.
template <typename... Parameters>
__device__ inline void startPhase(const Group& group, const Lane& lane, const Parameters&... parameters) {
    i64 touched = ((touch(group) & touch(lane)) & ... & touch(parameters));
    if (threadIdx.x == 0) {
        prefetch(lane.blocks + blockIdx.x);
        prefetch(shifted(lane.state, touched & 1));
        prefetch(group.state);
    }
    followStream();
}

// Each block counts its own phases, so that none can see a count that another has advanced.
__device__ inline Outcome takeTurn(const Group& group, const Lane& lane, LanePhase phase, Progress progress) {
    int due = progress.phasesRun % kLanePhaseCount;
    if (__builtin_expect(__syncthreads_or(progress.broken != 0), false)) return Outcome::kBroken;
    if (__builtin_expect(due != phase, false)) {
        if (blockIdx.x == 0) breakOverOwnFault(group, laneTurn(group, lane, phase, progress), {kCauseOutOfOrder, due});
        return Outcome::kBroken;
    }
    if (threadIdx.x == 0) lane.blocks[blockIdx.x].phasesRun = progress.phasesRun + 1;
    return Outcome::kGo;
}

// The block's copy of the lane's shifts, which a send fills before it takes its turn.
__device__ inline i64* peerShifts() {
    __shared__ i64 shifts[kMaxRanks];
    return shifts;
}

template <typename... Parameters>
__device__ inline Progress startSend(const Group& group, const Lane& lane, const Parameters&... parameters) {
#pragma unroll 1
    for (int peer = threadIdx.x; peer < group.ranks; peer += kWaitThreads) peerShifts()[peer] = lane.shifts[peer];
    startPhase(group, lane, parameters...);
    letNextKernelStart();
    return Progress(group, lane);
}

// A counter has one writer at a time. The host's copy is only written, since reading it would cross PCIe.
__device__ inline void addToCounter(const Lane& lane, int counter, i64 amount) {
    if (amount != 0) storeFresh(lane.report->counters[counter], lane.totals[counter] += amount);
}

constexpr int kStepsCounter = 0;

__device__ inline int waitCounter(const Group& group, int direction, int peer) {
    return 1 + direction * group.ranks + peer;
}

__device__ inline int tokensCounter(const Group& group, int source) {
    return waitCounter(group, 2, source);
}

__device__ inline int slotsCounter(const Group& group, int expert) {
    return waitCounter(group, 3, expert);
}

__device__ inline bool awaitMessages(const Group& group, const Lane& lane, const Turn& turn) {
    return awaitPeers(group, turn, [&](int peer, i64 nanos) {
        if (blockIdx.x == 0) addToCounter(lane, waitCounter(group, directionOf(turn.operation), peer), nanos);
    });
}

// Takes a receive's turn and waits for every rank's message.
__device__ inline Outcome takeReceiveTurn(const Group& group, const Lane& lane, LanePhase phase, Turn& turn) {
    letNextKernelStart();
    Progress progress(group, lane);
    turn = laneTurn(group, lane, phase, progress);
    bool missing = threadIdx.x < group.ranks && (!turn.hasArrived(threadIdx.x) | (group.ranks > kWaitThreads));
    Outcome outcome = takeTurn(group, lane, phase, progress);
    if (outcome != Outcome::kGo) return outcome;
    if (__builtin_expect(__syncthreads_or(missing), false) && !awaitMessages(group, lane, turn))
        return Outcome::kBroken;
    return Outcome::kGo;
}

// Waits for the receive that follows, without taking its turn or letting it start.
__device__ inline void awaitReceive(const Group& group, const Lane& lane, int phase) {
    startPhase(group, lane);
    Progress progress(group, lane);
    if (!__syncthreads_or(progress.broken != 0) && progress.phasesRun % kLanePhaseCount == phase) {
        awaitMessages(group, lane, laneTurn(group, lane, phase, progress));
    }
}

// True on the last of some blocks to get here, whose releases then publish what all of them wrote.
__device__ inline bool isLastToFinish(u32& finished, int blocks) {
    gatherBlockWrites();
    return blocks == 1 || __syncthreads_or(threadIdx.x == 0 && takeTicket(finished, blocks) == blocks - 1);
}

// Null for all but one of a dispatch's far peers, since they share a message.
__device__ inline LaneMessage* messageTo(const Group& group, const Lane& lane, LanePhase phase, int peer) {
#ifdef DEEPEP_SPANS_NODES
    if (group.isFar(peer) && phase == kLanePhaseSendCombine) return messageIn(lane.far.envelopeTo(peer), phase);
    if (group.isFar(peer)) return peer == group.far.partners[0] ? messageIn(lane.far.ownEnvelope, phase) : nullptr;
#endif
    return shifted(messagesOf(group, lane, phase) + group.rank, peerShifts()[peer]);
}

// Flags some ranks, after fill(message) has written what this direction says.
template <typename Fill>
__device__ inline void postMessages(const Group& group, const Lane& lane, LanePhase phase, i64 epoch, int first,
                                    int end, Fill fill) {
#pragma unroll 1
    for (int peer = first + threadIdx.x; peer < end; peer += kWaitThreads) {
        LaneMessage* message = messageTo(group, lane, phase, peer);
        IF_SPANNING(if (message == nullptr) continue;)
        fill(*message);
        storeRelease(message->epoch, epoch);
    }
}

__device__ inline void leaveLane(const Group& group, const Lane& lane) {
    followStream();
    for (int peer = threadIdx.x; peer < group.ranks; peer += kWaitThreads) {
        if (!group.isFar(peer)) storeRelease(*shifted(lane.inbox.left + group.rank, lane.shifts[peer]), 1);
    }
    IF_SPANNING(if (threadIdx.x == 0) storeRelease(*reinterpret_cast<i64*>(lane.far.ownEnvelope), 1);)
}
