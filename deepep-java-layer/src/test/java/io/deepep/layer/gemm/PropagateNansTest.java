package io.deepep.layer.gemm;

import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.DataType;
import io.deepep.Device;
import java.util.Arrays;

final class PropagateNansTest {
    @OnEachDevice
    void onlyTheRowsWithANanLogitBecomeNans(Device device) {
        Trial.run(device, 9, (trial, number) -> {
            int tokens = number == 0 ? 0 : trial.size(96);
            Values logits = trial.values(Trial.FLOATS.get(number % 3), tokens, trial.size(320));
            for (int row = 0; row < tokens; row += 3) {
                int column = row % 2 == 0 ? logits.columns() - 1 : trial.random.nextInt(logits.columns());
                logits.setBits(row, column, -1);
            }
            DataType type = Trial.FLOATS.get(number / 3 % 3);
            Trial.Placed y = trial.output(type, tokens, trial.size(600));

            trial.gemms.propagateNans(trial.input(logits), y.tensor());

            Values actual = trial.read(y);
            for (int row = 0; row < tokens; row++) {
                if (row % 3 == 0) {
                    assertThat(Arrays.stream(actual.row(row))).allMatch(value -> value.isNaN());
                } else {
                    assertThat(actual.rowBytes(row)).isEqualTo(y.initial().rowBytes(row));
                }
            }
        });
    }
}
