package io.deepep.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class ReadmeTest {
    private static final Path README = Path.of("..", "README.md");
    private static final String PROGRAM = """
            import static io.deepep.DataType.*;
            import io.deepep.*;

            abstract class Readme {
                abstract void runExperts(Tensor rows, int[] counts);

                void layer(Tensor x, Tensor topkIds, Tensor topkWeights, Tensor y) {
                    EXAMPLE
                }
            }
            """;

    @Test
    void itsExampleCompiles(@TempDir Path folder) throws IOException {
        assumeTrue(Files.exists(README) && Files.exists(Path.of("pom.xml")), "only a checkout has the README");
        Matcher example = Pattern.compile("(?s)```java\n(.*?)```").matcher(Files.readString(README));
        assertThat(example.find()).isTrue();
        Path source = Files.writeString(folder.resolve("Readme.java"), PROGRAM.replace("EXAMPLE", example.group(1)));

        var errors = new ByteArrayOutputStream();
        int status = ToolProvider.getSystemJavaCompiler().run(null, null, errors, "-proc:none", source.toString());

        assertThat(status).as(errors.toString(Charset.defaultCharset())).isZero();
    }
}
