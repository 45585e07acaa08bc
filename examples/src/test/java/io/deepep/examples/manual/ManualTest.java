package io.deepep.examples.manual;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.deepep.examples.Launch;
import io.deepep.testing.Slow;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Slow
final class ManualTest {
    private static final Path SOURCES = Path.of("src/test/java/io/deepep/examples/manual");
    private static final List<String> PAGES =
            List.of("../README.md", "../docs/guide", "../docs/operations", "../docs/reference");
    private static final Pattern JAVA_BLOCK = Pattern.compile("(?s)```java\n(.*?)```");

    /** White space is ignored, since a snippet is indented, and so may be wrapped, differently in its class. */
    @Test
    void everySnippetIsPartOfACompiledClass() throws IOException {
        assumeTrue(Files.isDirectory(SOURCES), "only a checkout has the manual");
        List<String> sources =
                read(SOURCES, ".java").stream().map(ManualTest::squeeze).toList();
        List<String> snippets = new ArrayList<>();
        for (String path : PAGES) {
            for (String page : read(Path.of(path), ".md")) {
                JAVA_BLOCK.matcher(page).results().forEach(block -> snippets.add(block.group(1)));
            }
        }

        assertThat(snippets)
                .isNotEmpty()
                .allMatch(
                        snippet -> sources.stream().anyMatch(source -> source.contains(squeeze(snippet))),
                        "part of a class in " + SOURCES);
    }

    /** FirstLayer starts its two ranks as threads, so it needs only one process. */
    @ParameterizedTest
    @CsvSource({
        "io.deepep.examples.manual.FirstLayer, 1",
        "io.deepep.examples.manual.OneRank, 2",
        "io.deepep.examples.manual.FirstLane, 2"
    })
    @Timeout(120)
    void programPrintsWhatTheGuideShows(Class<?> program, int processes) throws Exception {
        Process launcher = Launch.start("--ranks " + processes, program);

        assertThat(launcher.inputReader().lines())
                .contains("Rank 0: [0.0, 2.5, 5.0, 0.0, 22.5, 45.0]", "Rank 1: [2.5, 2.5, 5.0, 2.25, 22.5, 45.0]");
        assertThat(launcher.waitFor()).isZero();
    }

    private static List<String> read(Path fileOrFolder, String suffix) throws IOException {
        List<String> texts = new ArrayList<>();
        try (Stream<Path> paths = Files.walk(fileOrFolder)) {
            for (Path file :
                    paths.filter(path -> path.toString().endsWith(suffix)).toList()) {
                texts.add(Files.readString(file));
            }
        }
        return texts;
    }

    private static String squeeze(String code) {
        return code.replaceAll("\\s", "");
    }
}
