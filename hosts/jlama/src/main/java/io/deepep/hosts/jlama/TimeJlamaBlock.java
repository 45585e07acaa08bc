package io.deepep.hosts.jlama;

import com.github.tjake.jlama.math.ActivationFunction;
import com.github.tjake.jlama.model.MoEBlock;
import com.github.tjake.jlama.model.TransformerBlock;
import com.github.tjake.jlama.model.functions.EmbedInput;
import com.github.tjake.jlama.model.functions.SampleOutput;
import com.github.tjake.jlama.model.mixtral.MixtralConfig;
import com.github.tjake.jlama.model.mixtral.MixtralModel;
import com.github.tjake.jlama.safetensors.DType;
import com.github.tjake.jlama.safetensors.WeightLoader;
import com.github.tjake.jlama.tensor.BFloat16BufferTensor;
import com.github.tjake.jlama.tensor.operations.TensorOperationsProvider;
import java.lang.reflect.Proxy;
import java.util.Optional;
import java.util.SplittableRandom;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Times Jlama's own MoE block on 512 tokens, with random BF16 weights in the shape of Qwen3-30B-A3B. Compare it with
 * {@code deepep bench-layer --device cpu --tokens 512}. Run it with:
 *
 * <pre>./deepep java io.deepep.hosts.jlama.TimeJlamaBlock</pre>
 */
public final class TimeJlamaBlock {
    private static final int TOKENS = 512;
    private static final int EXPERTS = 128;
    private static final int TOP_K = 8;
    private static final int HIDDEN = 2048;
    private static final int WIDTH = 768;
    private static final int RUNS = 5;
    private static final ActivationFunction.Type SILU = ActivationFunction.Type.SILU;

    /** A block asks its model only for sizes, types and scratch tensors, so this one has no weights. */
    private static final class EmptyModel extends MixtralModel {
        EmptyModel() {
            super(
                    new MixtralConfig(TOKENS, HIDDEN, WIDTH, 16, 16, 1, 1e-5f, 32, 1, 2, 1e4, SILU, EXPERTS, TOP_K),
                    onlyModelType(),
                    null,
                    DType.F32,
                    DType.BF16,
                    Optional.empty());
        }

        private static WeightLoader onlyModelType() {
            return (WeightLoader) Proxy.newProxyInstance(
                    WeightLoader.class.getClassLoader(), new Class<?>[] {WeightLoader.class}, (_, _, _) -> DType.BF16);
        }

        @Override
        protected @Nullable EmbedInput loadInputWeights() {
            return null;
        }

        @Override
        protected TransformerBlock[] loadTransformerBlockWeights() {
            return new TransformerBlock[0];
        }

        @Override
        protected @Nullable SampleOutput loadOutputWeights() {
            return null;
        }
    }

    private TimeJlamaBlock() {}

    public static void main(String[] args) {
        var random = new SplittableRandom(1);
        double deviation = 1 / Math.sqrt(HIDDEN);
        var block = new MoEBlock(
                new EmptyModel(),
                EXPERTS,
                TOP_K,
                SILU,
                normal(EXPERTS, HIDDEN, deviation, random),
                forEachExpert(normal(WIDTH, HIDDEN, deviation, random)),
                forEachExpert(normal(HIDDEN, WIDTH, deviation, random)),
                forEachExpert(normal(WIDTH, HIDDEN, deviation, random)));
        BFloat16BufferTensor x = normal(TOKENS, HIDDEN, 1, random);
        System.out.println(TensorOperationsProvider.get().name());
        for (int run = 1; run <= RUNS; run++) {
            long start = System.nanoTime();
            block.forward(x, Optional.empty()).close();
            System.out.printf("Run %d: %,d us%n", run, (System.nanoTime() - start) / 1000);
        }
    }

    private static BFloat16BufferTensor normal(int rows, int columns, double deviation, SplittableRandom random) {
        var tensor = new BFloat16BufferTensor(rows, columns);
        for (int at = 0; at < rows * columns; at++) {
            tensor.set((float) (deviation * random.nextGaussian()), at / columns, at % columns);
        }
        return tensor;
    }

    /** Each expert gets a copy, so that its weights come from memory and not from a cache. */
    private static BFloat16BufferTensor[] forEachExpert(BFloat16BufferTensor matrix) {
        return Stream.generate(() -> {
                    var copy = new BFloat16BufferTensor(matrix.shape());
                    copy.getMemorySegment().copyFrom(matrix.getMemorySegment());
                    return copy;
                })
                .limit(EXPERTS)
                .toArray(BFloat16BufferTensor[]::new);
    }
}
