package io.deepep.layer.kernels.cpu;

import static io.deepep.foreign.Memory.ALL;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import io.deepep.layer.kernels.CallTensor;
import io.deepep.layer.kernels.GemmCall;

/** Fills the outputs of each row that has a NaN with NaNs. */
final class NanPropagation implements BlockKernel {
    private final Workspace workspace;

    NanPropagation(Workspace workspace) {
        this.workspace = workspace;
    }

    @Override
    public int chunkRows(GemmCall call) {
        return Workspace.ROWS;
    }

    @Override
    public int parts(GemmCall call) {
        return 1;
    }

    @Override
    public void run(GemmCall call, int expert, int firstRow, int rows, int part) {
        for (int row = firstRow; row < firstRow + rows; row++) {
            if (hasNan(call.rows, row)) {
                fillWithNans(call.outputs, row);
            }
        }
    }

    private boolean hasNan(CallTensor tensor, int row) {
        for (int first = 0; first < tensor.columns(); first += Workspace.COLUMNS) {
            int count = Math.min(Workspace.COLUMNS, tensor.columns() - first);
            workspace.load(tensor, row, first, count, workspace.spareRow);
            for (int i = 0; i < count; i++) {
                if (Float.isNaN(ALL.get(JAVA_FLOAT, spare(i)))) {
                    return true;
                }
            }
        }
        return false;
    }

    private void fillWithNans(CallTensor tensor, int row) {
        for (int first = 0; first < tensor.columns(); first += Workspace.COLUMNS) {
            int count = Math.min(Workspace.COLUMNS, tensor.columns() - first);
            for (int i = 0; i < count; i++) {
                ALL.set(JAVA_FLOAT, spare(i), Float.NaN);
            }
            workspace.store(workspace.spareRow, tensor, row, first, count);
        }
    }

    private long spare(int index) {
        return workspace.spareRow + (long) index * Float.BYTES;
    }
}
