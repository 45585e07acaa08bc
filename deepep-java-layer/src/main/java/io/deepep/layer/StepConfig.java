package io.deepep.layer;

import io.deepep.DataType;
import io.deepep.LaneConfig;
import io.deepep.MoeConfig;
import io.deepep.Quantization;
import io.deepep.internal.check.Checks;
import io.deepep.layer.model.MoeBlock;
import java.util.List;
import java.util.Objects;
import java.util.OptionalInt;
import java.util.function.Consumer;
import java.util.function.ToIntFunction;
import java.util.stream.Stream;

/**
 * Says how large a layer's steps are, and how they run. It sizes a group's window with {@link #groupConfig}, and a {@link Workspace}.
 * Start with {@link #of}. Instances are immutable. A method that is given a value out of range throws {@link IllegalArgumentException}.
 */
public final class StepConfig {
    /** The window's room for the layers' sets of experts, the collectives, and alignment. */
    private static final long SLACK_BYTES = 32L << 20;

    private static final int MAX_PASSES = 4096;

    /** Bounds what a route holds for each slot and each expert. */
    private static final long ROUTE_ENTRY_BYTES = 16;

    private static final long ALIGNMENT = 256;

    private final MoeBlock block;
    private final int maxTokens;
    private DataType tokenType = DataType.BF16;
    private OptionalInt rowCapacity = OptionalInt.empty();
    private boolean usesLane;
    private int passes;

    private StepConfig(MoeBlock block, int maxTokens) {
        this.block = Objects.requireNonNull(block, "block");
        this.maxTokens = Checks.inRange("maxTokens", maxTokens, 1, MoeConfig.MAX_TOKENS_PER_RANK);
    }

    /** Describes forward steps in normal mode, with up to so many BF16 tokens on each rank. */
    public static StepConfig of(MoeBlock block, int maxTokens) {
        return new StepConfig(block, maxTokens);
    }

    /** Returns a copy for tokens of BF16, F16 or F32. */
    public StepConfig withTokenType(DataType type) {
        return with(copy -> copy.tokenType = Views.requireFloat("the tokens' type", type));
    }

    /** Returns a copy for low-latency mode, which suits decoding. Such steps need a {@link Workspace}, and have no backward pass. */
    public StepConfig onLane() {
        return with(copy -> copy.usesLane = true);
    }

    /**
     * Returns a copy for steps with a backward pass, which needs normal mode and unquantised weights.
     *
     * @param openPasses the most {@link ForwardPass}es that are open at once, which is usually the number of MoE layers
     */
    public StepConfig forTraining(int openPasses) {
        return with(copy -> copy.passes = Checks.inRange("openPasses", openPasses, 1, MAX_PASSES));
    }

    /**
     * Returns a copy in which a rank receives at most so many rows, one for each slot. More is bad input. The default is all ranks'
     * slots together, which is safe, but is an even share times the number of ranks.
     */
    public StepConfig withRowCapacity(int rows) {
        return with(
                copy -> copy.rowCapacity = OptionalInt.of(Checks.inRange("rowCapacity", rows, 1, Integer.MAX_VALUE)));
    }

    private StepConfig with(Consumer<StepConfig> change) {
        var copy = new StepConfig(block, maxTokens);
        copy.tokenType = tokenType;
        copy.rowCapacity = rowCapacity;
        copy.usesLane = usesLane;
        copy.passes = passes;
        change.accept(copy);
        if (copy.passes > 0 && (copy.usesLane || block.isQuantized())) {
            throw new IllegalArgumentException("the backward pass needs %s"
                    .formatted(
                            copy.usesLane
                                    ? "normal mode, not a lane"
                                    : "weights of BF16, F16 or F32, not quantised ones"));
        }
        return copy;
    }

    /**
     * Returns the configuration of a group that can run these steps and the others at once. The caller may add settings before
     * building it. A layer runs nothing beside its dispatch and combine, so those use all of a GPU's SMs.
     *
     * <p>Each {@code StepConfig} gets room either for one workspace, or for steps without one, so list it again to have both. The window
     * has room for nothing else, so keep x and y outside it. Passes that do not close in the reverse order of their opening need a
     * workspace, because they would leave the free room in pieces.
     */
    public MoeConfig.Builder groupConfig(int ranks, StepConfig... others) {
        Checks.inRange("ranks", ranks, 1, MoeConfig.MAX_RANKS);
        List<StepConfig> all = Stream.concat(Stream.of(this), Stream.of(others)).toList();
        MoeConfig.Builder config = MoeConfig.builder()
                .experts(most(all, steps -> steps.block.experts()))
                .topK(most(all, steps -> steps.block.topK()))
                .hidden(most(all, steps -> steps.block.hidden()))
                .maxTokensPerRank(most(all, steps -> steps.maxTokens))
                .overlapCompute(false)
                .maxRowsReceived(most(all, steps -> steps.rows(ranks)))
                .windowBytes(SLACK_BYTES
                        + all.stream()
                                .mapToLong(steps -> steps.windowBytes(ranks))
                                .sum());
        all.stream().filter(StepConfig::usesLane).forEach(steps -> config.reserveLanes(1, steps.lane(ranks)));
        return config;
    }

    private static int most(List<StepConfig> all, ToIntFunction<StepConfig> size) {
        return all.stream().mapToInt(size).max().orElseThrow();
    }

    /** A graph keeps the routes of all its layers, and the table of rows that each dispatch borrows. */
    private long windowBytes(int ranks) {
        long route = ROUTE_ENTRY_BYTES * ((long) maxTokens * block.topK() + block.experts())
                + (long) Integer.BYTES * rows(ranks);
        long bytes = usesLane ? 0 : route * Math.max(2 * passes, 128);
        for (Buffer buffer : Buffer.values()) {
            long one = (long) buffer.rows(maxTokens, rows(ranks))
                    * buffer.columns(block)
                    * buffer.type(block, tokenType).bytes();
            bytes += buffer.copies(this) * (one + ALIGNMENT);
        }
        return bytes;
    }

    int rows(int ranks) {
        return rowCapacity.orElse(Math.clamp((long) ranks * maxTokens * block.topK(), 1, Integer.MAX_VALUE));
    }

    /** The experts write their outputs over their rows, unless those are FP8. */
    LaneConfig lane(int ranks) {
        LaneConfig lane = LaneConfig.of(maxTokens, Forward.LAYOUT)
                .withTokenType(tokenType)
                .withRowCapacity(rows(ranks));
        return Buffer.hasFp8Rows(block) ? lane.quantized(Quantization.FP8) : lane.withoutOutputs();
    }

    MoeBlock block() {
        return block;
    }

    int maxTokens() {
        return maxTokens;
    }

    DataType tokenType() {
        return tokenType;
    }

    boolean usesLane() {
        return usesLane;
    }

    int passes() {
        return passes;
    }
}
