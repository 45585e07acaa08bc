package io.deepep;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.lang.foreign.MemorySegment;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;

/**
 * Checks {@code equals}, {@code hashCode} and {@code toString} of the configuration types. Each test lists values that all differ. For
 * every field that reflection finds, two of them must differ in that field alone, so a new field fails the test until it has such a
 * pair, and then until all three methods use it.
 */
final class ConfigurationValuesTest {
    private static final LaneConfig LANE = LaneConfig.of(8, Layout.byExpert());

    @Test
    void moeConfig() {
        assertValues(() -> List.of(
                config().build(),
                config().experts(8).build(),
                config().topK(1).build(),
                config().hidden(32).build(),
                config().maxTokensPerRank(9).build(),
                config().maxRowsReceived(100).build(),
                config().windowBytes(1 << 20).build(),
                config().placement(Placement.inOrder(4, 2)).build(),
                config().maxExpertsPerRank(3).build(),
                config().initialRanks(2).build(),
                config().timeout(Duration.ofSeconds(1)).build(),
                config().reserveLanes(1, LANE).build(),
                config().reserveLanes(2, LANE).build(),
                config().network(Network.automatic().withoutFallback()).build(),
                config().replicaAffinity(Placement.Affinity.NODE).build(),
                config().overlapCompute(false).build(),
                config().dropLostSlots(true).build()));
    }

    private static MoeConfig.Builder config() {
        return MoeConfig.builder().experts(4).topK(2).hidden(16).maxTokensPerRank(8);
    }

    @Test
    void laneConfig() {
        assertValues(() -> List.of(
                LaneConfig.of(8, Layout.byExpert()),
                LaneConfig.of(9, Layout.byExpert()),
                LaneConfig.of(8, Layout.byRank()),
                LANE.withTokenType(DataType.F32),
                LANE.quantized(Quantization.FP8),
                LANE.prequantized(DataType.U8, 8, DataType.F32, 1),
                LANE.withColumnMajorScales(),
                LANE.withScaleBlocks(),
                LANE.withRowIds(),
                LANE.withQuantizedCombine(Quantization.FP8),
                LANE.withWorstCaseStride(),
                LANE.withoutOutputs(),
                LANE.withRowCapacity(5),
                LANE.withBudget(5)));
    }

    @Test
    void network() {
        Network usual = Network.automatic();
        assertValues(() -> List.of(
                usual,
                usual.withTransport(Network.Transport.TCP),
                usual.withInterface("lo"),
                usual.withNodes(0, 1),
                usual.withChunkBytes(4096),
                usual.withoutFallback(),
                usual.withoutPeerAccess(),
                usual.withGpuDirect(true),
                usual.withGpuDirect(false)));
    }

    @Test
    void routing() {
        Tensor ids = ints(2);
        Tensor keys = ints(1);
        ExpertSet set = anySet();
        assertValues(() -> List.of(
                Routing.of(ids, Layout.byRank()),
                Routing.of(keys, Layout.byRank()),
                Routing.of(ids, Layout.byExpert()),
                Routing.of(ids, Layout.byRank()).withCapacity(7),
                Routing.of(ids, Layout.byRank()).withExperts(set),
                Routing.of(ids, Layout.byRank()).withKeys(keys)));
        assertThat(Routing.of(ints(2), Layout.byRank())).isNotEqualTo(Routing.of(ids, Layout.byRank()));
    }

    private static ExpertSet anySet() {
        try (var group = ExpertGroup.join(Rendezvous.forThreads(1).getFirst(), Device.cpu(), config().build())) {
            return group.defaultExperts();
        }
    }

    @Test
    void expertSetConfig() {
        assertValues(() -> List.of(
                ExpertSetConfig.of(4, 2, 16),
                ExpertSetConfig.of(5, 2, 16),
                ExpertSetConfig.of(4, 1, 16),
                ExpertSetConfig.of(4, 2, 8),
                ExpertSetConfig.of(4, 2, 16).withPlacement(Placement.inOrder(4, 2))));
    }

    private static Tensor ints(int columns) {
        return Tensor.of(MemorySegment.ofArray(new int[columns]), DataType.I32, 1, columns);
    }

    @Test
    void device() {
        assertValues(() -> List.of(
                Device.cpu(),
                Device.cuda(),
                Device.cuda(1),
                Device.cudaContext(64),
                Device.cuda().withBudget(4),
                Device.cuda().withAggressiveLoads(false),
                Device.cuda().withMaxCapability(8),
                Device.cuda().withPortableKernels(true)));
        assertThat(Device.cuda().withPortableKernels(true))
                .isEqualTo(Device.cuda().withMaxCapability(6));
        assertThat(Device.cuda().withMaxCapability(7).portableKernels()).isTrue();
        assertThat(Device.cuda().withMaxCapability(8).portableKernels()).isFalse();
        assertThatThrownBy(() -> Device.cuda().withMaxCapability(80))
                .isInstanceOf(IllegalArgumentException.class)
                .hasMessageContainingAll("80", "6 to 9");
        assertThat(List.of(Device.cpu(), Device.cuda(), Device.cuda(1))).hasToString("[cpu, cuda, cuda:1]");
    }

