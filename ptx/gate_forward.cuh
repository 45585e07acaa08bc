// Chooses a token's experts by their keys, which are the scores plus the bias. GateForward is its twin.
#pragma once

#include "gate_scores.cuh"

struct GateTensors {
    Plane bias, ids, weights, scores;
};

// The two largest of some keys.
struct TopTwo {
    float first, second;

    __device__ void add(float key) {
        second = fmaxf(second, fminf(first, key));
        first = fmaxf(first, key);
    }

    // Only a group with nothing to choose is masked, even if the sum overflows.
    __device__ float groupScore(bool sumsTopTwo) const {
        return sumsTopTwo && second != masked() ? fmaxf(__fadd_rn(first, second), -CUDART_MAX_NORMAL_F) : first;
    }
};

// Masks the largest key, the first of equals, and gives every thread its index; or -1 if all are masked. A thread uses
// only its own keys.
__device__ inline int takeLargest(float* keys, int count) {
    float best = masked();
    int bestIndex = 0;
    forOwnElements(count, [&](int index) {
        if (keys[index] > best) {
            best = keys[index];
            bestIndex = index;
        }
    });
    float largest = warpMax(best);
    int taken = -warpMax(best == largest ? -bestIndex : -count);
    if (largest == masked()) return -1;
    if (taken % kWarpSize == threadInWarp()) keys[taken] = masked();
    return taken;
}

// Replaces the logits in the values with keys.
__device__ inline void makeKeys(const Plane& bias, const GateRows& rows, int experts) {
    forOwnElements(experts, [&](int expert) {
        float key = __fadd_rn(rows.scores[expert], bias.isPresent() ? *floatRow(bias, expert) : 0.0f);
        rows.values[expert] = rows.values[expert] == masked() ? masked() : maskNan(key);
    });
}

// A team of neighbouring threads takes a group. Teams are as large as still gives each group one.
__device__ inline void scoreGroups(const GateRule& rule, const GateRows& rows, int groupSize) {
    int team = kWarpSize;
    while (team > 1 && team * rule.groups > kWarpSize) team /= 2;
    int member = threadInWarp() % team;
    for (int firstGroup = 0; firstGroup < rule.groups; firstGroup += kWarpSize) {
        int group = firstGroup + threadInWarp() / team;
        int size = group < rule.groups ? groupSize : 0;
        TopTwo top{masked(), masked()};
        for (int index = member; index < size; index += team) top.add(rows.values[group * groupSize + index]);
        for (int distance = 1; distance < team; distance *= 2) {
            float first = __shfl_xor_sync(kAllLanes, top.first, distance);
            float second = __shfl_xor_sync(kAllLanes, top.second, distance);
            top.add(first);
            top.add(second);
        }
        if (member == 0 && group < rule.groups) rows.groupScores[group] = top.groupScore(rule.sumsTopTwo);
    }
}

// Masks the keys outside the best groups.
__device__ inline void limitToGroups(const GateRule& rule, const GateRows& rows, int experts) {
    int groupSize = experts / rule.groups;
    __syncwarp();
    scoreGroups(rule, rows, groupSize);
    __syncwarp();
#pragma unroll 1
    for (int kept = 0; kept < rule.keptGroups; kept++) takeLargest(rows.groupScores, rule.groups);
    __syncwarp();
    forOwnElements(experts, [&](int expert) {
        bool wasLeft = rows.groupScores[expert / groupSize] != masked();
        if (wasLeft) rows.values[expert] = masked();
    });
}

// Each slot's id is written by the thread that owns the slot.
__device__ inline void chooseExperts(const GateRows& rows, int experts, int topK) {
#pragma unroll 1
    for (int slot = 0; slot < topK; slot++) {
        int id = takeLargest(rows.values, experts);
        if (slot % kWarpSize == threadInWarp()) rows.slotIds[slot] = id;
    }
}

__device__ inline void gateToken(const GateInput& input, const GateTensors& tensors, i64 token) {
    const GateRule& rule = input.rule;
    int experts = input.logits.columns, topK = tensors.ids.columns;
    GateRows rows(input);
    scoreToken(input, token, rows);
    makeKeys(tensors.bias, rows, experts);
    if (tensors.scores.isPresent()) {
        forOwnElements(experts, [&](int expert) { floatRow(tensors.scores, token)[expert] = rows.scores[expert]; });
    }
    if (rule.keptGroups < rule.groups) limitToGroups(rule, rows, experts);
    chooseExperts(rows, experts, topK);
    weighSlots(rule, rows, topK);
    forOwnSlots(topK, [&](int slot) {
        storeElement(tensors.ids.at(token, slot), tensors.ids.elementBytes, rows.slotIds[slot]);
        floatRow(tensors.weights, token)[slot] = __fmul_rn(rows.slotValues[slot], rule.scale);
    });
}
