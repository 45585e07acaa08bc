package io.deepep.cli.support;

import java.util.Locale;

/** Words and numbers as the commands print them, in any locale. */
public final class Text {
    private static final int LONGEST_EXCERPT = 400;

    private Text() {}

    /** A constant as it is typed in an option: {@code BY_RANK} is {@code by-rank}. */
    public static String spelling(Enum<?> constant) {
        return constant.name().toLowerCase(Locale.ROOT).replace('_', '-');
    }

    /** With thousands separators and a fixed number of decimals. */
    public static String number(double value, int decimals) {
        return String.format(Locale.ROOT, "%,." + decimals + "f", value);
    }

    /** For example {@code 1 rank} or {@code 4,096 tokens}. */
    public static String count(long count, String noun) {
        return number((double) count, 0) + " " + noun + (count == 1 ? "" : "s");
    }

    /** For a message that quotes a file: on one line, with nothing that a terminal would obey, and without its middle if long. */
    public static String printable(String text) {
        int half = LONGEST_EXCERPT / 2;
        String excerpt = text.length() <= LONGEST_EXCERPT
                ? text
                : text.substring(0, half) + " ... " + text.substring(text.length() - half);
        return excerpt.replaceAll("\\p{C}", "?");
    }

    public static String gibibytes(long bytes) {
        return number(bytes / 0x1p30, 1) + " GiB";
    }
}
