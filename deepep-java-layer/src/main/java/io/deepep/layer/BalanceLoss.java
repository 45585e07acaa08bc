package io.deepep.layer;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.deepep.DataType;
import io.deepep.ExpertGroup;
import io.deepep.Gating;
import io.deepep.Tensor;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** Computes the loss of {@link ForwardPass#addBalanceLoss} on the host, and leaves the scores' gradients in the step's buffer. */
final class BalanceLoss {
    private final int tokens;
    private final int experts;
    private final MemorySegment scores;

    private BalanceLoss(Tensor scores) {
        tokens = scores.rows();
        experts = scores.columns();
        this.scores = scores.segment();
    }

    static double add(Step step, float coefficient) {
        ExpertGroup group = step.layer().group();
        group.synchronize(); // This throws if the batch was refused, in which case it may have no logits.
        Tensor ids = step.get(Buffer.IDS);
        Tensor scores = step.get(Buffer.SCORE_GRADIENTS);
        step.stream()
                .gate(Gating.ofGivenIds(step.block().gate(), step.get(Buffer.LOGITS), ids, step.get(Buffer.WEIGHTS))
                        .withScores(scores));
        try (Arena arena = Arena.ofShared()) {
            Tensor hostIds = Views.onHostLike(arena, ids);
            Tensor hostScores = Views.onHostLike(arena, scores);
            step.stream().copy(ids, hostIds);
            step.stream().copy(scores, hostScores);
            var loss = new BalanceLoss(hostScores);
            double[] factors = loss.factors(group, hostIds.segment().toArray(JAVA_INT));
            float[] total = {(float) loss.replaceScoresByGradients(factors, coefficient)};
            step.stream().copy(hostScores, scores);
            sum(group, Tensor.of(MemorySegment.ofArray(total), DataType.F32, 1, 1));
            return total[0];
        }
    }

    /** Returns the loss's derivative by a token's share for each expert, which is E times the expert's slots, over T squared. */
    private double[] factors(ExpertGroup group, int[] ids) {
        long[] counts = new long[experts + 1];
        Arrays.stream(ids).filter(id -> id >= 0).forEach(id -> counts[id]++);
        counts[experts] = tokens;
        sum(group, Tensor.of(MemorySegment.ofArray(counts), DataType.I64, counts.length, 1));
        double all = (double) Math.max(1, counts[experts]);
        return Arrays.stream(counts, 0, experts)
                .mapToDouble(count -> experts * (count / all) / all)
                .toArray();
    }

    /** Returns this rank's part of the loss. */
    private double replaceScoresByGradients(double[] factors, float coefficient) {
        double loss = 0;
        for (long first = 0; first < (long) tokens * experts; first += experts) {
            double total = 0;
            double weighted = 0;
            for (int expert = 0; expert < experts; expert++) {
                float score = scores.getAtIndex(JAVA_FLOAT, first + expert);
                total += score;
                weighted += score * factors[expert];
            }
            double inverse = total > 0 ? 1 / total : 0;
            loss += weighted * inverse;
            for (int expert = 0; expert < experts; expert++) {
                scores.setAtIndex(JAVA_FLOAT, first + expert, (float)
                        (coefficient * (factors[expert] - weighted * inverse) * inverse));
            }
        }
        return loss;
    }

    private static void sum(ExpertGroup group, Tensor tensor) {
        group.sum(tensor, tensor);
        group.synchronize();
    }
}
