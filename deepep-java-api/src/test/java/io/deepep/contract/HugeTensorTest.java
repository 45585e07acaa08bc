package io.deepep.contract;

import static io.deepep.DataType.F32;
import static io.deepep.DataType.I32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.deepep.ExpertGroup;
import io.deepep.Layout;
import io.deepep.MoeConfig;
import io.deepep.Route;
import io.deepep.Tensor;
import io.deepep.contract.harness.Backend;
import io.deepep.contract.harness.BackendTest;
import io.deepep.contract.harness.Rank;
import io.deepep.contract.harness.Settings;
import io.deepep.contract.harness.Tensors;
import io.deepep.contract.reference.Matrix;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Offsets past 2^32 bytes. Only rank 0 has a large window. */
class HugeTensorTest {
    private static final long WINDOW_BYTES = 4500L << 20;
    private static final int TOKENS = 130;

    /** Rows cross between nodes in chunks, so no transport sees these offsets. */
    @BackendTest(spared = {"*-processes", "*-shm", "*-ucx"})
    void rowsPastFourGibibytesAreIntact(Backend backend) throws IOException {
        assumeTrue(!Settings.QUICK, "a quick run leaves out huge tensors");
        assumeTrue(backend.isCuda() || availableHostBytes() > 2 * WINDOW_BYTES, "the host has too little free memory");
        backend.job(2)
                .experts(2)
                .topK(MoeConfig.MAX_TOP_K)
                .hidden(MoeConfig.MAX_HIDDEN)
                .maxTokens(TOKENS)
                .adjust((rank, config) -> config.windowBytes(rank == 0 ? WINDOW_BYTES : 256L << 20)
                        .maxRowsReceived(1 << 15))
                .run(rank -> {
                    receiveManyRows(rank);
                    sendAndSumRowsFarApart(rank);
                });
    }

    /** Every slot goes to expert 0, and the mean of a token's 64 rows is the token. */
    private static void receiveManyRows(Rank rank) {
        ExpertGroup group = rank.group();
        Tensor weights = rank.place(Matrix.ofValues(F32, TOKENS, rank.topK(), (token, slot) -> 1f / 64))
                .tensor();
        Tensor ids = rank.place(new Matrix(I32, TOKENS, rank.topK())).tensor();
        try (Route route = group.route(ids, Layout.byExpert());
                Tensor rows = group.allocate(F32, route.rows(), rank.hidden());
                Tensor x = group.allocate(F32, TOKENS, rank.hidden());
                Tensor y = group.allocate(F32, TOKENS, rank.hidden())) {
            Matrix tokens = tokensOf(rank.index(), 0, TOKENS);
            rank.tensors().upload(tokens, x);
            group.dispatch(route, x, rows);
            group.combine(route, rows, weights, y);
            group.synchronize();
            assertHolds(rank, y, tokens);
            if (rank.index() == 0) {
                assertThat((long) rows.rows() * tokens.rowBytes()).isGreaterThan(1L << 32);
                assertHolds(rank, rows.sliceRows(rows.rows() - 1, 1), tokensOf(1, TOKENS - 1, 1));
            }
        }
    }

    /** On rank 0, the second rows of x and of y lie more than 2^32 bytes after the first. */
    private static void sendAndSumRowsFarApart(Rank rank) {
        ExpertGroup group = rank.group();
        int hidden = rank.hidden();
        int strideRows = rank.index() == 0 ? (1 << 14) + 2 : 2;
        Matrix toRank1 = Matrix.ofBits(I32, 2, rank.topK(), (token, slot) -> 1);
        try (Route route = group.route(rank.place(toRank1).tensor(), Layout.byRank());
                Tensor rows = group.allocate(F32, route.rows(), hidden);
                Tensor memory = group.allocate(F32, strideRows + 2, hidden)) {
            Matrix tokens = tokensOf(rank.index(), 7, 2);
            long stride = (long) strideRows * hidden;
            for (int token = 0; token < 2; token++) {
                rank.tensors().upload(tokens.copyOfRows(token, 1), memory.sliceRows(token * strideRows, 1));
            }
            group.dispatch(route, Tensors.view(memory, 0, F32, 2, hidden, stride), rows);
            group.combine(route, rows, Tensors.view(memory, tokens.rowBytes(), F32, 2, hidden, stride));
            group.synchronize();
            for (int token = 0; token < 2; token++) {
                assertHolds(rank, memory.sliceRows(token * strideRows + 1, 1), tokens.copyOfRows(token, 1));
            }
        }
    }

    /** Small integers, whose sixty-fourths add up exactly. */
    private static Matrix tokensOf(int rank, int first, int count) {
        return Matrix.ofValues(
                F32,
                count,
                MoeConfig.MAX_HIDDEN,
                (row, column) -> 1f + rank * TOKENS + first + row + column % 251 * 512);
    }

    private static void assertHolds(Rank rank, Tensor tensor, Matrix expected) {
        assertThat(rank.tensors().download(tensor).segment().mismatch(expected.segment()))
                .as("the first wrong byte")
                .isEqualTo(-1);
    }

    private static long availableHostBytes() throws IOException {
        String line = Files.readAllLines(Path.of("/proc/meminfo")).stream()
                .filter(entry -> entry.startsWith("MemAvailable:"))
                .findFirst()
                .orElseThrow();
        return 1024 * Long.parseLong(line.replaceAll("\\D", ""));
    }
}
