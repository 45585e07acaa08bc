package io.deepep.cli.bench;

import com.univocity.parsers.common.ParsingContext;
import com.univocity.parsers.common.TextParsingException;
import com.univocity.parsers.common.processor.AbstractRowProcessor;
import com.univocity.parsers.csv.CsvParser;
import com.univocity.parsers.csv.CsvParserSettings;
import io.deepep.MoeConfig;
import io.deepep.cli.support.CliException;
import java.io.IOException;
import java.io.StringReader;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.SequencedMap;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.apache.commons.io.input.XmlStreamReader;

/** A CSV file with a count for each layer and expert. */
final class LoadFile {
    private static final List<String> COLUMNS = List.of("layer", "expert", "count");

    /** The counts of the most experts still add up to a long. */
    private static final long MOST_COUNT = 1_000_000_000_000_000L;

    /** Also as programs write floats. Not {@code 12.000}, which is twelve thousand in much of the world. */
    private static final Pattern NUMBER = Pattern.compile("(?!\\d+\\.\\d{3}$)\\d+(\\.\\d+)?(e[+-]?\\d{1,2})?");

    private record Row(long line, List<String> cells) {}

    private final Path file;
    private final SequencedMap<Integer, Map<Integer, Long>> layers = new LinkedHashMap<>();
    private int experts;

    private LoadFile(Path file) {
        this.file = file;
    }

    /** The layer asked for, or the file's first. */
    static ExpertLoad read(Path file, Optional<Integer> layer) {
        var loads = new LoadFile(file);
        loads.addAll(parse(file));
        return loads.layer(layer.orElse(loads.layers.firstEntry().getKey()));
    }

    /** The rows that are not empty, in lower case. */
    private static List<Row> parse(Path file) {
        List<Row> rows = new ArrayList<>();
        var settings = settings();
        settings.setProcessor(new AbstractRowProcessor() {
            @Override
            public void rowProcessed(String[] cells, ParsingContext context) {
                List<String> plain = Arrays.stream(cells)
                        .map(cell -> cell.strip().toLowerCase(Locale.ROOT))
                        .toList();
                if (!plain.stream().allMatch(String::isEmpty)) {
                    rows.add(new Row(context.currentLine(), plain));
                }
            }
        });
        try {
            new CsvParser(settings).parse(new StringReader(text(file)));
        } catch (TextParsingException e) {
            throw new CliException("%s, line %d: not CSV, which has at most %d cells in a row, of %d characters each"
                    .formatted(file, e.getLineIndex() + 1, settings.getMaxColumns(), settings.getMaxCharsPerColumn()));
        }
        return rows;
    }

    private static CsvParserSettings settings() {
        var settings = new CsvParserSettings();
        settings.setDelimiterDetectionEnabled(true, ',', ';', '\t', '|');
        settings.getFormat().setLineSeparator("\n");
        settings.setCommentProcessingEnabled(false); // A spreadsheet's #N/A is no comment.
        settings.setNullValue("");
        settings.setEmptyValue("");
        return settings;
    }

    /** Decoded by its byte-order mark or else as UTF-8, as XML is, and with every line ending in a line feed. */
    private static String text(Path file) {
        try (var reader = XmlStreamReader.builder().setPath(file).get()) {
            return String.join("\n", reader.readAllLines()) + "\n";
        } catch (IOException e) {
            throw new CliException("cannot read " + file, e);
        }
    }

    private void addAll(List<Row> rows) {
        List<Row> table = rows.stream()
                .dropWhile(row -> !row.cells().containsAll(COLUMNS))
                .toList();
        if (table.isEmpty() && !rows.isEmpty()) {
            throw error(
                    rows.getFirst(),
                    "the header is %s, but must name the columns layer, expert and count"
                            .formatted(quote(String.join(",", rows.getFirst().cells()))));
        }
        if (table.size() < 2) {
            throw new CliException(file + " has no counts: it needs rows of layer, expert and count under a header");
        }
        table.stream().skip(1).forEach(row -> add(row, table.getFirst().cells()));
    }

    private void add(Row row, List<String> header) {
        if (!row.cells().stream().skip(header.size()).allMatch(String::isEmpty)) {
            throw error(
                    row,
                    "it has %d cells, but the header has %d"
                            .formatted(row.cells().size(), header.size()));
        }
        int layer = (int) number(row, header, "layer", Integer.MAX_VALUE);
        int expert = (int) number(row, header, "expert", MoeConfig.MAX_EXPERTS - 1);
        long count = number(row, header, "count", MOST_COUNT);
        if (layers.computeIfAbsent(layer, _ -> new TreeMap<>()).put(expert, count) != null) {
            throw error(row, "expert %d of layer %d comes again, but may have only one row".formatted(expert, layer));
        }
        experts = Math.max(experts, expert + 1);
    }

    private long number(Row row, List<String> header, String column, long most) {
        int index = header.indexOf(column);
        String text = index < row.cells().size() ? row.cells().get(index) : "";
        if (NUMBER.matcher(text).matches()) {
            BigDecimal value = new BigDecimal(text).stripTrailingZeros();
            if (value.scale() <= 0 && value.compareTo(BigDecimal.valueOf(most)) <= 0) {
                return value.longValueExact();
            }
        }
        throw error(
                row,
                "%s is %s, but must be a whole number from 0 to %d, with no thousands separator"
                        .formatted(column, quote(text), most));
    }

    private ExpertLoad layer(int layer) {
        Map<Integer, Long> counts = layers.get(layer);
        if (counts == null) {
            throw new CliException("--layer is %d, but %s has the layers %s".formatted(layer, file, layers.keySet()));
        }
        if (Collections.max(counts.values()) == 0) {
            throw new CliException("%s: every count of layer %d is 0, but one must be positive".formatted(file, layer));
        }
        List<Long> all = IntStream.range(0, experts)
                .mapToObj(expert -> counts.getOrDefault(expert, 0L))
                .toList();
        return new ExpertLoad(file.toString(), layer, all);
    }

    private CliException error(Row row, String problem) {
        return new CliException("%s, line %d: %s".formatted(file, row.line(), problem));
    }

    /** Short and printable, whatever the file holds. */
    private static String quote(String text) {
        return "'%.60s'".formatted(text.replaceAll("\\p{C}", "?"));
    }
}
