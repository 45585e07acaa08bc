package io.deepep.cli.doctor;

import io.deepep.cli.ranks.Rank;
import io.deepep.cli.ranks.RankJob;
import io.deepep.cli.ranks.Ranks;
import io.deepep.cli.ranks.RanksAs;
import io.deepep.cli.support.CliException;
import io.deepep.cli.support.Text;
import java.io.Serializable;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;

/** Runs work that may throw, hang or crash its JVM. Each of those ends as a {@link CliException}, in bounded time. */
record Guard(Duration timeout) {
    private static final Duration TO_STOP_CHILDREN = Duration.ofSeconds(7);

    <T> T call(Callable<T> work) throws InterruptedException {
        var task = new FutureTask<>(work);
        Thread thread = Thread.ofPlatform().name("deepep-doctor").daemon().start(task);
        try {
            return task.get(timeout.toNanos(), TimeUnit.NANOSECONDS);
        } catch (ExecutionException e) {
            throw new CliException(CliException.describe(Objects.requireNonNullElse(e.getCause(), e)));
        } catch (TimeoutException e) {
            thread.interrupt();
            thread.join(TO_STOP_CHILDREN);
            throw new CliException("no answer in %s s".formatted(Text.number(timeout.toMillis() / 1e3, 1)));
        }
    }

    <R extends Serializable> void run(int ranks, RanksAs kind, RankJob<R> job, Consumer<R> reports)
            throws InterruptedException {
        call(() -> {
            new Ranks(ranks, kind, timeout).run(job, reports);
            return true;
        });
    }

    /** For ranks that are threads and call the driver: its crash, or a spoilt context, ends with the child. */
    <R extends Serializable> void runInChild(int threads, RankJob<R> job, Consumer<R> reports)
            throws InterruptedException {
        run(1, RanksAs.PROCESSES, new Threads<>(threads, job, timeout), reports);
    }

    private record Threads<R extends Serializable>(int count, RankJob<R> job, Duration timeout) implements RankJob<R> {
        @Override
        public void run(Rank<R> child) {
            try {
                new Ranks(count, RanksAs.THREADS, timeout).run(job, child::report);
            } catch (InterruptedException e) {
                throw new CancellationException("interrupted while waiting for the ranks");
            }
        }
    }
}
