package io.deepep.contract.cluster;

import io.deepep.ExpertGroup;
import io.deepep.Network;
import io.deepep.Rendezvous;
import io.deepep.contract.fixtures.RoundTrips;
import io.deepep.contract.system.Jvm;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.Security;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;

/**
 * Runs one rank under a launcher. Each argument is a step that forms a group, checks round trips and prints the nodes:
 * {@code job}, {@code strict}, {@code grow=INITIAL_RANKS}, {@code interface=NAME}, {@code subgroups=LETTERS} with a
 * name for each rank, or {@code
 * all-gather=FOLDER}.
 */
final class ClusterProgram {
    private static final String SECRET = UUID.randomUUID().toString();

    private ClusterProgram() {}

    static ProcessBuilder command(List<String> moreFlags, String... steps) {
        var flags = new ArrayList<>(Jvm.rankFlags());
        flags.addAll(moreFlags);
        ProcessBuilder builder = Jvm.command(flags, ClusterProgram.class, steps);
        builder.environment().keySet().removeIf(name -> name.matches("DEEPEP_.*|RANK|WORLD_SIZE"));
        builder.environment().put("DEEPEP_SECRET", SECRET);
        return builder;
    }

    public static void main(String[] steps) {
        // By default a name that has failed is not asked for again for ten seconds.
        Security.setProperty("networkaddress.cache.negative.ttl", "0");
        Rendezvous job = Rendezvous.fromEnvironment();
        System.out.println(job);
        for (String step : steps) {
            String[] words = step.split("=", 2);
            Network network = switch (words[0]) {
                case "interface" -> Network.automatic().withInterface(words[1]);
                case "strict" -> Network.automatic().withoutFallback();
                default -> Network.automatic();
            };
            Rendezvous rendezvous = switch (words[0]) {
                case "job", "grow", "interface", "strict" -> job;
                case "subgroups" -> job.subgroup("" + words[1].charAt(job.rank()), RoundTrips.TIMEOUT);
                case "all-gather" -> overFiles(job, Path.of(words[1]));
                default -> throw new IllegalArgumentException(step);
            };
            int initialRanks = words[0].equals("grow") ? Integer.parseInt(words[1]) : rendezvous.ranks();
            try (ExpertGroup group = RoundTrips.join(rendezvous, network, initialRanks)) {
                RoundTrips.check(group);
                System.out.println("%s: rank %d in %s".formatted(words[0], group.rank(), RoundTrips.nodes(group)));
            }
        }
    }

    private static Rendezvous overFiles(Rendezvous job, Path folder) {
        var rounds = new AtomicInteger();
        return Rendezvous.fromAllGather(mine -> {
            String round = "round" + rounds.getAndIncrement() + "-rank";
            publish(mine, folder.resolve(round + job.rank()));
            return IntStream.range(0, job.ranks())
                    .mapToObj(rank -> await(folder.resolve(round + rank)))
                    .toList();
        });
    }

    private static void publish(byte[] bytes, Path file) {
        try {
            Files.move(Files.write(Path.of(file + ".draft"), bytes), file);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static byte[] await(Path file) {
        for (long waited = 0; !Files.exists(file) && waited < RoundTrips.TIMEOUT.toMillis(); waited += 10) {
            LockSupport.parkNanos(10_000_000);
        }
        try {
            return Files.readAllBytes(file);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
