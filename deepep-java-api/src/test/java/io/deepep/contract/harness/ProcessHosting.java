package io.deepep.contract.harness;

import io.deepep.Rendezvous;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.UUID;

/** Ranks as worker JVMs, which meet on loopback. */
final class ProcessHosting implements Hosting {
    private final Job job;
    private final List<Worker> workers;
    private final InetSocketAddress root;
    private final String secret = UUID.randomUUID().toString();

    ProcessHosting(Job job) {
        this.job = job;
        workers = job.hosts() == null
                ? job.workers().first(job.ranks())
                : job.hosts().workers();
        root = job.hosts() == null ? Rendezvous.freeLocalRoot() : job.hosts().root();
    }

    @Override
    public void run(int rank, Script<Seat> script, Meeting meeting) throws Exception {
        Worker worker = workers.get(rank);
        boolean reusable = false;
        try {
            Wire wire = worker.connection();
            wire.send(new WorkerMain.Assignment(job, rank, root, secret, script));
            reusable = serve(rank, worker, wire, meeting);
        } catch (IOException e) {
            throw new IOException("lost the connection to a worker that " + worker.state(), e);
        } finally {
            if (!reusable) {
                worker.kill();
            }
        }
    }

    /** Returns whether the worker lives on. */
    private boolean serve(int rank, Worker worker, Wire wire, Meeting meeting) throws Exception {
        while (true) {
            Request request = (Request) wire.receive();
            if (request instanceof Request.Done) {
                return true;
            }
            if (request instanceof Request.Suffer suffer) {
                wire.send(null);
                Thread.sleep(suffer.delay());
                worker.inflict(suffer.fate());
                meeting.countFault();
                meeting.leaveAndAwaitAll(rank);
                return false;
            }
            if (request instanceof Request.Lapse lapse) {
                wire.send(null);
                Thread.sleep(lapse.delay());
                setPresent(rank, lapse.fate(), false);
                meeting.countFault();
            } else if (request instanceof Request.Restore restore) {
                setPresent(restore.rank(), restore.fate(), true);
                wire.send(null);
            } else {
                wire.send(request.answer(rank, meeting));
            }
            if (request instanceof Request.Fail) {
                continueAll();
            }
        }
    }

    private void setPresent(int rank, Fate fate, boolean present) throws Exception {
        if (fate == Fate.CUT_OFF) {
            job.hosts().links().setUp(rank, present);
        } else if (fate == Fate.STOPPED && present) {
            workers.get(rank).resume();
        } else if (fate == Fate.STOPPED) {
            workers.get(rank).inflict(fate);
        }
    }

    /** After a failure nobody would restore a rank that has lapsed. */
    private void continueAll() {
        for (Worker worker : workers) {
            if (worker.isAlive()) {
                worker.resume();
            }
        }
    }

    @Override
    public void cancel() {
        workers.forEach(Worker::kill);
    }
}
