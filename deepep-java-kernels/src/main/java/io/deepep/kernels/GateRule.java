package io.deepep.kernels;

/**
 * How logits become ids and weights.
 *
 * @param sigmoid whether scores are sigmoids, and not a softmax
 * @param sumsTopTwo whether a group's score is the sum of its two largest keys, and not the largest
 */
public record GateRule(
        boolean sigmoid, int groups, int keptGroups, boolean sumsTopTwo, boolean renormalizes, float scale) {
    public static final int MAX_GROUPS = 1024;
}
