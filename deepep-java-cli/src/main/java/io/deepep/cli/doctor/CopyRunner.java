package io.deepep.cli.doctor;

import io.deepep.cli.doctor.Copy.Link;
import io.deepep.cli.doctor.CopyJob.Arrivals;
import io.deepep.cli.ranks.RanksAs;
import io.deepep.cli.support.CliException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ThreadLocalRandom;

/** Makes test copies in real groups. */
record CopyRunner(Guard guard) implements CopyPlan.Runner {
    private static final int SALTS = 1 << 20;

    @Override
    public List<Copy> run(List<Trial> trials) throws InterruptedException {
        List<Arrivals> arrivals = new CopyOnWriteArrayList<>();
        String error = "the ranks ended without a result";
        try {
            start(trials, arrivals);
        } catch (CliException e) {
            error = String.valueOf(e.getMessage());
        }
        List<Copy> copies = new ArrayList<>();
        for (Trial trial : trials) {
            List<Link> links = linksOf(trial, arrivals);
            if (links.size() < trial.ranks() * trial.ranks()) {
                copies.add(Copy.failed(trial, error));
                break;
            }
            copies.add(new Copy(trial, links, null));
        }
        return copies;
    }

    private void start(List<Trial> trials, List<Arrivals> arrivals) throws InterruptedException {
        Trial first = trials.getFirst();
        var job = new CopyJob(List.copyOf(trials), ThreadLocalRandom.current().nextInt(SALTS), guard.timeout());
        if (first.onGpusAs(RanksAs.THREADS)) {
            guard.runInChild(first.ranks(), job, arrivals::add);
        } else {
            guard.run(first.ranks(), first.ranksAs(), job, arrivals::add);
        }
    }

    private static List<Link> linksOf(Trial trial, List<Arrivals> arrivals) {
        return arrivals.stream()
                .filter(arrived -> arrived.trial().equals(trial))
                .flatMap(arrived -> arrived.links().stream())
                .sorted(Comparator.comparingInt(Link::from).thenComparingInt(Link::to))
                .toList();
    }
}
