package io.deepep;

import io.deepep.internal.check.Checks;
import io.deepep.internal.check.SettingsText;
import io.deepep.internal.group.Implementation;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/**
 * The shape of a model's MoE layers, and the limits and resources of a group that serves them. Build one with
 * {@link #builder}. Instances are immutable, and those with the same settings are equal. The shape and the placement are
 * those of the group's default {@link ExpertSet}, and E, K and H are also the most that any other set may have.
 *
 * <p>Ranks must agree on the number of experts, K, the hidden size, the most tokens, the initial ranks, the placement
 * and the most experts on a rank. {@link Network} has rules of its own, and each rank may choose the other settings for itself.
 */
public final class MoeConfig {
    /** The most ranks that a group may have. */
    public static final int MAX_RANKS = 1024;

    /** The most experts that a layer may have. */
    public static final int MAX_EXPERTS = 4096;

    /** The most slots that a token may have. */
    public static final int MAX_TOP_K = 64;

    /** The most channels that a token may have. */
    public static final int MAX_HIDDEN = 65_536;

    /** The most tokens that a rank may send in one call. */
    public static final int MAX_TOKENS_PER_RANK = 1 << 20;

    /** The largest size that a window may be given. */
    public static final long MAX_WINDOW_BYTES = 1L << 50;

    private static final int MOST_LANES_RESERVED = 1 << 16;

    private final int experts;
    private final int topK;
    private final int hidden;
    private final int maxTokensPerRank;
    private final OptionalInt maxRowsReceived;
    private final OptionalLong windowBytes;
    private final @Nullable Placement placement;
    private final OptionalInt maxExpertsPerRank;
    private final OptionalInt initialRanks;
    private final Duration timeout;
    private final List<LaneConfig> reservedLanes;
    private final Network network;
    private final boolean dropsLostSlots;
    private final Placement.Affinity replicaAffinity;
    private final boolean overlapsCompute;

    private MoeConfig(Builder builder) {
        experts = required("experts", builder.experts, MAX_EXPERTS);
        topK = required("topK", builder.topK, MAX_TOP_K);
        hidden = required("hidden", builder.hidden, MAX_HIDDEN);
        maxTokensPerRank = required("maxTokensPerRank", builder.maxTokensPerRank, MAX_TOKENS_PER_RANK);
        maxRowsReceived = builder.maxRowsReceived;
        maxRowsReceived.ifPresent(rows -> Checks.inRange("maxRowsReceived", rows, 0, Integer.MAX_VALUE));
        windowBytes = builder.windowBytes;
        windowBytes.ifPresent(bytes -> Checks.inRange("windowBytes", bytes, 1, MAX_WINDOW_BYTES));
        placement = builder.placement;
        if (placement != null && placement.experts() != experts) {
            throw new IllegalArgumentException(
                    "the placement has %d experts, but experts is %d".formatted(placement.experts(), experts));
        }
        maxExpertsPerRank = builder.maxExpertsPerRank;
        maxExpertsPerRank.ifPresent(most -> Checks.inRange("maxExpertsPerRank", most, 1, Placement.MAX_REPLICAS));
        initialRanks = builder.initialRanks;
        initialRanks.ifPresent(ranks -> Checks.inRange("initialRanks", ranks, 1, MAX_RANKS));
        timeout = Checks.timeout(builder.timeout);
        reservedLanes = List.copyOf(builder.reservedLanes);
        network = builder.network;
        dropsLostSlots = builder.dropsLostSlots;
        replicaAffinity = builder.replicaAffinity;
        overlapsCompute = builder.overlapsCompute;
    }

    private static int required(String name, OptionalInt value, int most) {
        if (value.isEmpty()) {
            throw new IllegalArgumentException(
                    "%s is not set; call MoeConfig.Builder.%s with a number from 1 to %d".formatted(name, name, most));
        }
        return Checks.inRange(name, value.getAsInt(), 1, most);
    }

    /** Returns a builder in which only the defaults are set. */
    public static Builder builder() {
        return new Builder();
    }

    /** Returns E, the number of experts on all ranks together. */
    public int experts() {
        return experts;
    }

    /** Returns K, the number of slots of each token. */
    public int topK() {
        return topK;
    }

    /** Returns H, the number of channels of each token. */
    public int hidden() {
        return hidden;
    }

    /** Returns the most tokens that a rank may route in one call of normal mode. */
    public int maxTokensPerRank() {
        return maxTokensPerRank;
    }

    /** Returns the number given to {@link Builder#maxRowsReceived}, if any. {@link #memoryNeeds} tells the default. */
    public OptionalInt maxRowsReceived() {
        return maxRowsReceived;
    }

    /** Returns the number given to {@link Builder#windowBytes}, if any. {@link #memoryNeeds} tells the default. */
    public OptionalLong windowBytes() {
        return windowBytes;
    }

    /** Returns the placement given to {@link Builder#placement}, if any. */
    public Optional<Placement> placement() {
        return Optional.ofNullable(placement);
    }

    /** Returns the number given to {@link Builder#maxExpertsPerRank}, if any. */
    public OptionalInt maxExpertsPerRank() {
        return maxExpertsPerRank;
    }

