package io.deepep.contract.reference;

import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Gating for one token, by its definition, in double precision.
 *
 * @param summed how many of a group's largest keys make its score
 */
public record ReferenceGate(
        boolean sigmoid, int groups, int keptGroups, int summed, boolean renormalizes, float scale) {
    public double[] scores(double[] logits) {
        double[] scores = new double[logits.length];
        double largest = Double.NEGATIVE_INFINITY;
        for (double logit : logits) {
            largest = logit > largest ? logit : largest;
        }
        for (int expert = 0; expert < scores.length; expert++) {
            double logit = logits[expert];
            if (!isMasked(logit)) {
                scores[expert] =
                        sigmoid ? 1 / (1 + Math.exp(-logit)) : logit == largest ? 1 : Math.exp(logit - largest);
            }
        }
        return sigmoid ? scores : normalized(scores);
    }

    /** The choice is defined on F32 sums, so it takes scores in F32. */
    public int[] choose(double[] logits, double[] roundedScores, double[] bias, int topK) {
        int size = logits.length / groups;
        float[] keys = new float[logits.length];
        for (int expert = 0; expert < keys.length; expert++) {
            keys[expert] = isMasked(logits[expert]) ? Float.NaN : (float) roundedScores[expert] + (float) bias[expert];
        }
        float[] groupScores = new float[groups];
        double[] groupLogits = new double[groups];
        for (int group = 0; group < groups; group++) {
            List<Integer> top = best(keys, logits, IntStream.range(group * size, (group + 1) * size), summed);
            groupLogits[group] = top.isEmpty() ? 0 : logits[top.getFirst()];
            groupScores[group] = top.stream()
                    .map(expert -> keys[expert])
                    .reduce((first, second) -> Math.max(first + second, -Float.MAX_VALUE))
                    .orElse(Float.NaN);
        }
        IntStream candidates = best(groupScores, groupLogits, IntStream.range(0, groups), keptGroups).stream()
                .flatMapToInt(group -> IntStream.range(group * size, (group + 1) * size));
        List<Integer> chosen = best(keys, logits, candidates, topK);
        return IntStream.range(0, topK)
                .map(slot -> slot < chosen.size() ? chosen.get(slot) : -1)
                .toArray();
    }

    public double[] weights(double[] scores, int[] ids) {
        double[] chosen = Arrays.stream(ids)
                .mapToDouble(id -> id >= 0 && id < scores.length ? scores[id] : 0)
                .toArray();
        return Arrays.stream(renormalizes ? normalized(chosen) : chosen)
                .map(weight -> weight * scale)
                .toArray();
    }

    /** The slope, by central differences, of a loss whose gradients for the weights and scores are as given. */
    public double slope(double[] logits, int expert, int[] ids, double[] weightGradients, double[] scoreGradients) {
        double step = 1e-5;
        double slope = 0;
        for (int sign : new int[] {-1, 1}) {
            double[] moved = logits.clone();
            moved[expert] += sign * step;
            double[] scores = scores(moved);
            slope += sign * (dot(weights(scores, ids), weightGradients) + dot(scores, scoreGradients)) / (2 * step);
        }
        return slope;
    }

    private static List<Integer> best(float[] keys, double[] logits, IntStream indices, int count) {
        return indices.filter(index -> !isMasked(keys[index]))
                .boxed()
                .sorted(Comparator.<Integer>comparingDouble(index -> -keys[index])
                        .thenComparingDouble(index -> 0 - logits[index])
                        .thenComparing(index -> index))
                .limit(count)
                .toList();
    }

    private static boolean isMasked(double value) {
        return Double.isNaN(value) || value == Double.NEGATIVE_INFINITY;
    }

    private static double[] normalized(double[] values) {
        double sum = 0;
        for (double value : values) {
            sum += value;
        }
        for (int index = 0; sum != 0 && index < values.length; index++) {
            values[index] /= sum;
        }
        return values;
    }

    private static double dot(double[] values, double[] gradients) {
        double sum = 0;
        for (int index = 0; index < values.length; index++) {
            sum += values[index] * gradients[index];
        }
        return sum;
    }
}
