package io.deepep.layer.model;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.deepep.safetensors.SafetensorsException;
import io.deepep.safetensors.SafetensorsFile;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.Arena;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Arrays;

/** Opens a checkpoint's JSON and safetensors files, and explains why one cannot be used. */
final class CheckpointFiles {
    static final JsonMapper JSON = new JsonMapper();

    /** DeepSeek-V3's index has 9 MB. */
    private static final long MAX_JSON_BYTES = 64L << 20;

    private static final byte[] LFS_POINTER = "version https://git-lfs".getBytes(StandardCharsets.US_ASCII);

    private CheckpointFiles() {}

    static ObjectNode readJson(Path file) {
        try {
            requireContent(file);
            if (Files.size(file) > MAX_JSON_BYTES) {
                throw new CheckpointException(
                        file, "it has %d bytes, and the limit is %d".formatted(Files.size(file), MAX_JSON_BYTES));
            }
            // Python writes Infinity and NaN as bare words.
            ObjectReader reader = JSON.reader().with(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS);
            if (reader.readTree(Files.readAllBytes(file)) instanceof ObjectNode object) {
                return object;
            }
            throw new CheckpointException(file, "it is not a JSON object");
        } catch (JacksonException e) {
            throw new CheckpointException(file, "it is not valid JSON: " + e.getOriginalMessage());
        } catch (IOException e) {
            throw CheckpointException.cannot("read", file, e);
        }
    }

    static SafetensorsFile map(Path file, Arena arena) {
        try {
            requireContent(file);
            return SafetensorsFile.open(file, arena);
        } catch (IOException e) {
            throw CheckpointException.cannot("read", file, e);
        } catch (SafetensorsException e) {
            throw new CheckpointException(String.valueOf(e.getMessage()), e);
        }
    }

    static Path requireContent(Path file) throws IOException {
        if (Files.isSymbolicLink(file) && Files.notExists(file)) {
            throw new CheckpointException(
                    file, "it is a link to %s, and there is no such file".formatted(Files.readSymbolicLink(file)));
        }
        if (!Files.readAttributes(file, BasicFileAttributes.class).isRegularFile()) {
            throw new CheckpointException(file, "it is not a regular file");
        }
        try (InputStream in = Files.newInputStream(file)) {
            if (Arrays.equals(in.readNBytes(LFS_POINTER.length), LFS_POINTER)) {
                throw new CheckpointException(
                        file, "it is a Git LFS pointer, not the file itself; fetch that with 'git lfs pull'");
            }
        }
        return file;
    }
}
