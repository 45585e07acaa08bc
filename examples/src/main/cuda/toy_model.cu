// The server example's model on a GPU. CpuKernels does the same operations in the same order, so both give the same
// bits.

namespace {

// ToyModel.HIDDEN
constexpr int HIDDEN = 64;

__device__ float dot(const float* a, const float* b) {
    float sum = 0;
    for (int i = 0; i < HIDDEN; i++) {
        sum = fmaf(a[i], b[i], sum);
    }
    return sum;
}

// The local expert whose block holds the row, or -1.
__device__ int expertOf(int row, const int* firstRows, const int* counts, int experts) {
    for (int local = 0; local < experts; local++) {
        if (row >= firstRows[local] && row < firstRows[local] + counts[local]) {
            return local;
        }
    }
    return -1;
}

} // namespace

// A block for each token, and a thread for each expert.
extern "C" __global__ void logits(const float* x, const float* router, float* logits) {
    logits[blockIdx.x * blockDim.x + threadIdx.x] = dot(x + blockIdx.x * HIDDEN, router + threadIdx.x * HIDDEN);
}

// A block for each row that may have arrived, and a thread for each channel. The counts are read here, so a graph
// replays.
extern "C" __global__ void experts(float* rows, const float* rowWeights, const int* firstRows, const int* counts,
                                   const float* matrices, int experts) {
    __shared__ float inner[HIDDEN];
    int local = expertOf(blockIdx.x, firstRows, counts, experts);
    if (local < 0) {
        return;
    }
    float* row = rows + blockIdx.x * HIDDEN;
    const float* up = matrices + 2 * local * HIDDEN * HIDDEN;
    const float* down = up + HIDDEN * HIDDEN;
    float activation = dot(row, up + threadIdx.x * HIDDEN);
    inner[threadIdx.x] = activation > 0 ? activation : 0;
    __syncthreads();
    row[threadIdx.x] = rowWeights[blockIdx.x] * dot(inner, down + threadIdx.x * HIDDEN);
}