    @Test
    void layout() {
        assertValues(() -> List.of(
                Layout.byRank(),
                Layout.byExpert(),
                Layout.byExpert(4),
                Layout.byExpertWithStride(4),
                Layout.byExpert().droppingOverflow(4),
                Layout.byExpert().indexed()));
    }

    /** A gate keeps its settings in a record of the kernels', so that record's fields are the ones to cover. */
    @Test
    void gate() {
        Supplier<List<?>> gates = () -> List.of(
                Gate.softmax(),
                Gate.sigmoid(),
                Gate.sqrtSoftplus(),
                Gate.softmax().rankedByLogit(),
                Gate.softmax().withGroups(4, 2, Gate.GroupScore.TOP_SHARE_SUM),
                Gate.softmax().renormalized(),
                Gate.softmax().withScale(2),
                Gate.softmax().withGroups(4, 1, Gate.GroupScore.MAX),
                Gate.softmax().withGroups(4, 2, Gate.GroupScore.MAX),
                Gate.softmax().withGroups(4, 2, Gate.GroupScore.TOP_TWO_SUM));
        assertValues(gates);
        assertEachFieldVariesAlone(gates.get().stream()
                .map(gate -> valueOf(fieldsOf(gate).getFirst(), gate))
                .toList());
    }

    /** The lists are a placement's only setting, and its other fields are derived from them. */
    @Test
    void placement() {
        assertEqualOnlyToTheirCopies(() -> List.of(
                Placement.inOrder(2, 2),
                Placement.inOrder(3, 2),
                Placement.inOrder(2, 3),
                Placement.of(2, new int[][] {{1}, {0}}),
                Placement.of(2, new int[][] {{0, 1}, {1}})));
        assertThat(fieldsOf(Placement.inOrder(2, 2)))
                .extracting(Field::getName)
                .containsExactlyInAnyOrder("expertsByRank", "experts", "byExpert", "replicas");
    }

    @Test
    void textNamesTheSettingsAndOmitsThoseWithNoValue() {
        assertThat(Network.automatic().withChunkBytes(4096))
                .hasToString("Network[nodes=[], chunkBytes=4096, fallback=true, peerAccess=true]");
    }

    @Test
    void rendezvousDoesNotShowItsSecret() {
        String secret = "known-only-to-this-job";
        var root = new InetSocketAddress(InetAddress.getLoopbackAddress(), 29100);
        assertThat(Rendezvous.forProcess(root, 1, 2, secret).toString())
                .contains("rank 1 of 2")
                .doesNotContain(secret);
    }

    private static void assertValues(Supplier<List<?>> values) {
        assertEqualOnlyToTheirCopies(values);
        assertEachFieldVariesAlone(values.get());
    }

    private static void assertEqualOnlyToTheirCopies(Supplier<List<?>> values) {
        List<?> originals = values.get();
        List<?> copies = values.get();
        for (int i = 0; i < originals.size(); i++) {
            Object original = originals.get(i);
            assertThat(original)
                    .isEqualTo(copies.get(i))
                    .hasSameHashCodeAs(copies.get(i))
                    .hasToString(copies.get(i).toString())
                    .isNotEqualTo(original.toString());
            for (Object other : copies.subList(0, i)) {
                assertThat(original)
                        .isNotEqualTo(other)
                        .doesNotHaveSameHashCodeAs(other)
                        .doesNotHaveToString(other.toString());
            }
        }
    }

    private static void assertEachFieldVariesAlone(List<?> values) {
        List<Field> variedAlone = new ArrayList<>();
        for (Object one : values) {
            for (Object other : values) {
                List<Field> differing = fieldsOf(one).stream()
                        .filter(field -> !Objects.equals(valueOf(field, one), valueOf(field, other)))
                        .toList();
                if (differing.size() == 1) {
                    variedAlone.addAll(differing);
                }
            }
        }
        assertThat(variedAlone).containsAll(fieldsOf(values.getFirst()));
    }

    private static List<Field> fieldsOf(Object value) {
        return Arrays.stream(value.getClass().getDeclaredFields())
                .filter(field -> !Modifier.isStatic(field.getModifiers()))
                .toList();
    }

    private static Object valueOf(Field field, Object owner) {
        try {
            field.setAccessible(true);
            return field.get(owner);
        } catch (IllegalAccessException e) {
            throw new LinkageError("cannot read " + field, e);
        }
    }
}
