package io.deepep.internal.config;

import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.Device;
import io.deepep.MoeConfig;
import org.junit.jupiter.api.Test;

/** Checks plans that a test cannot carry out, because their windows are too large or they need a GPU. */
class PlanTest {
    @Test
    void ranksThatHaveNotJoinedTakeNoRoomInTheWindow() {
        MoeConfig config = MoeConfig.builder()
                .experts(256)
                .topK(8)
                .hidden(7168)
                .maxTokensPerRank(4096)
                .initialRanks(8)
                .build();
        Plan generous = new Plan(config, MoeConfig.MAX_RANKS, Device.cpu());
        assertThat(generous.with(generous.initialMembers(), generous.sets()).windowBytes())
                .isEqualTo(config.memoryNeeds(8, Device.cpu()).deviceBytes());
    }

    @Test
    void withoutOverlapAGpusBudgetIsAllItsSmsUnlessTheDeviceHasOne() {
        MoeConfig.Builder config =
                MoeConfig.builder().experts(8).topK(2).hidden(64).maxTokensPerRank(16);
        assertThat(new Plan(config.build(), 2, Device.cuda()).budget()).isEqualTo(16);

        MoeConfig alone = config.overlapCompute(false).build();
        assertThat(new Plan(alone, 2, Device.cuda()).budget()).isEqualTo(Device.MAX_BUDGET);
        assertThat(new Plan(alone, 2, Device.cuda().withBudget(4)).budget()).isEqualTo(4);
        assertThat(new Plan(alone, 2, Device.cpu()).budget()).isLessThanOrEqualTo(8);
    }
}
