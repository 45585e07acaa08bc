package io.deepep.layer.kernels.cuda;

import io.deepep.kernels.BackendException;
import io.deepep.kernels.cuda.PtxLoader;
import io.deepep.kernels.cuda.PtxLoader.Kernel;
import io.deepep.layer.kernels.cuda.GemmOperands.Product;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.EnumMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The entry points of {@code ptx/layer/ampere.cu}, and on Hopper those of {@code hopper.cu}. The constructor loads them all,
 * because loading a kernel may wait for running kernels, which may in turn be waiting for this rank.
 */
final class BundledKernels {
    private static final String AMPERE = "ampere.ptx";
    private static final String HOPPER = "hopper.ptx";
    private static final int MMA_THREADS = 256;
    private static final int MMA_SHARED_BYTES = 81 * 1024 - 256;
    private static final int HOPPER_THREADS = 384;
    private static final int HOPPER_SHARED_BYTES = 227 * 1024;
    private static final int ROW_THREADS = 256;

    final Kernel propagateNans;
    final Kernel activationBackward;
    final Kernel weightingBackward;
    final Kernel biasGradients;

    private final PtxLoader loader;
    private final Map<ElementType, Kernel> mma = new EnumMap<>(ElementType.class);
    private final Map<Product, Map<ElementType, Kernel>> hopper = new EnumMap<>(Product.class);

    BundledKernels(PtxLoader loader) {
        this.loader = loader;
        propagateNans = load(AMPERE, "propagate_nans", ROW_THREADS, 0);
        activationBackward = load(AMPERE, "activation_backward", ROW_THREADS, 0);
        weightingBackward = load(AMPERE, "weighting_backward", ROW_THREADS, 0);
        biasGradients = load(AMPERE, "bias_gradients", ROW_THREADS, 0);
        for (ElementType type : new ElementType[] {ElementType.BF16, ElementType.F16, ElementType.F32}) {
            mma.put(type, load(AMPERE, "gemm_" + type, MMA_THREADS, MMA_SHARED_BYTES));
        }
        if (loader.allowsHopperOnlyPtx()) {
            for (Product product : Product.values()) {
                loadForHopper(product, ElementType.BF16);
                loadForHopper(product, ElementType.F16);
            }
            loadForHopper(Product.FORWARD, ElementType.E4M3);
            loadForHopper(Product.FORWARD, ElementType.MXFP4);
        }
    }

    Kernel mma(ElementType type) {
        return Objects.requireNonNull(mma.get(type));
    }

    /** Returns the Hopper kernel for a left operand of this type, if there is one and this GPU runs it. */
    @Nullable
    Kernel hopper(Product product, ElementType type) {
        return hopper.getOrDefault(product, Map.of()).get(type);
    }

    private void loadForHopper(Product product, ElementType type) {
        hopper.computeIfAbsent(product, _ -> new EnumMap<>(ElementType.class))
                .put(type, load(HOPPER, product + "_" + type, HOPPER_THREADS, HOPPER_SHARED_BYTES));
    }

    private Kernel load(String file, String name, int threads, int sharedBytes) {
        return loader.load("layer/" + file, () -> read(file), name.toLowerCase(Locale.ROOT), threads, sharedBytes);
    }

    private static String read(String file) {
        try (InputStream ptx = Objects.requireNonNull(BundledKernels.class.getResourceAsStream(file), file)) {
            return new String(ptx.readAllBytes(), StandardCharsets.US_ASCII);
        } catch (IOException e) {
            throw new BackendException("cannot read the layer's bundled " + file, false, e);
        }
    }
}
