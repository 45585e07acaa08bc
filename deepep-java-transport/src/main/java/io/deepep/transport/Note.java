package io.deepep.transport;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.deepep.transport.Roll.Holder;
import io.deepep.transport.Roll.Standing;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** What ranks leave at each other's doors: lines of text, the first of which names the kind. */
sealed interface Note {
    /** Only finds out whether the door is there. */
    record Knock() implements Note {}

    /** A member wants a new group, which can meet at its venue. It repeats this until there is a proposal. */
    record Ready(int rank, String door, String venue, long roll, boolean outOfPatience) implements Note {}

    /** A new process or thread wants a rank's place. It repeats this too. */
    record Application(int rank, String door, String venue) implements Note {}

    /** The next group, and the venue of its lowest rank. */
    record Proposal(int leader, String venue, List<Integer> newcomers, Roll roll) implements Note {}

    default byte[] encode() {
        Stream<?> lines = switch (this) {
            case Knock() -> Stream.of("knock");
            case Ready(int rank, String door, String venue, long roll, boolean outOfPatience) ->
                Stream.of("ready", rank, door, venue, roll, outOfPatience);
            case Application(int rank, String door, String venue) -> Stream.of("application", rank, door, venue);
            case Proposal(int leader, String venue, List<Integer> newcomers, Roll roll) ->
                Stream.concat(
                        Stream.of("proposal", leader, venue, join(newcomers.stream(), " "), roll.number()),
                        roll.holders().stream().map(holder -> holder.standing().ordinal() + holder.door()));
        };
        return join(lines, "\n").getBytes(UTF_8);
    }

    /** Throws a {@link RuntimeException} for bytes that are no note. */
    static Note decode(byte[] bytes) {
        List<String> lines = new String(bytes, UTF_8).lines().toList();
        return switch (lines.getFirst()) {
            case "knock" -> new Knock();
            case "ready" ->
                new Ready(
                        Integer.parseInt(lines.get(1)),
                        lines.get(2),
                        lines.get(3),
                        Long.parseLong(lines.get(4)),
                        Boolean.parseBoolean(lines.get(5)));
            case "application" -> new Application(Integer.parseInt(lines.get(1)), lines.get(2), lines.get(3));
            case "proposal" ->
                new Proposal(
                        Integer.parseInt(lines.get(1)),
                        lines.get(2),
                        numbers(lines.get(3)),
                        new Roll(
                                Long.parseLong(lines.get(4)),
                                lines.stream().skip(5).map(Note::holder).toList()));
            default -> throw new IllegalArgumentException("No note starts with " + lines.getFirst());
        };
    }

    private static String join(Stream<?> parts, String separator) {
        return parts.map(String::valueOf).collect(Collectors.joining(separator));
    }

    private static List<Integer> numbers(String line) {
        return line.isEmpty()
                ? List.of()
                : Stream.of(line.split(" ", -1)).map(Integer::valueOf).toList();
    }

    private static Holder holder(String line) {
        return new Holder(line.substring(1), Standing.values()[line.charAt(0) - '0']);
    }
}
