// The entry points of the layer's kernels for Hopper. They take operands whose rows start at multiples of 16 bytes, and
// which have one type unless the weights are MXFP4. One block runs on each SM until no tile of the range is left.
#include "hopper_load.cuh"
#include "hopper_multiply.cuh"
#include "hopper_multiply_fp8.cuh"

constexpr int kLoadingRegisters = 56;
constexpr int kMultiplyingRegisters = 224;

template <ElementType kType, Product kProduct>
__device__ inline void runHopperGemm(const TensorMaps& maps, const Gemm& gemm) {
    extern __shared__ HopperShared hopperShared[];
    HopperShared& shared = hopperShared[0];
    if (threadIdx.x < kStages) {
        shared.filled[threadIdx.x].initialize(StageLoader<kType, kProduct>::arrivals(gemm));
        shared.emptied[threadIdx.x].initialize(kSumWarps);
    }
    __syncthreads();
    if (uniform(warpInBlock()) >= kSumWarps) {
        lowerRegisters<kLoadingRegisters>();
        StageLoader<kType, kProduct>(maps, gemm, shared).run();
    } else if constexpr (kType == kE4m3) {
        raiseRegisters<kMultiplyingRegisters>();
        Fp8Multiplier(maps, gemm, shared).run();
    } else {
        raiseRegisters<kMultiplyingRegisters>();
        StageMultiplier<kType, kProduct>(maps, gemm, shared).run();
    }
}

#define HOPPER_GEMM(name, type, product)                                                   \
    extern "C" __global__ void __launch_bounds__(kHopperThreads, 1)                        \
        name(const __grid_constant__ TensorMaps maps, const __grid_constant__ Gemm gemm) { \
        runHopperGemm<type, product>(maps, gemm);                                          \
    }

HOPPER_GEMM(forward_bf16, kBf16, kForward)
HOPPER_GEMM(forward_f16, kF16, kForward)
HOPPER_GEMM(forward_e4m3, kE4m3, kForward)
HOPPER_GEMM(forward_mxfp4, kMxfp4, kForward)
HOPPER_GEMM(row_gradients_bf16, kBf16, kRowGradients)
HOPPER_GEMM(row_gradients_f16, kF16, kRowGradients)
HOPPER_GEMM(weight_gradients_bf16, kBf16, kWeightGradients)
HOPPER_GEMM(weight_gradients_f16, kF16, kWeightGradients)
