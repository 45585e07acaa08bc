// The entry points of the layer's kernels for Hopper. They take operands whose rows start at multiples of 16 bytes, and
// which have one type unless the weights are MXFP4. One block runs on each SM until no tile is left.
#include "hopper_load.cuh"
#include "hopper_load_mxfp4.cuh"
#include "hopper_multiply.cuh"
#include "hopper_multiply_fp8.cuh"

// The registers of one thread from each warpgroup together.
constexpr int kRegisters = 3 * 168;

template <typename Loader, typename Multiplier, int kLoadingRegisters = 56>
__device__ inline void runHopperGemm(const TensorMaps& maps, const Gemm& gemm) {
    extern __shared__ HopperShared hopperShared[];
    HopperShared& shared = hopperShared[0];
    if (threadIdx.x < kStages) {
        shared.filled[threadIdx.x].initialize(Loader::arrivals(gemm));
        shared.emptied[threadIdx.x].initialize(kSumWarps);
    }
    __syncthreads();
    if (uniform(warpInBlock()) >= kSumWarps) {
        lowerRegisters<kLoadingRegisters>();
        Loader(maps, gemm, shared).run();
    } else {
        raiseRegisters<(kRegisters - kLoadingRegisters) / 2>();
        Multiplier(maps, gemm, shared).run();
    }
}

#define HOPPER_GEMM(name, ...)                                                             \
    extern "C" __global__ void __launch_bounds__(kHopperThreads, 1)                        \
        name(const __grid_constant__ TensorMaps maps, const __grid_constant__ Gemm gemm) { \
        runHopperGemm<__VA_ARGS__>(maps, gemm);                                            \
    }
#define HOPPER_GEMM_16_BIT(name, type, product) \
    HOPPER_GEMM(name, StageLoader<type, product>, StageMultiplier<type, product>)

HOPPER_GEMM(forward_e4m3, StageLoader<kE4m3, kForward>, Fp8Multiplier)
HOPPER_GEMM(forward_mxfp4, Mxfp4Loader, StageMultiplier<kBf16, kForward>, 120)
HOPPER_GEMM_16_BIT(forward_bf16, kBf16, kForward)
HOPPER_GEMM_16_BIT(forward_f16, kF16, kForward)
HOPPER_GEMM_16_BIT(row_gradients_bf16, kBf16, kRowGradients)
HOPPER_GEMM_16_BIT(row_gradients_f16, kF16, kRowGradients)
HOPPER_GEMM_16_BIT(weight_gradients_bf16, kBf16, kWeightGradients)
HOPPER_GEMM_16_BIT(weight_gradients_f16, kF16, kWeightGradients)
