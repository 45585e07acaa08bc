// The entry points of the layer's kernels for every GPU from Ampere on. None of them waits for another block.
#include "mma_gemm.cuh"
#include "rows.cuh"

#define MMA_KERNEL extern "C" __global__ void __launch_bounds__(kSumThreads, 2)
#define ROW_KERNEL extern "C" __global__ void __launch_bounds__(kDataThreads, 2)

template <ElementType kType>
__device__ inline void runMmaGemm(const Gemm& gemm) {
    extern __shared__ uint4 mmaShared[];
    MmaGemm<kType>(gemm, mmaShared).run();
}

MMA_KERNEL gemm_bf16(const __grid_constant__ Gemm gemm) {
    runMmaGemm<kBf16>(gemm);
}

MMA_KERNEL gemm_f16(const __grid_constant__ Gemm gemm) {
    runMmaGemm<kF16>(gemm);
}

MMA_KERNEL gemm_f32(const __grid_constant__ Gemm gemm) {
    runMmaGemm<kF32>(gemm);
}

ROW_KERNEL propagate_nans(const __grid_constant__ NanPropagation call) {
    propagateNans(call);
}

ROW_KERNEL activation_backward(const __grid_constant__ ActivationBackward call) {
    forEachRow(call.blocks, [&](int row) { activationBackward(call, row); });
}

ROW_KERNEL weighting_backward(const __grid_constant__ WeightingBackward call) {
    forEachRow(call.blocks, [&](int row) { weightingBackward(call, row); });
}

ROW_KERNEL bias_gradients(const __grid_constant__ BiasGradients call) {
    sumBiasGradients(call);
}