    /** Returns the number given to {@link Builder#initialRanks}, if any. */
    public OptionalInt initialRanks() {
        return initialRanks;
    }

    /** Returns how long each wait may last, until {@link ExpertGroup#setTimeout} changes it. */
    public Duration timeout() {
        return timeout;
    }

    /** Returns one element for each lane that {@link Builder#reserveLanes} has set room aside for. */
    public List<LaneConfig> reservedLanes() {
        return reservedLanes;
    }

    /** Returns the settings for traffic between nodes. */
    public Network network() {
        return network;
    }

    /** Returns the setting of {@link Builder#dropLostSlots}. */
    public boolean dropsLostSlots() {
        return dropsLostSlots;
    }

    /** Returns the setting of {@link Builder#replicaAffinity}. */
    public Placement.Affinity replicaAffinity() {
        return replicaAffinity;
    }

    /** Returns the setting of {@link Builder#overlapCompute}. */
    public boolean overlapsCompute() {
        return overlapsCompute;
    }

    /**
     * Returns exactly how much memory one rank of a group of this size allocates when it joins. This allocates none of
     * it, and needs no GPU. With {@link Builder#initialRanks}, the answer is for the group once it has all its ranks.
     *
     * @throws IllegalArgumentException if the configuration does not fit the number of ranks
     */
    public MemoryNeeds memoryNeeds(int ranks, Device device) {
        return Implementation.memoryNeeds(this, ranks, device);
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof MoeConfig that
                && experts == that.experts
                && topK == that.topK
                && hidden == that.hidden
                && maxTokensPerRank == that.maxTokensPerRank
                && Objects.equals(maxRowsReceived, that.maxRowsReceived)
                && Objects.equals(windowBytes, that.windowBytes)
                && Objects.equals(placement, that.placement)
                && Objects.equals(maxExpertsPerRank, that.maxExpertsPerRank)
                && Objects.equals(initialRanks, that.initialRanks)
                && Objects.equals(timeout, that.timeout)
                && Objects.equals(reservedLanes, that.reservedLanes)
                && Objects.equals(network, that.network)
                && dropsLostSlots == that.dropsLostSlots
                && replicaAffinity == that.replicaAffinity
                && overlapsCompute == that.overlapsCompute;
    }

    @Override
    public int hashCode() {
        return Objects.hash(
                experts,
                topK,
                hidden,
                maxTokensPerRank,
                maxRowsReceived,
                windowBytes,
                placement,
                maxExpertsPerRank,
                initialRanks,
                timeout,
                reservedLanes,
                network,
                dropsLostSlots,
                replicaAffinity,
                overlapsCompute);
    }

    @Override
    public String toString() {
        return new SettingsText("MoeConfig")
                .add("experts", experts)
                .add("topK", topK)
                .add("hidden", hidden)
                .add("maxTokensPerRank", maxTokensPerRank)
                .add("maxRowsReceived", maxRowsReceived)
                .add("windowBytes", windowBytes)
                .add("placement", placement)
                .add("maxExpertsPerRank", maxExpertsPerRank)
                .add("initialRanks", initialRanks)
                .add("timeout", timeout)
                .add("reservedLanes", reservedLanes)
                .add("network", network)
                .add("dropsLostSlots", dropsLostSlots)
                .add("replicaAffinity", replicaAffinity)
                .add("overlapsCompute", overlapsCompute)
                .toString();
    }

    /**
     * Collects the settings of a {@link MoeConfig}, which {@link #build} checks. {@link #experts}, {@link #topK},
     * {@link #hidden} and {@link #maxTokensPerRank} must be set, and the rest have defaults. A builder is for one
     * thread at a time.
     */
    public static final class Builder {
        private OptionalInt experts = OptionalInt.empty();
        private OptionalInt topK = OptionalInt.empty();
        private OptionalInt hidden = OptionalInt.empty();
        private OptionalInt maxTokensPerRank = OptionalInt.empty();
        private OptionalInt maxRowsReceived = OptionalInt.empty();
        private OptionalLong windowBytes = OptionalLong.empty();
        private @Nullable Placement placement;
        private OptionalInt maxExpertsPerRank = OptionalInt.empty();
        private OptionalInt initialRanks = OptionalInt.empty();
        private Duration timeout = Duration.ofSeconds(60);
        private final List<LaneConfig> reservedLanes = new ArrayList<>();
        private Network network = Network.automatic();
        private boolean dropsLostSlots;
        private Placement.Affinity replicaAffinity = Placement.Affinity.NONE;
        private boolean overlapsCompute = true;

        private Builder() {}

        /** Sets E, the number of experts on all ranks together, from 1 to {@link MoeConfig#MAX_EXPERTS}. */
        public Builder experts(int experts) {
            this.experts = OptionalInt.of(experts);
            return this;
        }

        /** Sets K, the number of experts that each token chooses, from 1 to {@link MoeConfig#MAX_TOP_K}. */
        public Builder topK(int topK) {
            this.topK = OptionalInt.of(topK);
            return this;
        }

