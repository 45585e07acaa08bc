package io.deepep.cli.safetensors;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.json.JsonMapper;
import io.deepep.DataType;
import io.deepep.Tensor;
import io.deepep.cli.support.CliException;
import io.deepep.cli.support.Text;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * A mapped safetensors file whose header has been checked against its size.
 *
 * <pre>
 * | N: 8 bytes, little-endian | header: N bytes of JSON | data |
 * header: {"NAME": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [BEGIN, END]}, ..., "__metadata__": {...}}
 * </pre>
 */
public final class SafetensorsFile {
    private static final int MAX_HEADER_BYTES = 100_000_000;
    private static final ValueLayout.OfLong LENGTH = ValueLayout.JAVA_LONG.withOrder(ByteOrder.LITTLE_ENDIAN);

    private record Entry(TensorInfo info, long begin, long end) {}

    private final Path path;
    private final Arena arena;
    private final MemorySegment data;
    private final Map<String, Entry> entries = new LinkedHashMap<>();

    private SafetensorsFile(Path path, MemorySegment file, Arena arena) throws IOException {
        this.path = path;
        this.arena = arena;
        long headerBytes = headerBytes(file);
        data = file.asSlice(Long.BYTES + headerBytes);
        parseHeader(file.asSlice(Long.BYTES, headerBytes)).properties().stream()
                .filter(property -> !property.getKey().equals("__metadata__"))
                .map(property -> parseEntry(property.getKey(), property.getValue()))
                .sorted(Comparator.comparingLong(Entry::begin))
                .forEach(this::add);
    }

    /** The file and its tensors can be read until {@code arena} is closed. */
    public static SafetensorsFile open(Path path, Arena arena) {
        if (Files.exists(path) && !Files.isRegularFile(path)) {
            throw new CliException("cannot read " + path + ": it is not a regular file");
        }
        try (FileChannel channel = FileChannel.open(path)) {
            return new SafetensorsFile(
                    path, channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), arena), arena);
        } catch (IOException e) {
            throw new CliException("cannot read " + path, e);
        }
    }

    public Set<String> names() {
        return entries.keySet();
    }

    public TensorInfo info(String name) {
        return entry(name).info();
    }

    /** A matrix, or a vector as one column. It is copied only if the file leaves it misaligned. */
    public Tensor tensor(String name) {
        Entry entry = entry(name);
        DataType type = entry.info().type().orElseThrow();
        List<Long> shape = entry.info().shape();
        MemorySegment bytes = data.asSlice(entry.begin(), entry.end() - entry.begin());
        if (bytes.address() % type.bytes() != 0) {
            bytes = arena.allocate(bytes.byteSize(), type.bytes()).copyFrom(bytes);
        }
        int columns = shape.size() == 1 ? 1 : Math.toIntExact(shape.get(1));
        return Tensor.of(bytes, type, Math.toIntExact(shape.getFirst()), columns);
    }

    /** An error about this file's content. */
    public CliException fault(String cause) {
        return new CliException(path + ": " + Text.printable(cause));
    }

    private Entry entry(String name) {
        Entry entry = entries.get(name);
        if (entry == null) {
            throw fault("tensor " + name + " is missing");
        }
        return entry;
    }

    private long headerBytes(MemorySegment file) {
        if (file.byteSize() <= Long.BYTES) {
            throw fault("cut short, or not a safetensors file: it has only %d bytes".formatted(file.byteSize()));
        }
        long bytes = file.get(LENGTH, 0);
        if (bytes < 0 || bytes > MAX_HEADER_BYTES) {
            throw fault("not a safetensors file: its first 8 bytes give a header of %s bytes, and the limit is %d"
                    .formatted(Long.toUnsignedString(bytes), MAX_HEADER_BYTES));
        }
        if (Long.BYTES + bytes > file.byteSize()) {
            throw fault("cut short in its header, which ends at byte %d of a file of %d bytes"
                    .formatted(Long.BYTES + bytes, file.byteSize()));
        }
        return bytes;
    }

    private JsonNode parseHeader(MemorySegment json) throws IOException {
        try {
            JsonNode header = JsonMapper.builder()
                    .enable(StreamReadFeature.STRICT_DUPLICATE_DETECTION)
                    .build()
                    .readTree(json.toArray(ValueLayout.JAVA_BYTE));
            if (!header.isObject()) {
                throw fault("not a safetensors file: its header is not a JSON object");
            }
            return header;
        } catch (JacksonException e) {
            throw fault("not a safetensors file: its header is not valid JSON: " + e.getOriginalMessage());
        }
    }

    private Entry parseEntry(String name, JsonNode node) {
        if (!node.path("dtype").isTextual()) {
            throw fault("tensor " + name + " has no dtype");
        }
        var info = new TensorInfo(name, node.path("dtype").asText(), sizes(name, node, "shape"));
        List<Long> offsets = sizes(name, node, "data_offsets");
        if (offsets.size() != 2 || offsets.get(0) > offsets.get(1)) {
            throw fault("tensor %s has data_offsets %s, but needs [begin, end]".formatted(name, offsets));
        }
        return new Entry(info, offsets.get(0), offsets.get(1));
    }

    private List<Long> sizes(String name, JsonNode node, String field) {
        JsonNode list = node.path(field);
        if (!list.isArray() || !list.valueStream().allMatch(SafetensorsFile::isSize)) {
            throw fault("tensor %s has %s %s, but needs a list of whole numbers from 0 up"
                    .formatted(name, field, node.get(field)));
        }
        return list.valueStream().map(JsonNode::asLong).toList();
    }

    private static boolean isSize(JsonNode node) {
        return node.isIntegralNumber() && node.canConvertToLong() && node.asLong() >= 0;
    }

    private void add(Entry entry) {
        TensorInfo info = entry.info();
        long stored = entry.end() - entry.begin();
        if (info.type().isPresent() && info.bytes() != stored) {
            throw fault("tensor %s is %s %s, which takes %d bytes, but its data_offsets span %d"
                    .formatted(info.name(), info.dtype(), info.shape(), info.bytes(), stored));
        }
        if (entry.end() > data.byteSize()) {
            throw fault("cut short in tensor %s, which ends at byte %d of the data, but there are only %d"
                    .formatted(info.name(), entry.end(), data.byteSize()));
        }
        entries.put(info.name(), entry);
    }
}
