package io.deepep.layer.kernels.cuda;

import io.deepep.kernels.Queue;
import io.deepep.kernels.cuda.Launcher;
import io.deepep.kernels.cuda.PtxLoader;
import io.deepep.kernels.cuda.PtxLoader.Kernel;
import io.deepep.kernels.cuda.TensorMapEncoder;
import io.deepep.layer.kernels.GemmCall;
import io.deepep.layer.kernels.cuda.GemmOperands.Product;

/**
 * Launches a GEMM on a Hopper kernel if one takes its operands, and otherwise on an mma kernel. The two sum in different
 * orders, so the choice depends on types and alignment alone, and never on the number of rows.
 */
final class GemmLauncher {
    private static final int PANEL_ROWS = 64;
    private static final int RAGGED_ROWS = 1 << 30;

    /** Its product with {@link #RAGGED_ROWS} is 2^64. */
    private static final long WRAPPING_STRIDE = 1L << 34;

    private static final int MMA_BLOCKS_PER_SM = 2;
    private static final int HOPPER_TILE_ROWS = 128;
    private static final int TILE_COLUMNS = 256;

    /** The summed depth of the tiles that a Hopper block computes in one launch. That takes about 1.5 ms in BF16. */
    private static final int DEPTH_PER_LAUNCH = 1 << 17;

    // The members of the struct TensorMaps in ptx/layer/hopper_stages.cuh.
    private static final int LEFT_MAPS = 0;
    private static final int RIGHT_MAP = 2;
    private static final int OUTPUTS_MAP = 3;
    private static final int PRE_ACTIVATION_MAPS = 4;

    final GemmOperands operands = new GemmOperands();

    private final Parameters parameters = new Parameters();
    private final BundledKernels kernels;
    private final Launcher launcher;
    private final TensorMapEncoder encoder;
    private final int sms;

    GemmLauncher(PtxLoader loader, BundledKernels kernels, int sms) {
        this.kernels = kernels;
        this.sms = sms;
        launcher = loader.newLauncher();
        encoder = loader.newEncoder();
    }

    void launch(Queue queue, GemmCall call) {
        if (call.experts == 0) {
            // The driver refuses a tensor map with a size of 0.
            return;
        }
        Kernel hopper = kernels.hopper(operands.product, operands.left[0].type);
        if (hopper != null && suitsHopper(call)) {
            launchOnHopper(hopper, queue, call);
        } else {
            Kernel mma = kernels.mma(ElementType.common(operands.left[0].type, operands.right.type));
            operands.write(parameters, call, false, 0, Integer.MAX_VALUE);
            launcher.launch(mma, MMA_BLOCKS_PER_SM * sms, parameters.addresses(false), queue);
        }
    }

    private boolean suitsHopper(GemmCall call) {
        Matrix first = operands.left[0];
        boolean loadsInBulk = first.allowsBulkLoads()
                && operands.left[operands.parts - 1].allowsBulkLoads()
                && operands.right.allowsBulkLoads();
        return loadsInBulk
                && operands.right.type == (first.type == ElementType.MXFP4 ? ElementType.BF16 : first.type)
                && switch (operands.product) {
                    case FORWARD -> operands.rightScales.type == ElementType.F32;
                    // The gradients of the second part must start at a multiple of 16 bytes.
                    case ROW_GRADIENTS -> operands.parts == 1 || first.rows % 8 == 0;
                    case WEIGHT_GRADIENTS -> !call.rowIndex.isPresent();
                };
    }

    private void launchOnHopper(Kernel kernel, Queue queue, GemmCall call) {
        mapOperands(call);
        boolean storesInBulk = !call.accumulates
                && storesInBulk(operands.outputs)
                && storesInBulk(operands.preActivations[0])
                && storesInBulk(operands.preActivations[1]);
        if (storesInBulk) {
            mapResults(call);
        }
        int tilesPerLaunch = sms * Math.max(1, DEPTH_PER_LAUNCH / operands.right.columns);
        int launches = Math.max(1, fullTiles(call) / tilesPerLaunch);
        for (int launch = 0; launch < launches; launch++) {
            int end = launch == launches - 1 ? Integer.MAX_VALUE : (launch + 1) * tilesPerLaunch;
            operands.write(parameters, call, storesInBulk, launch * tilesPerLaunch, end);
            launcher.launch(kernel, sms, parameters.addresses(true), queue);
        }
    }

    /**
     * Estimates the tiles of a product that is to be split into launches. Neighbouring blocks read the same weights, and find them in
     * the L2 cache only while they stay in step. They drift apart over hundreds of tiles, and each launch starts them together again.
     * The weights' gradients have small operands, and need no such help.
     */
    private int fullTiles(GemmCall call) {
        if (operands.product == Product.WEIGHT_GRADIENTS) {
            return 0;
        }
        long products = (long) operands.outputs.columns * (operands.product == Product.FORWARD ? operands.parts : 1);
        return Math.clamp(
                call.capacity / HOPPER_TILE_ROWS * Math.ceilDiv(products, TILE_COLUMNS), 0, Integer.MAX_VALUE);
    }

    private boolean storesInBulk(Matrix result) {
        ElementType type = operands.right.type == ElementType.F16 ? ElementType.F16 : ElementType.BF16;
        boolean quantizes =
                result.type == ElementType.E4M3 && operands.right.type == ElementType.E4M3 && operands.parts == 2;
        return !result.isPresent() || ((result.type == type || quantizes) && result.allowsBulkStores());
    }

    private void mapOperands(GemmCall call) {
        for (int part = 0; part < operands.parts; part++) {
            Matrix left = operands.left[part];
            if (operands.product == Product.WEIGHT_GRADIENTS) {
                mapRows(LEFT_MAPS + part, left, 1);
            } else {
                encoder.sizes(left.storedColumns(), left.rows, call.experts, 1)
                        .strides(left.rowStride, left.expertStride, left.expertStride)
                        .write(parameters.mapAddress(LEFT_MAPS + part), left.address, left.type.bytes, PANEL_ROWS);
            }
        }
        mapRows(RIGHT_MAP, operands.right, 1);
    }

    private void mapResults(GemmCall call) {
        mapRows(OUTPUTS_MAP, operands.outputs, operands.product == Product.WEIGHT_GRADIENTS ? call.experts : 1);
        for (int part = 0; part < operands.parts && operands.preActivations[part].isPresent(); part++) {
            mapRows(PRE_ACTIVATION_MAPS + part, operands.preActivations[part], 1);
        }
    }

    /** Writes a map whose boxes can end after any row, as {@code ptx/layer/hopper_stages.cuh} explains. */
    private void mapRows(int map, Matrix matrix, int experts) {
        encoder.sizes(matrix.columns, RAGGED_ROWS, (long) matrix.rows * experts + 1, RAGGED_ROWS + 1)
                .strides(matrix.rowStride, matrix.rowStride, WRAPPING_STRIDE - matrix.rowStride)
                .write(parameters.mapAddress(map), matrix.address, matrix.type.bytes, PANEL_ROWS);
    }
}
