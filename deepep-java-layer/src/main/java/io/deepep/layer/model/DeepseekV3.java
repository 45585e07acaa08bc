package io.deepep.layer.model;

import io.deepep.Gate;
import java.util.List;

/** DeepSeek-V3 and R1, which have shared experts, and a sigmoid gate with groups and a selection bias. */
final class DeepseekV3 implements Architecture {
    @Override
    public MoeBlock block(ModelConfig config) {
        config.word("scoring_func", List.of("sigmoid"));
        config.word("topk_method", List.of("noaux_tc"));
        Gate gate = Gate.sigmoid()
                .withGroups(groups(config), keptGroups(config), Gate.GroupScore.TOP_TWO_SUM)
                .withScale(config.positive("routed_scaling_factor", 2.5f));
        int width = config.size("moe_intermediate_size");
        return MoeBlock.of(experts(config), config.size("num_experts_per_tok"), config.size("hidden_size"), width)
                .withGate(config.flag("norm_topk_prob", true) ? gate.renormalized() : gate)
                .withSelectionBias()
                .withSharedWidth(
                        Math.clamp((long) width * config.count("n_shared_experts", 0, 1), 0, Integer.MAX_VALUE));
    }

    private static int experts(ModelConfig config) {
        return config.size("n_routed_experts", "num_local_experts");
    }

    private static int groups(ModelConfig config) {
        int groups = config.count("n_group", 1, 8);
        if (experts(config) % groups != 0) {
            throw config.invalid("n_group is %d, but must divide the %d experts".formatted(groups, experts(config)));
        }
        return groups;
    }

    /** The groups that are kept must have enough experts for a token's slots. */
    private static int keptGroups(ModelConfig config) {
        int least = Math.ceilDiv(config.size("num_experts_per_tok"), experts(config) / groups(config));
        return MoeBlock.inRange(
                "topk_group", config.count("topk_group", 1, 4), Math.min(least, groups(config)), groups(config));
    }

    @Override
    public boolean isSparse(ModelConfig config, int layer) {
        return layer >= config.count("first_k_dense_replace", 0, 3)
                && layer % config.count("moe_layer_freq", 1, 1) == 0;
    }
}
