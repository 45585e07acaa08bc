package io.deepep.cli.doctor;

import io.deepep.Network.Transport;
import java.util.ArrayList;
import java.util.List;

/** Chooses the test copies. One group covers all pairs of GPUs; smaller ones follow only to find out why it failed. */
final class CopyPlan {
    /** Each may wait out a deadline, and they seldom differ in their cause. */
    private static final int MOST_FAILED_PAIRS = 3;

    /** UCX is last, since it is often missing, and what follows a failure needs new processes. */
    private static final List<Trial> BETWEEN_PROCESSES = List.of(
            Trial.CPU_PROCESSES, Trial.over(Transport.SHM), Trial.over(Transport.TCP), Trial.over(Transport.UCX));

    interface Runner {
        /** Runs trials in turn on the same ranks, up to and including the first that ends in an error. */
        List<Copy> run(List<Trial> trials) throws InterruptedException;
    }

    private final Runner runner;
    private final List<Copy> copies = new ArrayList<>();

    private CopyPlan(Runner runner) {
        this.runner = runner;
    }

    /** Leaves out the copies that an earlier failure dooms. */
    static List<Copy> carryOut(List<Integer> gpus, Runner runner) throws InterruptedException {
        var plan = new CopyPlan(runner);
        if (plan.run(Trial.CPU_THREADS).error() == null) {
            boolean processesWork = plan.tryProcesses();
            if (!gpus.isEmpty()) {
                plan.tryGpus(gpus, processesWork);
            }
        }
        return List.copyOf(plan.copies);
    }

    private boolean tryProcesses() throws InterruptedException {
        List<Copy> done = new ArrayList<>(runner.run(BETWEEN_PROCESSES));
        boolean work = done.getFirst().error() == null;
        while (work && done.size() < BETWEEN_PROCESSES.size()) {
            done.addAll(runner.run(BETWEEN_PROCESSES.subList(done.size(), BETWEEN_PROCESSES.size())));
        }
        copies.addAll(done);
        return work;
    }

    private void tryGpus(List<Integer> gpus, boolean processesWork) throws InterruptedException {
        Copy all = run(Trial.threads(gpus));
        if (all.passed() && processesWork) {
            run(Trial.processes(gpus));
        } else if (all.error() != null && gpus.size() > 1) {
            List<Integer> sound = tryEachAlone(gpus);
            if (gpus.size() > 2) {
                tryPairs(sound);
            }
        }
    }

    private List<Integer> tryEachAlone(List<Integer> gpus) throws InterruptedException {
        List<Integer> sound = new ArrayList<>();
        for (int gpu : gpus) {
            if (run(Trial.threads(List.of(gpu))).passed()) {
                sound.add(gpu);
            }
        }
        return sound;
    }

    private void tryPairs(List<Integer> gpus) throws InterruptedException {
        int failed = 0;
        for (int first = 0; first < gpus.size(); first++) {
            for (int second = first + 1; second < gpus.size() && failed < MOST_FAILED_PAIRS; second++) {
                failed += run(Trial.threads(List.of(gpus.get(first), gpus.get(second))))
                                .passed()
                        ? 0
                        : 1;
            }
        }
    }

    private Copy run(Trial trial) throws InterruptedException {
        Copy copy = runner.run(List.of(trial)).getFirst();
        copies.add(copy);
        return copy;
    }
}
