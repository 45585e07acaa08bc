package io.deepep.layer;

import io.deepep.DataType;
import io.deepep.ExpertGroup;
import io.deepep.ExpertSet;
import io.deepep.Placement;
import java.util.Objects;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The optional settings of {@link MoeLayer#load} and {@link MoeLayer#of}. Start with {@link #DEFAULT}. Instances are immutable. */
public final class LoadOptions {
    /** Is told how far a rank has come. It runs on the thread that loads, and must not call the group. */
    @FunctionalInterface
    public interface Progress {
        /** Takes the bytes of this rank's weights that are loaded, and their total. */
        void update(long loadedBytes, long totalBytes);
    }

    /** Keeps the stored types, places the experts on the members in order, and has no gradients. */
    public static final LoadOptions DEFAULT = new LoadOptions();

    @Nullable
    Placement placement;

    @Nullable
    DataType weightType;

    @Nullable
    DataType gradientType;

    @Nullable
    ExpertSet rejoined;

    Progress progress = (_, _) -> {};

    private LoadOptions() {}

    /** Returns a copy whose experts start with this placement, which may have replicas. All ranks must give the same. */
    public LoadOptions withPlacement(Placement first) {
        return with(copy -> copy.placement = Objects.requireNonNull(first, "placement"));
    }

    /**
     * Returns a copy that converts the matrices to BF16, F16 or F32 as it loads them. Quantised weights are refused.
     *
     * @throws IllegalArgumentException for any other type
     */
    public LoadOptions withWeightType(DataType type) {
        return with(copy -> copy.weightType = Views.requireFloat("the weights' type", type));
    }

    /**
     * Returns a copy whose layer can be trained, with matrices' gradients of BF16, F16 or F32. Quantised weights are refused.
     *
     * @throws IllegalArgumentException for any other type
     */
    public LoadOptions withGradients(DataType type) {
        return with(copy -> copy.gradientType = Views.requireFloat("the gradients' type", type));
    }

    /** Returns a copy that reports after the router and the shared expert, and after each routed expert. */
    public LoadOptions withProgress(Progress listener) {
        return with(copy -> copy.progress = Objects.requireNonNull(listener, "progress"));
    }

    /**
     * Returns a copy for a rank that was admitted to a running group. It loads where the other members call {@link MoeLayer#resume},
     * and takes the placement of their layer's set. It gets the weights that they hold from them, and reads only the others.
     *
     * @param experts the set that {@link ExpertGroup#expertSet} finds for the number of their {@link MoeLayer#experts}
     */
    public LoadOptions rejoining(ExpertSet experts) {
        return with(copy -> copy.rejoined = Objects.requireNonNull(experts, "experts"));
    }

    private LoadOptions with(Consumer<LoadOptions> change) {
        var copy = new LoadOptions();
        copy.placement = placement;
        copy.weightType = weightType;
        copy.gradientType = gradientType;
        copy.rejoined = rejoined;
        copy.progress = progress;
        change.accept(copy);
        return copy;
    }
}
