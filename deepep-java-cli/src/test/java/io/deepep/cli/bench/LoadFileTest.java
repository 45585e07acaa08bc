package io.deepep.cli.bench;

import static java.nio.charset.StandardCharsets.UTF_16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.deepep.cli.support.CliException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

final class LoadFileTest {
    @TempDir
    Path folder;

    @ParameterizedTest
    @ValueSource(
            strings = {
                "layer,expert,count\n3,0,5\n3,1,70\n",
                "\uFEFFLayer;EXPERT;Count\r\n\r\n3;0;5\r\n;;\r\n3;1;70",
                "\n\ncount\tlayer\texpert\tnote\n70\t3\t1\thot, very\n5\t3\t0\t\n",
                "\"layer\",\"expert\",\"count\"\r\"3\",\"0\",\"5\"\r\"3\",\"1\",\"70\"\r",
                "layer | expert | count\r\n3 | 0 | 5\n3 | 1 | 70\n",
                "Counts\nlayer,expert,count\n3,0,5.0\n3,1,7.0E+01\n"
            })
    void readsWhatPeopleSave(String text) throws IOException {
        ExpertLoad load = LoadFile.read(write(text), Optional.empty());
        assertThat(load.layer()).isEqualTo(3);
        assertThat(load.counts()).containsExactly(5L, 70L);
    }

    @Test
    void readsUtf16() throws IOException {
        Path file = Files.writeString(folder.resolve("load.txt"), "layer\texpert\tcount\r\n0\t0\t5\r\n", UTF_16);
        assertThat(LoadFile.read(file, Optional.empty()).counts()).containsExactly(5L);
    }

    @Test
    void choosesALayerAndCountsMissingExpertsAsIdle() throws IOException {
        Path file = write("layer,expert,count\n7,1,4\n2,2,9\n");
        assertThat(LoadFile.read(file, Optional.empty()).counts()).containsExactly(0L, 4L, 0L);
        assertThat(LoadFile.read(file, Optional.of(2)).counts()).containsExactly(0L, 0L, 9L);
        assertThatThrownBy(() -> LoadFile.read(file, Optional.of(0))).hasMessageEndingWith("has the layers [7, 2]");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', textBlock = """
            layer,expert,count//0,0,1//0,1,-4 | line 5: count is '-4', but must be a whole number from 0 to
            layer,expert,count/0,4096,1/      | line 2: expert is '4096', but must be a whole number from 0 to 4095
            layer,expert,count/0,0,1.5/       | line 2: count is '1.5'
            layer;expert;count/0;0;12.000/    | line 2: count is '12.000'
            layer,expert,count/0,0,12,000/    | line 2: it has 4 cells, but the header has 3
            layer,expert,count/#N,0,1/0,1,1/  | line 2: layer is '#n'
            layer,expert,count/0,0,1/0,1/     | line 3: count is ''
            layer,expert,count/0,0,1/0,0,2/   | line 3: expert 0 of layer 0 comes again
            layer,expert,count/0,0,0/         | every count of layer 0 is 0
            layer,expert/0,0/                 | line 1: the header is 'layer,expert'
            layer,expert,count/               | has no counts
            /                                 | has no counts
            """)
    void namesWhatIsWrong(String lines, String message) throws IOException {
        Path file = write(lines.replace('/', '\n'));
        assertThatThrownBy(() -> LoadFile.read(file, Optional.empty()))
                .isInstanceOf(CliException.class)
                .hasMessageContaining(message);
    }

    private Path write(String text) throws IOException {
        return Files.writeString(folder.resolve("load.csv"), text);
    }
}
