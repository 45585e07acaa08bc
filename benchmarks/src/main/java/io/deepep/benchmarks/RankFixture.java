package io.deepep.benchmarks;

import io.deepep.Combine;
import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.Dispatch;
import io.deepep.ExpertGroup;
import io.deepep.Layout;
import io.deepep.MoeConfig;
import io.deepep.Quantization;
import io.deepep.Rendezvous;
import io.deepep.Route;
import io.deepep.Routing;
import io.deepep.Tensor;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.SplittableRandom;

/** A rank with DeepSeek-V3's shape, seeded random inputs, and a route for them. */
final class RankFixture implements AutoCloseable {
    static final int HIDDEN = 7168;
    static final int EXPERTS = 256;
    static final int TOP_K = 8;

    final ExpertGroup group;
    final Tensor x;
    final Tensor ids;
    final Tensor weights;
    final Tensor y;
    final Route route;

    /** The received rows, which at first hold what dispatch delivers. */
    final Tensor rows;

    final Combine combine;
    private final Routing routing;

    /** Joins a new group. All ranks of the rendezvous must do this together. */
    RankFixture(Rendezvous rendezvous, Device device, DataType type, int tokens, Layout layout) {
        this(ExpertGroup.join(rendezvous, device, config(tokens).build()), type, layout);
    }

    /** Uses a group that joined with {@link #config}. All of its ranks must do this together. */
    RankFixture(ExpertGroup group, DataType type, Layout layout) {
        this.group = group;
        int tokens = group.config().maxTokensPerRank();
        var random = new SplittableRandom(group.rank());
        x = upload(randomValues(onHeap(type, tokens, HIDDEN), random));
        ids = upload(randomIds(onHeap(DataType.I32, tokens, TOP_K), random));
        weights = upload(randomValues(onHeap(DataType.F32, tokens, TOP_K), random));
        y = group.allocate(type, tokens, HIDDEN);
        route = group.route(ids, layout);
        rows = group.allocate(type, route.rows(), HIDDEN);
        routing = Routing.of(ids, layout).withCapacity(rows.rows());
        combine = layout.isByExpert() ? Combine.of(rows, y).withWeights(weights) : Combine.of(rows, y);
        group.dispatch(route, x, rows);
    }

    /** Routes anew, dispatches and combines. On a GPU it only enqueues. */
    void roundTrip() {
        roundTrip(Dispatch.of(x, rows));
    }

    /** Returns such a round trip whose dispatch quantises. */
    Runnable fp8RoundTrip() {
        Dispatch dispatch = fp8Dispatch();
        return () -> roundTrip(dispatch);
    }

    /** Allocates the tensors for a dispatch that quantises. */
    Dispatch fp8Dispatch() {
        Tensor fp8Rows = group.allocate(DataType.F8_E4M3, rows.rows(), HIDDEN);
        Tensor scales = group.allocate(DataType.F32, rows.rows(), Quantization.FP8.scaleColumns(HIDDEN));
        return Dispatch.of(x, fp8Rows).quantized(Quantization.FP8, scales);
    }

    private void roundTrip(Dispatch dispatch) {
        try (Route fresh = group.route(routing)) {
            group.dispatch(fresh, dispatch);
            group.combine(fresh, combine);
        }
    }

    @Override
    public void close() {
        group.close();
    }

    /** Returns a configuration whose window holds x, y and the rows in F32, an FP8 copy of the rows, and the routes. */
    static MoeConfig.Builder config(int tokens) {
        int maxRows = maxRows(tokens);
        return MoeConfig.builder()
                .experts(EXPERTS)
                .topK(TOP_K)
                .hidden(HIDDEN)
                .maxTokensPerRank(tokens)
                .maxRowsReceived(maxRows)
                .windowBytes((8L * tokens + 6L * maxRows) * HIDDEN + (4 << 20));
    }

    /** Returns a number of rows that is ample for uniform routing, in either layout. */
    static int maxRows(int tokens) {
        return tokens * TOP_K * 5 / 4 + 64;
    }

    private Tensor upload(Tensor host) {
        Tensor tensor = group.allocate(host.type(), host.rows(), host.columns());
        group.stream().copy(host, tensor);
        return tensor;
    }

    static Tensor onHeap(DataType type, int rows, int columns) {
        int[] words = new int[Math.toIntExact((long) rows * columns * type.bytes() / Integer.BYTES)];
        return Tensor.of(MemorySegment.ofArray(words), type, rows, columns);
    }

    static Tensor randomValues(Tensor tensor, SplittableRandom random) {
        MemorySegment memory = tensor.segment();
        DataType type = tensor.type();
        for (long i = 0; i < (long) tensor.rows() * tensor.columns(); i++) {
            float value = random.nextFloat(-1, 1);
            switch (type) {
                case BF16 -> memory.setAtIndex(ValueLayout.JAVA_SHORT, i, (short) (Float.floatToIntBits(value) >> 16));
                case F16 -> memory.setAtIndex(ValueLayout.JAVA_SHORT, i, Float.floatToFloat16(value));
                case F32 -> memory.setAtIndex(ValueLayout.JAVA_FLOAT, i, value);
                default -> throw new IllegalArgumentException("type is " + type + ", but must be BF16, F16 or F32");
            }
        }
        return tensor;
    }

    private static Tensor randomIds(Tensor tensor, SplittableRandom random) {
        for (int token = 0; token < tensor.rows(); token++) {
            int[] experts = random.ints(0, EXPERTS).distinct().limit(TOP_K).toArray();
            tensor.sliceRows(token, 1).segment().copyFrom(MemorySegment.ofArray(experts));
        }
        return tensor;
    }
}
