// The PTX instructions of compute capability 8.0 that the layer uses, and for which CUDA has no function.
#pragma once

#include "parameters.cuh"

__device__ inline u32 sharedAddress(const void* pointer) {
    return __cvta_generic_to_shared(pointer);
}

__device__ inline float minOrNan(float a, float b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

__device__ inline float maxOrNan(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

__device__ inline float approximateExp2(float value) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

__device__ inline float approximateReciprocal(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

// Waits for kThreads threads of the block, at a barrier other than that of __syncthreads(), which is number 0.
template <int kThreads>
__device__ inline void syncThreads(int barrier) {
    asm volatile("bar.sync %0, %1;" : : "r"(barrier), "n"(kThreads) : "memory");
}

// Counts towards such a barrier without waiting.
template <int kThreads>
__device__ inline void arriveAtBarrier(int barrier) {
    asm volatile("bar.arrive %0, %1;" : : "r"(barrier), "n"(kThreads) : "memory");
}

// Starts to fill kBytes of shared memory with `bytes` of global memory, followed by zeros.
template <int kBytes>
__device__ inline void copyAsync(void* to, const void* from, int bytes = kBytes) {
    if constexpr (kBytes == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"(sharedAddress(to)), "l"(from), "r"(bytes)
                     : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                     :
                     : "r"(sharedAddress(to)), "l"(from), "n"(kBytes), "r"(bytes)
                     : "memory");
    }
}

__device__ inline void awaitCopies() {
    asm volatile("cp.async.wait_all;" : : : "memory");
}

// Loads four 8 x 8 matrices of 16-bit elements. Thread t gives the address of row t % 8 of matrix t / 8.
__device__ inline void loadMatrices(u32 (&to)[4], const void* row, bool transposes) {
    if (transposes) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(sharedAddress(row))
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(sharedAddress(row))
                     : "memory");
    }
}

#define MMA(type)                                                              \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
        ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))

// Adds the product of a 16 x 16 and a 16 x 8 matrix to a warp's sums.
template <ElementType kType>
__device__ inline void mma(float* sums, const u32* left, const u32* right) {
    if constexpr (kType == kBf16) {
        MMA("bf16");
    } else {
        MMA("f16");
    }
}

#undef MMA