        /** Sets H, the number of channels of each token, from 1 to {@link MoeConfig#MAX_HIDDEN}. */
        public Builder hidden(int hidden) {
            this.hidden = OptionalInt.of(hidden);
            return this;
        }

        /**
         * Sets the most tokens that a rank may route in one call of normal mode, from 1 to
         * {@link MoeConfig#MAX_TOKENS_PER_RANK}. More tokens are bad input. The default size of the window grows with
         * this number. It must be set even if the program uses only lanes, which it does not limit.
         */
        public Builder maxTokensPerRank(int tokens) {
            this.maxTokensPerRank = OptionalInt.of(tokens);
            return this;
        }

        /**
         * Sets the most rows, including padding, that a route may bring to this rank. By default a route is refused
         * only if the window could not hold its rows as 16-bit numbers.
         *
         * <p>The default window is sized for this number of rows, or without it for the following estimate. A rank with
         * {@code n} experts is assumed to get {@code 2n + 6} times an expert's mean load, but at most {@code n} slots
         * of each token. That is raised to twice an even share of the slots and to 256 MiB of 16-bit rows, but not
         * beyond all ranks' slots together. Finally 128 rows of padding are added for each local expert.
         */
        public Builder maxRowsReceived(int rows) {
            this.maxRowsReceived = OptionalInt.of(rows);
            return this;
        }

        /**
         * Sets the room in this rank's window. It holds the rank's tensors and routes, temporary copies of tensors that
         * lie outside the window, and 4 bytes for each row while a dispatch by expert runs. The default holds two
         * 16-bit tensors of {@link #maxRowsReceived} rows, two of {@link #maxTokensPerRank} rows, 64 routes, and 64 MiB
         * more.
         */
        public Builder windowBytes(long bytes) {
            this.windowBytes = OptionalLong.of(bytes);
            return this;
        }

        /**
         * Adds room for {@code count} such lanes to the window, on top of {@link #windowBytes}. Several calls add up.
         * A lane opens without this if the window has enough free bytes, but then takes room that was meant for tensors.
         *
         * @param count how many lanes with these settings will be open at once
         * @throws IllegalArgumentException unless the count is from 0 to 65,536
         */
        public Builder reserveLanes(int count, LaneConfig lane) {
            reservedLanes.addAll(Collections.nCopies(Checks.inRange("count", count, 0, MOST_LANES_RESERVED), lane));
            return this;
        }

        /** Sets which rank holds which experts at first. The default is {@link Placement#inOrder}. */
        public Builder placement(Placement placement) {
            this.placement = placement;
            return this;
        }

        /**
         * Sets the most experts that the placement of any {@link ExpertSet} may give one rank, as when the remaining ranks
         * take over the experts of a lost one. The default, and the least allowed, is the most that any rank holds at
         * first. A lane's default size grows with this number.
         */
        public Builder maxExpertsPerRank(int experts) {
            this.maxExpertsPerRank = OptionalInt.of(experts);
            return this;
        }

        /**
         * Lets the group start with only its lowest ranks, from 1 to the {@link Rendezvous#ranks rendezvous's number},
         * which is the default. The default placement then puts all experts on those ranks. Each higher rank may call
         * {@link ExpertGroup#join} at any later time, and enters when the members call {@link ExpertGroup#admit}.
         */
        public Builder initialRanks(int ranks) {
            this.initialRanks = OptionalInt.of(ranks);
            return this;
        }

        /**
         * Sets how long each wait for another rank may last, including the waits of joining. It must be from 1 ms to
         * 365 days, and the default is 60 seconds.
         */
        public Builder timeout(Duration timeout) {
            this.timeout = timeout;
            return this;
        }

        /** Sets how ranks in different nodes reach each other. The default is {@link Network#automatic}. */
        public Builder network(Network network) {
            this.network = Objects.requireNonNull(network, "network");
            return this;
        }

        /**
         * Sets whether this rank's slots for {@link ExpertGroup#lostExperts} count as empty, so that their tokens' sums
         * lack those terms. By default such a slot is bad input. {@link ExpertGroup#findLostSlots} tells which tokens
         * are affected.
         */
        public Builder dropLostSlots(boolean drop) {
            this.dropsLostSlots = drop;
            return this;
        }

        /**
         * Sets whether this rank's slots prefer an expert's replicas on this rank or in its node, in all sets of experts.
         * Keys then choose among the preferred replicas. The default is {@code NONE}, which shares the load most evenly.
         */
        public Builder replicaAffinity(Placement.Affinity affinity) {
            this.replicaAffinity = Objects.requireNonNull(affinity, "affinity");
            return this;
        }

        /**
         * Sets whether other kernels run on the GPU during dispatch and combine, as they do by default. If they do not,
         * normal mode uses all SMs, unless {@link Device#withBudget} limits them. The CPU ignores this setting.
         */
        public Builder overlapCompute(boolean overlap) {
            this.overlapsCompute = overlap;
            return this;
        }

        /**
         * Checks the settings, and returns them as a configuration.
         *
         * @throws IllegalArgumentException if a setting is missing or out of range; the message names it, its value and
         *     its bounds
         */
        public MoeConfig build() {
            return new MoeConfig(this);
        }
    }
}
