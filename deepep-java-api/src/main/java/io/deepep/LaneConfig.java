package io.deepep;

import io.deepep.internal.check.Checks;
import io.deepep.internal.check.SettingsText;
import io.deepep.internal.group.Implementation;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The settings of a {@link Lane}, which fix the sizes of its buffers. Start with {@link #of}. Instances are immutable,
 * and those with the same settings are equal.
 *
 * <p>Ranks must agree on the most tokens, the layout, the token type and the form in which rows travel. Each rank may
 * choose the other settings for itself. Limits that depend on the group are checked when the lane is opened or its size
 * is computed.
 */
public final class LaneConfig {
    /** The most experts that a rank may hold in a group that opens lanes. */
    public static final int MAX_LOCAL_EXPERTS = 4096;

    /** The largest allowed product of the number of ranks, {@code maxTokens} and K. */
    public static final int MAX_SLOTS = 1 << 30;

    /**
     * The form of tokens that the caller has quantised.
     *
     * @param rowType the type of a token's elements
     * @param rowColumns the number of those elements
     * @param scaleType the type of a token's scales
     * @param scaleColumns the number of those scales, or 0 if there are none
     */
    public record Prequantized(DataType rowType, int rowColumns, DataType scaleType, int scaleColumns) {}

    private final int maxTokens;
    private final Layout layout;

    // These fields are assigned only in with(), before the copy is returned.
    private DataType tokenType = DataType.BF16;
    private Quantization quantization = Quantization.NONE;
    private @Nullable Prequantized prequantized;
    private Quantization combineQuantization = Quantization.NONE;
    private boolean columnMajorScales;
    private boolean scaleBlocks;
    private boolean rowIds;
    private boolean worstCaseStride;
    private boolean outputs = true;
    private OptionalInt rowCapacity = OptionalInt.empty();
    private OptionalInt budget = OptionalInt.empty();

    private LaneConfig(int maxTokens, Layout layout) {
        this.maxTokens = Checks.inRange("maxTokens", maxTokens, 1, MoeConfig.MAX_TOKENS_PER_RANK);
        this.layout = Objects.requireNonNull(layout, "layout");
    }

    /**
     * Returns the settings of a lane in which each rank sends up to {@code maxTokens} BF16 tokens in a step, unchanged.
     * The group's {@link MoeConfig#maxTokensPerRank} does not apply to lanes.
     *
     * @throws IllegalArgumentException unless {@code maxTokens} is from 1 to {@link MoeConfig#MAX_TOKENS_PER_RANK}
     */
    public static LaneConfig of(int maxTokens, Layout layout) {
        return new LaneConfig(maxTokens, layout);
    }

    private LaneConfig with(Consumer<LaneConfig> change) {
        LaneConfig copy = new LaneConfig(maxTokens, layout);
        copy.tokenType = tokenType;
        copy.quantization = quantization;
        copy.prequantized = prequantized;
        copy.combineQuantization = combineQuantization;
        copy.columnMajorScales = columnMajorScales;
        copy.scaleBlocks = scaleBlocks;
        copy.rowIds = rowIds;
        copy.worstCaseStride = worstCaseStride;
        copy.outputs = outputs;
        copy.rowCapacity = rowCapacity;
        copy.budget = budget;
        change.accept(copy);
        return copy;
    }

    /**
     * Returns a copy with another <i>token type</i>, which is the type of the tokens and of the experts' outputs.
     * The combined result has this type or F32.
     *
     * @throws IllegalArgumentException unless the type is BF16, F16 or F32
     */
    public LaneConfig withTokenType(DataType type) {
        if (type != DataType.BF16 && type != DataType.F16 && type != DataType.F32) {
            throw new IllegalArgumentException("the token type is " + type + ", but must be BF16, F16 or F32");
        }
        return with(copy -> copy.tokenType = type);
    }

    /**
     * Returns a copy whose lane quantises tokens as it sends them. This replaces an earlier
     * {@link #prequantized(DataType, int, DataType, int)}.
     */
    public LaneConfig quantized(Quantization form) {
        return with(copy -> {
            copy.quantization = Objects.requireNonNull(form, "quantization");
            copy.prequantized = null;
        });
    }

    /**
     * Returns a copy whose lane carries tokens that the caller has quantised, without changing them. This replaces an
     * earlier {@link #quantized}. For an {@link ExpertSet} with a smaller H than the group's, both numbers of columns
     * shrink in proportion, and are rounded up.
     *
     * @param rowType BF16, F16, F32, F8_E4M3 or U8
     * @param rowColumns H, or for U8 any number from 1 to {@code 4 * H}
     * @param scaleType the type of the scales, which may be any
     * @param scaleColumns up to H, or 0 if there are no scales
     */
    public LaneConfig prequantized(DataType rowType, int rowColumns, DataType scaleType, int scaleColumns) {
        Prequantized form = new Prequantized(
                Objects.requireNonNull(rowType, "rowType"),
                rowColumns,
                Objects.requireNonNull(scaleType, "scaleType"),
                scaleColumns);
        return with(copy -> {
            copy.prequantized = form;
            copy.quantization = Quantization.NONE;
        });
    }

    /**
     * Returns a copy whose {@link Lane#scales} are stored column by column, with each column starting at a multiple of
     * 16 bytes.
     */
    public LaneConfig withColumnMajorScales() {
        return with(copy -> {
            copy.columnMajorScales = true;
            copy.scaleBlocks = false;
        });
    }

    /**
     * Returns a copy whose {@link Lane#scales} have one column-major block for each expert, as DeepGEMM's masked kernels
     * read them. The lane's layout must have a stride, and must not be {@linkplain Layout#indexed indexed}. This replaces
     * {@link #withColumnMajorScales}.
     */
    public LaneConfig withScaleBlocks() {
        return with(copy -> {
            copy.scaleBlocks = true;
            copy.columnMajorScales = false;
        });
    }

    /**
     * Returns a copy whose lane has {@link Lane#rowIds} in a layout by expert too. Each dispatch then writes an id for
     * every row of the capacity.
     */
    public LaneConfig withRowIds() {
        return with(copy -> copy.rowIds = true);
    }

    /**
     * Returns a copy in which the experts' outputs travel as FP8, which halves combine's traffic and loses precision. The
     * results have the bits of {@link Combine#quantized}. All ranks must choose the same.
     */
    public LaneConfig withQuantizedCombine(Quantization form) {
        return with(copy -> copy.combineQuantization = Objects.requireNonNull(form, "quantization"));
    }

    /**
     * Returns a copy that gives a layout by expert a fixed stride that no routing can exceed. That stride is the number
     * of ranks times {@code maxTokens} times K, or the layout's expert capacity if that is less, rounded up to the
     * layout's alignment. If no token names an expert
     * twice, {@link Layout#byExpertWithStride} with the number of ranks times {@code maxTokens} is just as safe, and
     * takes a K-th of the memory.
     *
     * @throws IllegalArgumentException if the layout is by rank, or already has a stride
     */
    public LaneConfig withWorstCaseStride() {
        if (!layout.isByExpert() || layout.stride() != 0) {
            throw new IllegalArgumentException("the layout is " + layout + ", but must be by expert with no stride");
        }
        return with(copy -> copy.worstCaseStride = true);
    }

    /**
     * Returns a copy with room for this many received rows on this rank, including padding. A step that brings more is
     * bad input. The default is enough for any routing.
     *
     * @throws IllegalArgumentException if the number is negative
     */
    public LaneConfig withRowCapacity(int rows) {
        return with(
                copy -> copy.rowCapacity = OptionalInt.of(Checks.inRange("rowCapacity", rows, 0, Integer.MAX_VALUE)));
    }

    /**
     * Returns a copy whose lane has no {@link Lane#outputs}. That saves memory if the experts work in place or have a
     * tensor of their own.
     */
    public LaneConfig withoutOutputs() {
        return with(copy -> copy.outputs = false);
    }

    /**
     * Returns a copy that limits the SMs that a phase occupies. The default is the number given to
     * {@link Device#withBudget}, or without one, all of the GPU's SMs divided among the ranks that share it. On the
     * CPU, lanes use the rank's threads and ignore this setting.
     *
     * @throws IllegalArgumentException unless the number is from 1 to {@link Device#MAX_BUDGET}
     */
    public LaneConfig withBudget(int sms) {
        return with(
                copy -> copy.budget = OptionalInt.of(Checks.inRange("the budget of SMs", sms, 1, Device.MAX_BUDGET)));
    }

    /**
     * Returns exactly how many bytes of each rank's window one such lane takes. This allocates no buffers and needs no
     * GPU.
     *
     * @throws IllegalArgumentException if the lane does not fit such a group's limits
     */
    public long windowBytes(MoeConfig config, int ranks) {
        return Implementation.laneWindowBytes(this, config, ranks);
    }

    /**
     * Returns exactly how many bytes of host memory one such lane takes on each rank of a group that spans several
     * nodes. With a GPU this memory is pinned, so it cannot be swapped out.
     *
     * @throws IllegalArgumentException if the lane does not fit such a group's limits
     */
    public long stagingBytes(MoeConfig config, int ranks) {
        return Implementation.laneStagingBytes(this, config, ranks);
    }

    /** Returns the most tokens that a rank may send in one step. */
    public int maxTokens() {
        return maxTokens;
    }

    /** Returns the layout given to {@link #of}. */
    public Layout layout() {
        return layout;
    }

    /** Returns the setting of {@link #withTokenType}, which is BF16 by default. */
    public DataType tokenType() {
        return tokenType;
    }

    /** Returns the setting of {@link #quantized}, which is {@code NONE} by default. */
    public Quantization quantization() {
        return quantization;
    }

    /** Returns the form of the tokens if the caller quantises them. */
    public Optional<Prequantized> prequantized() {
        return Optional.ofNullable(prequantized);
    }

    /** Returns whether {@link #withColumnMajorScales} was used. */
    public boolean hasColumnMajorScales() {
        return columnMajorScales;
    }

    /** Returns whether {@link #withScaleBlocks} was used. */
    public boolean hasScaleBlocks() {
        return scaleBlocks;
    }

    /** Returns whether the lane has {@link Lane#rowIds}, as it does in a layout by rank and {@link #withRowIds}. */
    public boolean hasRowIds() {
        return rowIds || !layout.isByExpert();
    }

    /** Returns the setting of {@link #withQuantizedCombine}, which is {@code NONE} by default. */
    public Quantization combineQuantization() {
        return combineQuantization;
    }

    /** Returns whether {@link #withWorstCaseStride} was used. */
    public boolean hasWorstCaseStride() {
        return worstCaseStride;
    }

    /** Returns true unless {@link #withoutOutputs} was used. */
    public boolean hasOutputs() {
        return outputs;
    }

    /**
     * Returns the number given to {@link #withRowCapacity}, if any. The rows of {@link Lane#rows} tell the capacity in
     * use.
     */
    public OptionalInt rowCapacity() {
        return rowCapacity;
    }

    /** Returns the number given to {@link #withBudget}, if any. {@link Lane#budget} tells the number in use. */
    public OptionalInt budget() {
        return budget;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof LaneConfig that
                && maxTokens == that.maxTokens
                && Objects.equals(layout, that.layout)
                && tokenType == that.tokenType
                && quantization == that.quantization
                && Objects.equals(prequantized, that.prequantized)
                && combineQuantization == that.combineQuantization
                && columnMajorScales == that.columnMajorScales
                && scaleBlocks == that.scaleBlocks
                && rowIds == that.rowIds
                && worstCaseStride == that.worstCaseStride
                && outputs == that.outputs
                && Objects.equals(rowCapacity, that.rowCapacity)
                && Objects.equals(budget, that.budget);
    }

    @Override
    public int hashCode() {
        return Objects.hash(
                maxTokens,
                layout,
                tokenType,
                quantization,
                prequantized,
                combineQuantization,
                columnMajorScales,
                scaleBlocks,
                rowIds,
                worstCaseStride,
                outputs,
                rowCapacity,
                budget);
    }

    @Override
    public String toString() {
        return new SettingsText("LaneConfig")
                .add("maxTokens", maxTokens)
                .add("layout", layout)
                .add("tokenType", tokenType)
                .add("quantization", quantization)
                .add("prequantized", prequantized)
                .add("combineQuantization", combineQuantization)
                .add("columnMajorScales", columnMajorScales)
                .add("scaleBlocks", scaleBlocks)
                .add("rowIds", rowIds)
                .add("worstCaseStride", worstCaseStride)
                .add("outputs", outputs)
                .add("rowCapacity", rowCapacity)
                .add("budget", budget)
                .toString();
    }
}
