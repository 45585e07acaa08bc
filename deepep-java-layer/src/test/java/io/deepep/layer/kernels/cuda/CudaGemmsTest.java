package io.deepep.layer.kernels.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.deepep.MoeException;
import io.deepep.layer.kernels.GemmCall;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Checks what needs no GPU. The tests of {@code io.deepep.layer.gemm} run the kernels. */
final class CudaGemmsTest {
    @Test
    void aGpuBeforeAmpereIsRefusedWithoutBreakingTheGroup() {
        assertThatExceptionOfType(MoeException.class)
                .isThrownBy(() -> CudaGemms.requireAmpere("Tesla T4", 7))
                .withMessageContaining("Tesla T4 has compute capability 7.x, but the grouped GEMMs need 8.0")
                .satisfies(e -> assertThat(e.remedy()).isEqualTo(MoeException.Remedy.CONTINUE));
    }

    @ParameterizedTest
    @CsvSource({
        "BF16, BF16, BF16",
        "F16, BF16, F32",
        "F32, E4M3, F32",
        "E4M3, E4M3, F16",
        "E4M3, BF16, BF16",
        "MXFP4, BF16, BF16",
        "MXFP4, E4M3, BF16",
        "MXFP4, F16, F32"
    })
    void operandsAreMultipliedInATypeThatHoldsBoth(ElementType left, ElementType right, ElementType common) {
        assertThat(ElementType.common(left, right)).isEqualTo(common);
    }

    @ParameterizedTest
    @CsvSource({"ampere.ptx, gemm_bf16_param_0", "hopper.ptx, forward_bf16_param_1"})
    void theGemmStructHasTheSizeThatTheKernelsTake(String file, String parameter) throws IOException {
        var parameters = new Parameters();
        new GemmOperands().write(parameters, new GemmCall(), false, 0, 0);

        try (InputStream ptx = BundledKernels.class.getResourceAsStream(file)) {
            assertThat(Pattern.compile(parameter + "\\[(\\d+)]")
                            .matcher(new String(ptx.readAllBytes(), StandardCharsets.US_ASCII))
                            .results()
                            .map(size -> Integer.parseInt(size.group(1))))
                    .containsExactly(parameters.structBytes());
        }
    }
}
