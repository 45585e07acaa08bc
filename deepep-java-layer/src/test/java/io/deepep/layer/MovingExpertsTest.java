package io.deepep.layer;

import static io.deepep.layer.TestCheckpoint.LAST_SHARD;
import static io.deepep.layer.TestCheckpoint.LAYER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.deepep.Balancing;
import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.Placement;
import io.deepep.Tensor;
import io.deepep.layer.TestCheckpoint.Form;
import io.deepep.layer.TestModel.Family;
import io.deepep.layer.model.CheckpointWriter;
import io.deepep.layer.model.MoeCheckpoint;
import io.deepep.layer.model.StoredLayer;
import io.deepep.layer.model.Weight;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

final class MovingExpertsTest {
    @TempDir
    Path folder;

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void rebalancingMovesWeightsAndOtherStateAndKeepsTheBits(Device device) {
        var model = new TestModel(Family.GPT_OSS, DataType.BF16, 1);
        double[][] alike = Collections.nCopies(TestModel.TOKENS, model.x[0]).toArray(double[][]::new);
        ThreadRanks.check(device, 3, model.steps().groupConfig(3).maxExpertsPerRank(4), rank -> {
            MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT);
            double[][] before = rank.forward(layer, model.type, rank.share(model.x));
            rank.forward(layer, model.type, alike);
            Tensor state = rank.upload(DataType.F32, ownExperts(rank, layer), 1);

            assertThat(layer.rebalance(Balancing.withSpareSlots(6), state).moves())
                    .isNotEmpty();

            int held = layer.experts().placement().expertsOn(rank.index).length;
            assertThat(rank.download(state.sliceRows(0, held)))
                    .isDeepEqualTo(Arrays.copyOf(ownExperts(rank, layer), held));
            assertThat(rank.forward(layer, model.type, rank.share(model.x))).isDeepEqualTo(before);
        });
    }

    private static double[][] ownExperts(TestRank rank, MoeLayer layer) {
        return Arrays.stream(Arrays.copyOf(layer.experts().placement().expertsOn(rank.index), layer.room()))
                .mapToObj(expert -> new double[] {expert})
                .toArray(double[][]::new);
    }

    /** Rank 2 leaves, and the others recover. */
    private static void loseLastRank(TestRank rank, MoeLayer layer) {
        rank.meet();
        if (rank.index == 2) {
            layer.close();
            rank.group.close();
        }
        rank.meet();
        if (rank.index != 2) {
            rank.group = rank.group.recover();
        }
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void afterARecoveryOnlyTheLostExpertsAreReloadedAndARankCanRejoin(Device device) throws IOException {
        var model = new TestModel(Family.DEEPSEEK_V3, DataType.BF16, 1);
        MoeCheckpoint checkpoint = MoeCheckpoint.open(TestCheckpoint.write(model, Form.SHARDS, folder));
        ThreadRanks.check(device, 3, model.steps().groupConfig(3).maxExpertsPerRank(4), rank -> {
            MoeLayer layer = rank.keep(MoeLayer.load(rank.group, checkpoint, LAYER));
            double[][] before = rank.forward(layer, model.type, model.x);
            double[][] marker = new double[TestModel.WIDTH][TestModel.HIDDEN];
            rank.write(layer.weight(Weight.UP, 0), marker);
            loseLastRank(rank, layer);
            if (rank.index != 2) {
                layer.resume(rank.group);
                assertThat(layer.experts().lostExperts()).isEmpty();
                assertThat(rank.download(layer.weight(Weight.UP, 0))).isDeepEqualTo(marker);
                rank.write(layer.weight(Weight.UP, 0), model.values(Weight.UP, 2 * rank.index));
                assertThat(rank.forward(layer, model.type, model.x)).isDeepEqualTo(before);
            }
            rank.meet();
            layer = readmitLastRank(rank, layer, checkpoint);
            layer.rebalance(Placement.inOrder(TestModel.EXPERTS, 3));
            assertThat(rank.forward(layer, model.type, model.x)).isDeepEqualTo(before);
        });
    }

    @Test
    void aRankThatRejoinsGetsTheRoomOfTheOthersThoughItsPlacementNeedsLess() throws IOException {
        var model = new TestModel(Family.OLMOE, DataType.BF16, 1);
        MoeCheckpoint checkpoint = MoeCheckpoint.open(TestCheckpoint.write(model, Form.SHARDS, folder));
        Placement uneven = Placement.of(TestModel.EXPERTS, new int[][] {{0, 1, 2, 3, 4}, {5}, {}});
        ThreadRanks.check(Device.cpu(), 3, model.steps().groupConfig(3).placement(uneven), rank -> {
            MoeLayer layer =
                    rank.keep(MoeLayer.load(rank.group, checkpoint, LAYER, LoadOptions.DEFAULT.withPlacement(uneven)));
            layer.rebalance(Placement.of(TestModel.EXPERTS, new int[][] {{0, 1, 2}, {3, 4, 5}, {}}));
            loseLastRank(rank, layer);
            if (rank.index != 2) {
                layer.resume(rank.group);
            }
            rank.meet();
            assertThat(readmitLastRank(rank, layer, checkpoint).room()).isEqualTo(5);
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aRankThatRejoinsGetsTheTrainedRouterSharedExpertAndReplicas(Device device) throws IOException {
        var stored = new TestModel(Family.DEEPSEEK_V3, DataType.BF16, 1);
        var trained = new TestModel(Family.DEEPSEEK_V3, DataType.BF16, 2);
        MoeCheckpoint checkpoint = MoeCheckpoint.open(TestCheckpoint.write(stored, Form.SHARDS, folder));
        Placement replicated = Placement.of(TestModel.EXPERTS, new int[][] {{0, 1, 2}, {3, 4, 5}, {5, 0, 1}});
        ThreadRanks.check(device, 3, stored.steps().groupConfig(3).maxExpertsPerRank(3), rank -> {
            MoeLayer layer = rank.keep(
                    MoeLayer.load(rank.group, checkpoint, LAYER, LoadOptions.DEFAULT.withPlacement(replicated)));
            rank.train(layer, trained);
            loseLastRank(rank, layer);
            if (rank.index != 2) {
                layer.resume(rank.group);
            }
            rank.meet();
            layer = readmitLastRank(rank, layer, checkpoint);

            assertThat(layer.experts().placement()).isEqualTo(replicated);
            Numbers.assertClose(
                    "y", rank.forward(layer, trained.type, trained.x), trained.forward(trained.x), trained.type);
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void lostExpertsComeFromTheLatestSaveAlsoOnARankThatRejoins(Device device) throws IOException {
        var stored = new TestModel(Family.OLMOE, DataType.BF16, 1);
        var trained = new TestModel(Family.OLMOE, DataType.BF16, 2);
        MoeCheckpoint checkpoint =
                MoeCheckpoint.open(TestCheckpoint.write(stored, Form.SHARDS, folder.resolve("original")));
        for (boolean reloadsFirst : List.of(true, false)) {
            ThreadRanks.check(device, 3, stored.steps().groupConfig(3).maxExpertsPerRank(3), rank -> {
                MoeLayer layer = rank.keep(MoeLayer.load(rank.group, checkpoint, LAYER));
                rank.train(layer, trained);
                MoeLayer.save(List.of(layer), folder.resolve("trained"));
                loseLastRank(rank, layer);
                if (rank.index != 2 && reloadsFirst) {
                    layer.resume(rank.group);
                }
                rank.meet();
                MoeLayer.save(List.of(readmitLastRank(rank, layer, checkpoint)), folder.resolve("trained"));
            });
            CheckpointTest.assertHolds(folder.resolve("trained"), trained);
        }
    }

    @Test
    void aSaveThatHasMovedIsMissedUntilItsFolderIsNamed() throws IOException {
        var stored = new TestModel(Family.OLMOE, DataType.BF16, 1);
        var trained = new TestModel(Family.OLMOE, DataType.BF16, 2);
        MoeCheckpoint checkpoint =
                MoeCheckpoint.open(TestCheckpoint.write(stored, Form.SHARDS, folder.resolve("original")));
        ThreadRanks.check(Device.cpu(), 3, stored.steps().groupConfig(3).maxExpertsPerRank(3), rank -> {
            MoeLayer layer = rank.keep(MoeLayer.load(rank.group, checkpoint, LAYER));
            rank.train(layer, trained);
            MoeLayer.save(List.of(layer), folder.resolve("partial"));
            if (rank.index == 0) {
                Files.move(folder.resolve("partial"), folder.resolve("step"));
            }
            loseLastRank(rank, layer);
            if (rank.index != 2) {
                assertThatThrownBy(() -> layer.resume(rank.group)).hasMessageContainingAll("partial", "reloadFrom");
                layer.reloadFrom(MoeCheckpoint.open(folder.resolve("step")));
                assertThat(layer.resume(rank.group)).containsExactly(2);
                Numbers.assertClose(
                        "y", rank.forward(layer, trained.type, trained.x), trained.forward(trained.x), trained.type);
            }
        });
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void weightsThatHaveReplacedTheLayersAreNotMixedWithThem(boolean bySave) throws IOException {
        var model = new TestModel(Family.OLMOE, DataType.BF16, 1);
        var other = new TestModel(Family.OLMOE, DataType.BF16, 2);
        Path served = TestCheckpoint.write(model, Form.SHARDS, folder.resolve("served"));
        Path copy = TestCheckpoint.write(model, Form.WHOLE, folder.resolve("copy"));
        ThreadRanks.check(Device.cpu(), 3, model.steps().groupConfig(3).maxExpertsPerRank(3), rank -> {
            MoeLayer layer = rank.keep(MoeLayer.load(rank.group, MoeCheckpoint.open(served), LAYER));
            if (bySave) {
                try (MoeLayer trained = MoeLayer.load(rank.group, MoeCheckpoint.open(served), LAYER)) {
                    rank.write(trained.weight(Weight.UP, 0), other.values(Weight.UP, 0));
                    MoeLayer.save(List.of(trained), served);
                }
            } else if (rank.index == 0) {
                TestCheckpoint.write(other, Form.SHARDS, served);
            }
            loseLastRank(rank, layer);
            if (rank.index != 2) {
                assertThatThrownBy(() -> layer.resume(rank.group))
                        .hasMessageContainingAll("served", "was last loaded or saved with", "reloadFrom");
                layer.reloadFrom(MoeCheckpoint.open(copy));
                layer.resume(rank.group);
                Numbers.assertClose("y", rank.forward(layer, model.type, model.x), model.forward(model.x), model.type);
            }
        });
    }

    @Test
    void aSaveOfUnknownOutcomeLeavesBothVersionsReadable() throws IOException {
        var model = new TestModel(Family.OLMOE, DataType.BF16, 1);
        MoeCheckpoint checkpoint = MoeCheckpoint.open(TestCheckpoint.write(model, Form.SHARDS, folder));
        try (StoredLayer loaded = checkpoint.read(LAYER);
                CheckpointWriter writer = checkpoint.startCopy(folder, List.of(LAYER))) {
            var latest = Origin.Latest.UNKNOWN.orVersion(loaded.version()).orVersion(writer.version());
            var origin = new Origin.Stored(checkpoint, LAYER, latest);
            try (StoredLayer before = origin.read()) {
                assertThat(before.version()).isEqualTo(loaded.version());
            }
            writer.commit();
            try (StoredLayer after = origin.read()) {
                assertThat(after.version()).isEqualTo(writer.version());
            }
        }
    }

    @Test
    void ranksWithDifferentCopiesOfTheCheckpointDoNotLoad() throws IOException {
        var model = new TestModel(Family.OLMOE, DataType.BF16, 1);
        Path current = TestCheckpoint.write(model, Form.SHARDS, folder.resolve("current"));
        Path stale = TestCheckpoint.write(
                new TestModel(Family.OLMOE, DataType.BF16, 2), Form.SHARDS, folder.resolve("stale"));
        ThreadRanks.check(Device.cpu(), 2, model.steps().groupConfig(2), rank -> {
            assertThatThrownBy(() ->
                            MoeLayer.load(rank.group, MoeCheckpoint.open(rank.index == 0 ? current : stale), LAYER))
                    .hasMessageContainingAll("copies of the checkpoint", "rank 1 has a router with the checksum");
            assertThat(rank.group.expertSets()).hasSize(1);
        });
    }

    @Test
    void aLayerThatIsClosedBeforeItResumesLeavesNoSetOpen() {
        var model = new TestModel(Family.OLMOE, DataType.BF16, 1);
        ThreadRanks.check(Device.cpu(), 3, model.steps().groupConfig(3), rank -> {
            MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT);
            loseLastRank(rank, layer);
            if (rank.index != 2) {
                rank.group = rank.group.recover();
                assertThat(layer.experts().latest()).isSameAs(rank.group.expertSet(1));
                layer.close();
                assertThat(rank.group.expertSets()).hasSize(1);
            }
        });
    }

    @Test
    void resumingNamesTheIdsOfReloadedExpertsAndClearsTheirState() {
        var model = new TestModel(Family.OLMOE, DataType.BF16, 1);
        Placement replicated = Placement.of(TestModel.EXPERTS, new int[][] {{0, 1, 2}, {0, 3}, {4, 5}});
        ThreadRanks.check(Device.cpu(), 3, model.steps().groupConfig(3).maxExpertsPerRank(3), rank -> {
            MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT.withPlacement(replicated));
            float[] state = {1, 1, 1};
            loseLastRank(rank, layer);
            if (rank.index != 2) {
                List<Integer> reloaded =
                        layer.resume(rank.group, Tensor.of(MemorySegment.ofArray(state), DataType.F32, 3, 1));
                int[] experts = layer.experts().placement().expertsOn(rank.index);
                assertThat(experts).hasSize(3);
                for (int id = 0; id < experts.length; id++) {
                    assertThat(reloaded.contains(id)).isEqualTo(experts[id] >= 4);
                    assertThat(state[id]).isEqualTo(experts[id] >= 4 ? 0 : 1);
                }
            }
        });
    }

    @Test
    void aRankThatRejoinsCannotResumeTheLayerThatItKept() {
        var model = new TestModel(Family.OLMOE, DataType.BF16, 1);
        ThreadRanks.check(Device.cpu(), 2, model.steps().groupConfig(2), rank -> {
            MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT);
            rank.meet();
            if (rank.index == 1) {
                rank.group.close();
            } else {
                rank.group = rank.group.recover();
            }
            rank.meet();
            if (rank.index == 1) {
                rank.rejoin();
                assertThatThrownBy(() -> layer.resume(rank.group)).hasMessageContaining("LoadOptions.rejoining");
                layer.close();
            } else {
                admitAll(rank);
                layer.resume(rank.group);
            }
            MoeLayer current =
                    rank.index == 1 ? rank.layer(model, LoadOptions.DEFAULT.rejoining(rank.group.expertSet(1))) : layer;
            Numbers.assertClose("y", rank.forward(current, model.type, model.x), model.forward(model.x), model.type);
        });
    }

    private static void admitAll(TestRank rank) {
        for (int poll = 0; poll < 3000 && rank.group.members().size() < rank.group.ranks(); poll++) {
            LockSupport.parkNanos(10_000_000);
            rank.group = rank.group.admit();
        }
    }

    private static MoeLayer readmitLastRank(TestRank rank, MoeLayer layer, MoeCheckpoint checkpoint) {
        if (rank.index == 2) {
            rank.rejoin();
            return rank.keep(MoeLayer.load(
                    rank.group, checkpoint, LAYER, LoadOptions.DEFAULT.rejoining(rank.group.expertSet(1))));
        }
        admitAll(rank);
        layer.resume(rank.group);
        return layer;
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aReloadThatFailsNamesTheFileAndCanBeRepeated(Device device) throws IOException {
        var model = new TestModel(Family.OLMOE, DataType.BF16, 1);
        MoeCheckpoint checkpoint = MoeCheckpoint.open(TestCheckpoint.write(model, Form.SHARDS, folder));
        ThreadRanks.check(device, 3, model.steps().groupConfig(3).maxExpertsPerRank(3), rank -> {
            MoeLayer layer = rank.keep(MoeLayer.load(rank.group, checkpoint, LAYER));
            if (rank.index == 2) {
                Files.move(folder.resolve(LAST_SHARD), folder.resolve("away"));
            }
            loseLastRank(rank, layer);
            if (rank.index != 2) {
                assertThatThrownBy(() -> layer.resume(rank.group)).hasMessageContaining(LAST_SHARD);
                if (rank.index == 0) {
                    Files.move(folder.resolve("away"), folder.resolve(LAST_SHARD));
                }
                layer.resume(rank.group);
                Numbers.assertClose("y", rank.forward(layer, model.type, model.x), model.forward(model.x), model.type);
            }
        });
    }

    @ParameterizedTest
    @MethodSource(ThreadRanks.DEVICES)
    void aGroupThatDropsLostSlotsReloadsOnlyWhenItRebalances(Device device) {
        var model = new TestModel(Family.OLMOE, DataType.BF16, 1);
        ThreadRanks.check(
                device, 3, model.steps().groupConfig(3).maxExpertsPerRank(4).dropLostSlots(true), rank -> {
                    MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT);
                    double[][] before = rank.forward(layer, model.type, model.x);
                    loseLastRank(rank, layer);
                    if (rank.index != 2) {
                        layer.resume(rank.group);
                        List<Integer> lost = layer.experts().lostExperts();
                        Workspace workspace = Workspace.open(rank.group, model.steps());
                        Tensor x = rank.upload(model.type, model.x, TestModel.HIDDEN);
                        layer.forward(workspace, x, x);
                        rank.group.synchronize();
                        double[][] y = rank.download(x);
                        int[][] ids = new int[x.rows()][layer.block().topK()];
                        assertThat(lost).isNotEmpty();
                        for (int token = 0; token < ids.length; token++) {
                            Tensor row =
                                    Tensor.of(MemorySegment.ofArray(ids[token]), DataType.I32, 1, ids[token].length);
                            rank.group.stream().copy(workspace.topkIds().sliceRows(token, 1), row);
                            assertThat(Arrays.equals(y[token], before[token]))
                                    .isEqualTo(Arrays.stream(ids[token]).noneMatch(lost::contains));
                        }
                        layer.rebalance(Balancing.withSpareSlots(0));
                        assertThat(rank.forward(layer, model.type, model.x)).isDeepEqualTo(before);
                    }
                });
    }

    @Test
    void aWorkspaceForTrainingHasNoIds() {
        StepConfig steps = new TestModel(Family.OLMOE, DataType.BF16, 1).steps().forTraining(1);
        ThreadRanks.check(
                Device.cpu(),
                1,
                steps.groupConfig(1),
                rank -> assertThatThrownBy(Workspace.open(rank.group, steps)::topkIds)
                        .hasMessageContaining("for training"));
    }

    @Test
    void tooLittleRoomForTheLostExpertsNamesTheSetting() {
        var model = new TestModel(Family.OLMOE, DataType.BF16, 1);
        ThreadRanks.check(Device.cpu(), 3, model.steps().groupConfig(3), rank -> {
            MoeLayer layer = rank.layer(model, LoadOptions.DEFAULT);
            loseLastRank(rank, layer);
            if (rank.index != 2) {
                assertThatThrownBy(() -> layer.resume(rank.group))
                        .hasMessageContaining("raise the group's maxExpertsPerRank");
            }
        });
    }
}
