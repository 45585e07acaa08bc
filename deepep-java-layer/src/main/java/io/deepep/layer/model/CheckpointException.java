package io.deepep.layer.model;

import java.io.IOException;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.FileSystemException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Reports that weights cannot be loaded or saved. The message names the file and the cause. If a call on a group throws
 * it, then every rank gets the same message, and the group stays usable.
 */
public final class CheckpointException extends RuntimeException {
    private static final long serialVersionUID = 1;
    private static final int MAX_CHARS = 1000;

    /** Creates an exception. The message may quote a file, so it is shortened and loses its control characters. */
    public CheckpointException(String message, @Nullable Throwable cause) {
        super(shortened(message).replaceAll("\\p{C}", "?"), cause);
    }

    CheckpointException(Path file, String reason) {
        this(file + ": " + reason, null);
    }

    static CheckpointException cannot(String verb, Path file, IOException cause) {
        String reason = switch (cause) {
            case NoSuchFileException _ -> "no such file or folder";
            case FileAlreadyExistsException taken -> taken.getFile() + " is a file that exists already";
            case AccessDeniedException _ -> "permission denied";
            case FileSystemException other -> other.getReason();
            default -> cause.getMessage();
        };
        return new CheckpointException(
                "cannot %s %s: %s".formatted(verb, file, Objects.requireNonNullElse(reason, cause)), cause);
    }

    private static String shortened(String text) {
        int half = MAX_CHARS / 2;
        return text.length() <= MAX_CHARS
                ? text
                : text.substring(0, half) + " ... " + text.substring(text.length() - half);
    }
}
