package io.deepep.cli.doctor;

import io.deepep.cli.doctor.Facts.Cuda;
import io.deepep.cli.doctor.Facts.FailedProbe;
import io.deepep.cli.doctor.Facts.Jvm;
import io.deepep.cli.ranks.RanksAs;
import io.deepep.cli.support.CliException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;

/** Gathers the facts of this machine. A probe that fails becomes one of them. */
final class Examination {
    static final String DRIVER = "the NVIDIA driver";

    private final Guard guard;
    private final List<FailedProbe> failures = new ArrayList<>();

    Examination(Guard guard) {
        this.guard = guard;
    }

    Facts gather() throws InterruptedException {
        Jvm jvm = HostProbes.jvm();
        Cuda cuda = askDriver();
        return new Facts(
                jvm,
                HostProbes.host(SystemFiles.REAL, System.getenv()),
                attempt("shared memory", HostProbes::sharedMemory),
                attempt("the network interfaces", HostProbes::interfaces),
                attempt("the launcher", HostProbes::launcher),
                cuda,
                CopyPlan.carryOut(cuda == null ? List.of() : cuda.usableGpus(), new CopyRunner(guard)),
                List.copyOf(failures));
    }

    private @Nullable Cuda askDriver() throws InterruptedException {
        List<Cuda> answers = new CopyOnWriteArrayList<>();
        try {
            guard.run(1, RanksAs.PROCESSES, new CudaJob(), answers::add);
            return answers.getFirst();
        } catch (CliException e) {
            note(DRIVER, e);
            return null;
        }
    }

    private <T> @Nullable T attempt(String subject, Callable<T> probe) throws InterruptedException {
        try {
            return guard.call(probe);
        } catch (CliException e) {
            note(subject, e);
            return null;
        }
    }

    private void note(String subject, CliException failure) {
        failures.add(new FailedProbe(subject, String.valueOf(failure.getMessage())));
    }
}
