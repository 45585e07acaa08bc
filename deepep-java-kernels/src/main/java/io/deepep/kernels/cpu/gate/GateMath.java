package io.deepep.kernels.cpu.gate;

/** The arithmetic of gating, which its CUDA counterpart in gate_scores.cuh must match bit for bit. */
public final class GateMath {
    /** The number of partial sums in {@link #orderedSum}, which is one for each thread of a warp. */
    static final int PARTIALS = 32;

    private static final float LOG2_E = 0x1.715476p0f;
    private static final float LN2_HIGH = 0x1.62e4p-1f;
    private static final float LN2_LOW = 0x1.7f7d1cp-20f;

    /** Adding this rounds a value to an integer n, and leaves the exponent field of 2^n in the sum's lowest bits. */
    private static final float ROUNDER = 0x1.8p23f + 127;

    private GateMath() {}

    /**
     * Replaces each x of the first {@code count} values, which must not be a NaN, with e^x = 2^n e^r, using Taylor's
     * series for the small r. The result
     * is within one unit in the last place, except that it is 0 below -87.7 and infinite above 88.4, where the exponent
     * field is all zeros or all ones. The loops are short and have no branches, so that the JIT vectorises them.
     *
     * @param powers working space for each 2^n
     */
    public static void exp(float[] values, int count, float[] powers) {
        for (int index = 0; index < count; index++) {
            values[index] = Math.min(Math.max(values[index], -88f), 89f);
        }
        for (int index = 0; index < count; index++) {
            float x = values[index];
            float rounded = Math.fma(x, LOG2_E, ROUNDER);
            float n = rounded - ROUNDER;
            values[index] = Math.fma(n, -LN2_LOW, Math.fma(n, -LN2_HIGH, x));
            powers[index] = Float.intBitsToFloat(Float.floatToRawIntBits(rounded) << 23);
        }
        for (int index = 0; index < count; index++) {
            float r = values[index];
            float series = Math.fma(r, 1f / 5040, 1f / 720);
            series = Math.fma(r, series, 1f / 120);
            series = Math.fma(r, series, 1f / 24);
            series = Math.fma(r, series, 1f / 6);
            series = Math.fma(r, series, 0.5f);
            series = Math.fma(r, series, 1f);
            series = Math.fma(r, series, 1f);
            values[index] = series * powers[index];
        }
    }

    /**
     * Returns the square root of softplus(x) = max(x, 0) + ln(1 + u), given u = e^-|x|. The logarithm is 2 atanh(z) with
     * z = u / (2 + u), whose series is short because z is at most 1/3. The result is finite even for an infinite x.
     */
    static float sqrtSoftplus(float x, float u) {
        float twiceZ = u / Math.fma(u, 0.5f, 1f);
        float square = 0.25f * (twiceZ * twiceZ);
        float series = Math.fma(square, 1f / 15, 1f / 13);
        series = Math.fma(square, series, 1f / 11);
        series = Math.fma(square, series, 1f / 9);
        series = Math.fma(square, series, 1f / 7);
        series = Math.fma(square, series, 1f / 5);
        series = Math.fma(square, series, 1f / 3);
        series = Math.fma(square, series, 1f);
        return (float) Math.sqrt(Math.fma(twiceZ, series, Math.min(Math.max(x, 0f), Float.MAX_VALUE)));
    }

    /**
     * Sums in the order of a GPU's warp. Each partial sum adds every 32nd term, and then the upper half of the partial
     * sums is added to the lower half until one is left.
     */
    static float orderedSum(float[] terms, int count, float[] partials) {
        for (int thread = 0; thread < PARTIALS; thread++) {
            float sum = 0;
            for (int index = thread; index < count; index += PARTIALS) {
                sum += terms[index];
            }
            partials[thread] = sum;
        }
        for (int half = PARTIALS / 2; half > 0; half /= 2) {
            for (int thread = 0; thread < half; thread++) {
                partials[thread] += partials[thread + half];
            }
        }
        return partials[0];
    }
}
