/* Dispatch and combine as one writes them on MPI: pack, MPI_Alltoallv, sum. BF16, by rank, DeepSeek-V3's shape.
 *
 *   mpicc -O3 -march=native alltoallv.c -o alltoallv
 *   mpirun -np 2 --mca pml ob1 --mca btl self,vader ./alltoallv 4096
 *   mpirun -np 2 --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo ./alltoallv 4096
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HIDDEN = 7168, TOP_K = 8, EXPERTS = 256, MAX_RANKS = 64, DEFAULT_RUNS = 21 };
typedef struct {
    uint16_t value[HIDDEN];
} Row;
typedef union {
    uint32_t bits;
    float value;
} Float;

/* The ranks that hold TOP_K distinct random experts, as a bit set. */
static uint64_t random_destinations(int ranks) {
    char taken[EXPERTS] = {0};
    uint64_t destinations = 0;
    for (int slots = 0; slots < TOP_K;) {
        int expert = rand() % EXPERTS;
        if (taken[expert]) continue;
        taken[expert] = 1;
        slots++;
        destinations |= 1ull << (expert * ranks / EXPERTS);
    }
    return destinations;
}

static void sum_rows(Row* restrict out, const Row* const* rows, int count) {
    float sum[HIDDEN] = {0};
    for (int i = 0; i < count; i++)
        for (int h = 0; h < HIDDEN; h++) sum[h] += (Float){.bits = (uint32_t)rows[i]->value[h] << 16}.value;
    for (int h = 0; h < HIDDEN; h++) {
        uint32_t bits = (Float){.value = sum[h]}.bits;
        out->value[h] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
}

static int ascending(const void* a, const void* b) {
    double x = *(const double*)a, y = *(const double*)b;
    return (x > y) - (x < y);
}

static double median_us(double* seconds, int runs) {
    qsort(seconds, runs, sizeof *seconds, ascending);
    return seconds[runs / 2] * 1e6;
}

static double time_after_barrier(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

int main(int argc, char** argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int tokens = argc == 2 || argc == 3 ? atoi(argv[1]) : 0;
    int runs = argc == 3 ? atoi(argv[2]) : DEFAULT_RUNS;
    if (tokens < 1 || runs < 1 || ranks > MAX_RANKS) {
        fprintf(stderr, "usage: alltoallv TOKENS [RUNS], on at most %d ranks\n", MAX_RANKS);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Datatype row;
    MPI_Type_contiguous(sizeof(Row), MPI_BYTE, &row);
    MPI_Type_commit(&row);

    size_t worst = (size_t)tokens * ranks;
    Row *x = calloc(tokens, sizeof(Row)), *combined = calloc(tokens, sizeof(Row));
    Row *packed = calloc(worst, sizeof(Row)), *received = calloc(worst, sizeof(Row));
    uint64_t* destinations = calloc(tokens, sizeof *destinations);
    srand(rank + 1);
    for (int t = 0; t < tokens; t++) {
        destinations[t] = random_destinations(ranks);
        for (int h = 0; h < HIDDEN; h++) x[t].value[h] = 0x3f00 + (rand() & 0xff);
    }

    double *dispatch = calloc(runs, sizeof(double)), *combine = calloc(runs, sizeof(double));
    int sent[MAX_RANKS], sent_at[MAX_RANKS], got[MAX_RANKS], got_at[MAX_RANKS];
    for (int run = 0; run < runs; run++) {
        double start = time_after_barrier();
        for (int peer = 0, next = 0; peer < ranks; peer++) {
            sent_at[peer] = next;
            for (int t = 0; t < tokens; t++)
                if (destinations[t] >> peer & 1) packed[next++] = x[t];
            sent[peer] = next - sent_at[peer];
        }
        MPI_Alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, MPI_COMM_WORLD);
        for (int peer = 0, next = 0; peer < ranks; next += got[peer++]) got_at[peer] = next;
        MPI_Alltoallv(packed, sent, sent_at, row, received, got, got_at, row, MPI_COMM_WORLD);

        double middle = time_after_barrier();
        MPI_Alltoallv(received, got, got_at, row, packed, sent, sent_at, row, MPI_COMM_WORLD);
        for (int t = 0; t < tokens; t++) {
            const Row* parts[MAX_RANKS];
            int count = 0;
            for (int peer = 0; peer < ranks; peer++)
                if (destinations[t] >> peer & 1) parts[count++] = &packed[sent_at[peer]++];
            sum_rows(&combined[t], parts, count);
        }
        combine[run] = time_after_barrier() - middle;
        dispatch[run] = middle - start;
    }

    for (int t = 0; t < tokens; t++) {
        const Row* copies[MAX_RANKS];
        Row expected;
        for (int peer = 0; peer < ranks; peer++) copies[peer] = &x[t];
        sum_rows(&expected, copies, __builtin_popcountll(destinations[t]));
        if (memcmp(&expected, &combined[t], sizeof(Row))) MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0)
        printf("{\"dispatch_us\": %.0f, \"combine_us\": %.0f}\n", median_us(dispatch, runs), median_us(combine, runs));
    MPI_Finalize();
}
