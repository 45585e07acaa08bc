// The PTX instructions of sm_90a that the layer uses: barriers in shared memory, bulk tensor copies and wgmma.
#pragma once

#include "instructions.cuh"

// Returns true in one thread of the warp, all of whose threads call this.
__device__ inline bool isElected() {
    u32 elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

template <int kRegisters>
__device__ inline void lowerRegisters() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(kRegisters));
}

template <int kRegisters>
__device__ inline void raiseRegisters() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(kRegisters));
}

// Orders ordinary accesses to shared memory before those of bulk copies and wgmma.
__device__ inline void fenceAsyncProxy() {
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
}

// An mbarrier. A phase ends when all its arrivals and all the bytes that it expects have come.
struct Barrier {
    u64 state;

    __device__ void initialize(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;"
                     :
                     : "r"(sharedAddress(this)), "r"(arrivals)
                     : "memory");
    }

    __device__ void arriveExpecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :
                     : "r"(sharedAddress(this)), "r"(bytes)
                     : "memory");
    }

    // Arrives once this thread's calls of copyAsync() have finished.
    __device__ void arriveAfterCopies() {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" : : "r"(sharedAddress(this)) : "memory");
    }

    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(sharedAddress(this)) : "memory");
    }

    // Only threads of the same block arrive, and they wait for nothing outside it, so this needs no time limit.
    __device__ void await(int parity) {
        asm volatile("{ .reg .pred p; retry: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra retry; }"
                     :
                     : "r"(sharedAddress(this)), "r"(parity)
                     : "memory");
    }
};

// A CUtensorMap of four dimensions.
struct alignas(64) TensorMap {
    char opaque[128];
};

struct Coordinates {
    int x, y, z, w;
};

__device__ inline void loadBox(void* to, const TensorMap& map, Coordinates at, Barrier& barrier) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], "
        "[%6];"
        :
        : "r"(sharedAddress(to)), "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(sharedAddress(&barrier))
        : "memory");
}

__device__ inline void prefetchBox(const TensorMap& map, Coordinates at) {
    asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];"
                 :
                 : "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w));
}

__device__ inline void storeBox(const TensorMap& map, Coordinates at, const void* from) {
    asm volatile(
        "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5]; "
        "cp.async.bulk.commit_group;"
        :
        : "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(sharedAddress(from))
        : "memory");
}

// Waits until all but this thread's last kPending calls of storeBox() have read their shared memory.
template <int kPending>
__device__ inline void awaitBoxesRead() {
    asm volatile("cp.async.bulk.wait_group.read %0;" : : "n"(kPending) : "memory");
}

// Stores four 8 x 8 matrices of 16-bit elements. Thread t gives the address of row t % 8 of matrix t / 8.
__device__ inline void storeMatrices(void* row, const u32 (&from)[4], bool transposes) {
    if (transposes) {
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                     :
                     : "r"(sharedAddress(row)), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
                     : "memory");
    } else {
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     :
                     : "r"(sharedAddress(row)), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
                     : "memory");
    }
}

__device__ inline u32 multiplyBf16Pairs(u32 a, u32 b) {
    asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

__device__ inline u32 multiplyAddBf16Pairs(u32 a, u32 b, u32 c) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
}

// Describes an operand of wgmma with rows of 128 bytes, swizzled in groups of 8 rows. The stride offset is the
// distance between such groups. The leading offset matters where depth runs down the rows, and is that between panels.
__device__ inline u64 operandDescriptor(u32 start, int panelBytes) {
    constexpr u64 kSwizzle128 = u64(1) << 62, kStrideOffset = u64(8 * 128 >> 4) << 32;
    return kSwizzle128 | kStrideOffset | u32(panelBytes >> 4 << 16 | (start & 0x3ffff) >> 4);
}

__device__ inline void beginWgmmas() {
    asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
}

__device__ inline void commitWgmmas() {
    asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}

template <int kPending>
__device__ inline void awaitWgmmas() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(kPending) : "memory");
}

// Keeps the compiler from moving a use of the sums across a wait for the wgmma that writes them.
template <int kCount>
__device__ inline void pinRegisters(float* sums) {
#pragma unroll
    for (int i = 0; i < kCount; i++) asm volatile("" : "+f"(sums[i]) : : "memory");
}

// clang-format off
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_64 NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_96 NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_128 NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define SUMS_32 SUMS(0)
#define SUMS_64 SUMS_32, SUMS(16)
#define SUMS_96 SUMS_64, SUMS(32)
#define SUMS_128 SUMS_96, SUMS(48)
#define WGMMA(rows, shape, others, ...)                                                                          \
    if constexpr (kRows == rows) {                                                                               \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #rows shape " {" NAMES_##rows "}, " others ";"          \
                     : SUMS_##rows : __VA_ARGS__);                                                               \
    }
#define WGMMAS(shape, transposes)                                                                                \
    WGMMA(32, shape, "%16, %17, %18, 1, 1" transposes, "l"(alongM), "l"(alongN), "n"(int(kAdds)))                \
    WGMMA(64, shape, "%32, %33, %34, 1, 1" transposes, "l"(alongM), "l"(alongN), "n"(int(kAdds)))                \
    WGMMA(96, shape, "%48, %49, %50, 1, 1" transposes, "l"(alongM), "l"(alongN), "n"(int(kAdds)))                \
    WGMMA(128, shape, "%64, %65, %66, 1, 1" transposes, "l"(alongM), "l"(alongN), "n"(int(kAdds)))
#define WGMMA_FROM_REGISTERS(rows, operands)                                                                     \
    WGMMA(rows, "k16.f32.bf16.bf16", operands ", 1, 1, 1, 0",                                                    \
          "r"(alongM[0]), "r"(alongM[1]), "r"(alongM[2]), "r"(alongM[3]), "l"(alongN))
#define WGMMAS_OF_PRODUCT(shape)                                                                                 \
    if constexpr (kProduct == kForward) { WGMMAS(shape, ", 0, 0") }                                              \
    if constexpr (kProduct == kRowGradients) { WGMMAS(shape, ", 1, 0") }                                         \
    if constexpr (kProduct == kWeightGradients) { WGMMAS(shape, ", 1, 1") }
// clang-format on

// Starts to multiply 64 lines of one operand by kRows of the other, over 32 bytes of depth. The products are added
// to the sums, or else replace them.
template <ElementType kType, Product kProduct, int kRows, bool kAdds = true>
__device__ inline void wgmma(float (&sums)[64], u64 alongM, u64 alongN) {
    if constexpr (kType == kBf16) {
        WGMMAS_OF_PRODUCT("k16.f32.bf16.bf16")
    } else if constexpr (kType == kF16) {
        WGMMAS_OF_PRODUCT("k16.f32.f16.f16")
    } else {
        WGMMAS("k32.f32.e4m3.e4m3", "")
    }
}

// The same for BF16, with the first operand in registers, which must not change until the instruction has finished.
template <int kRows>
__device__ inline void wgmma(float (&sums)[64], const u32 (&alongM)[4], u64 alongN) {
    WGMMA_FROM_REGISTERS(32, "{%16, %17, %18, %19}, %20")
    WGMMA_FROM_REGISTERS(64, "{%32, %33, %34, %35}, %36")
    WGMMA_FROM_REGISTERS(96, "{%48, %49, %50, %51}, %52")
    WGMMA_FROM_REGISTERS(128, "{%64, %65, %66, %67}, %68")
}
