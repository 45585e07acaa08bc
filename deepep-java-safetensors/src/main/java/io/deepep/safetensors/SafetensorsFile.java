package io.deepep.safetensors;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.json.JsonMapper;
import io.deepep.DataType;
import io.deepep.Tensor;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * A safetensors file that is mapped into memory for reading. Opening it checks the header against the size of the
 * file, and reads no tensor. Any thread that may use its arena may use it. The format is:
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
    private final long dataOffset;
    private final MemorySegment data;
    private final Map<String, Entry> entries = new LinkedHashMap<>();

    private SafetensorsFile(Path path, MemorySegment file, Arena arena) throws IOException {
        this.path = path;
        this.arena = arena;
        long headerBytes = headerBytes(file);
        dataOffset = Long.BYTES + headerBytes;
        data = file.asSlice(dataOffset);
        parseHeader(file.asSlice(Long.BYTES, headerBytes)).properties().stream()
                .filter(property -> !property.getKey().equals("__metadata__"))
                .map(property -> parseEntry(property.getKey(), property.getValue()))
                .sorted(Comparator.comparingLong(Entry::begin))
                .forEach(this::add);
    }

    /**
     * Opens a file, which can be read until {@code arena} is closed, as can its tensors.
     *
     * @throws SafetensorsException if the file cannot be read, is cut short, or has an invalid header
     */
    public static SafetensorsFile open(Path path, Arena arena) {
        if (Files.exists(path) && !Files.isRegularFile(path)) {
            throw new SafetensorsException("cannot read " + path + ": it is not a regular file");
        }
        try (FileChannel channel = FileChannel.open(path)) {
            return new SafetensorsFile(
                    path, channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), arena), arena);
        } catch (IOException e) {
            throw new SafetensorsException("cannot read " + path, e);
        }
    }

    /** Returns the names of the tensors, in the order of their data in the file. */
    public Set<String> names() {
        return Collections.unmodifiableSet(entries.keySet());
    }

    /**
     * Returns the type and the shape of a tensor.
     *
     * @throws SafetensorsException if the file has no tensor of that name
     */
    public TensorInfo info(String name) {
        return entry(name).info();
    }

    /**
     * Returns a read-only host tensor. A vector becomes one column, and a scalar one element. With more axes, the last
     * gives the columns and the others together give the rows. The tensor views the mapped file, unless its elements are
     * misaligned there, in which case they are copied into the arena.
     *
     * @throws SafetensorsException if the file has no tensor of that name, if its type is not a {@link DataType}, or if
     *     it has more rows or columns than an {@code int} can count
     */
    public Tensor tensor(String name) {
        TensorInfo info = info(name);
        DataType type = info.type()
                .orElseThrow(() -> invalid("tensor %s is %s, but must be one of %s"
                        .formatted(name, info.dtype(), List.of(DataType.values()))));
        if (Math.max(info.rows(), info.columns()) > Integer.MAX_VALUE) {
            throw invalid("tensor %s has shape %s, but may have at most %d rows and as many columns"
                    .formatted(name, info.shape(), Integer.MAX_VALUE));
        }
        MemorySegment bytes = bytes(name);
        if (bytes.address() % type.bytes() != 0) {
            bytes = arena.allocate(bytes.byteSize(), type.bytes())
                    .copyFrom(bytes)
                    .asReadOnly();
        }
        return Tensor.of(bytes, type, (int) info.rows(), (int) info.columns());
    }

    /**
     * Returns a read-only view of a tensor's bytes in the mapped file, which may have any alignment.
     *
     * @throws SafetensorsException if the file has no tensor of that name
     */
    public MemorySegment bytes(String name) {
        Entry entry = entry(name);
        return data.asSlice(entry.begin(), entry.end() - entry.begin());
    }

    /**
     * Returns the position in the file of a tensor's first byte.
     *
     * @throws SafetensorsException if the file has no tensor of that name
     */
    public long offset(String name) {
        return dataOffset + entry(name).begin();
    }

    /**
     * Returns an exception that names this file, for a caller that finds fault with its content. The reason may quote
     * names from the file.
     */
    public SafetensorsException invalid(String reason) {
        return new SafetensorsException(path, reason);
    }

    private Entry entry(String name) {
        Entry entry = entries.get(name);
        if (entry == null) {
            throw invalid("tensor " + name + " is missing");
        }
        return entry;
    }

    private long headerBytes(MemorySegment file) {
        if (file.byteSize() <= Long.BYTES) {
            throw invalid("cut short, or not a safetensors file: it has only %d bytes".formatted(file.byteSize()));
        }
        long bytes = file.get(LENGTH, 0);
        if (bytes < 0 || bytes > MAX_HEADER_BYTES) {
            throw invalid("not a safetensors file: its first 8 bytes give a header of %s bytes, and the limit is %d"
                    .formatted(Long.toUnsignedString(bytes), MAX_HEADER_BYTES));
        }
        if (Long.BYTES + bytes > file.byteSize()) {
            throw invalid("cut short in its header, which ends at byte %d of a file of %d bytes"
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
                throw invalid("not a safetensors file: its header is not a JSON object");
            }
            return header;
        } catch (JacksonException e) {
            throw invalid("not a safetensors file: its header is not valid JSON: " + e.getOriginalMessage());
        }
    }

    private Entry parseEntry(String name, JsonNode node) {
        if (!node.path("dtype").isTextual()) {
            throw invalid("tensor " + name + " has no dtype");
        }
        var info = new TensorInfo(name, node.path("dtype").asText(), sizes(name, node, "shape"));
        List<Long> offsets = sizes(name, node, "data_offsets");
        if (offsets.size() != 2 || offsets.get(0) > offsets.get(1)) {
            throw invalid("tensor %s has data_offsets %s, but needs [begin, end]".formatted(name, offsets));
        }
        return new Entry(info, offsets.get(0), offsets.get(1));
    }

    private List<Long> sizes(String name, JsonNode node, String field) {
        JsonNode list = node.path(field);
        if (!list.isArray() || !list.valueStream().allMatch(SafetensorsFile::isSize)) {
            throw invalid("tensor %s has %s %s, but needs a list of whole numbers from 0 up"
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
            throw invalid("tensor %s is %s %s, which takes %d bytes, but its data_offsets span %d"
                    .formatted(info.name(), info.dtype(), info.shape(), info.bytes(), stored));
        }
        if (entry.end() > data.byteSize()) {
            throw invalid("cut short in tensor %s, which ends at byte %d of the data, but there are only %d"
                    .formatted(info.name(), entry.end(), data.byteSize()));
        }
        entries.put(info.name(), entry);
    }
}
