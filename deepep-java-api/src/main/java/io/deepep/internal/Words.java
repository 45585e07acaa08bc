package io.deepep.internal;

import java.nio.charset.StandardCharsets;
import java.util.List;

/** The messages that ranks gather while joining: strings in UTF-8, with a zero byte between them. */
final class Words {
    private static final String SEPARATOR = "\0";

    private Words() {}

    static byte[] encode(List<String> words) {
        return join(words).getBytes(StandardCharsets.UTF_8);
    }

    static String join(List<String> words) {
        return String.join(SEPARATOR, words);
    }

    static List<String> decode(byte[] message) {
        return split(new String(message, StandardCharsets.UTF_8));
    }

    static List<String> split(String text) {
        return List.of(text.split(SEPARATOR, -1));
    }
}
