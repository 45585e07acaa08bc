package io.deepep.contract.harness;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.util.List;
import java.util.UUID;

/** Ranks as worker JVMs, which meet on loopback. */
final class ProcessHosting implements Hosting {
    private final Job job;
    private final List<Worker> workers;
    private final InetSocketAddress root = freeLoopbackAddress();
    private final String secret = UUID.randomUUID().toString();

    ProcessHosting(Job job) {
        this.job = job;
        this.workers = job.workers().first(job.ranks());
    }

    @Override
    public void run(int rank, Script<Seat> script, Meeting meeting) throws Exception {
        Worker worker = workers.get(rank);
        boolean reusable = false;
        try {
            Wire wire = worker.connection();
            wire.send(new WorkerMain.Assignment(job, rank, root, secret, script));
            reusable = serve(rank, worker, wire, meeting);
        } finally {
            if (!reusable) {
                worker.kill();
            }
        }
    }

    /** Returns whether the worker lives on. */
    private static boolean serve(int rank, Worker worker, Wire wire, Meeting meeting) throws Exception {
        while (true) {
            Request request = (Request) wire.receive();
            if (request instanceof Request.Done) {
                return true;
            }
            if (request instanceof Request.Suffer suffer) {
                wire.send(null);
                Thread.sleep(suffer.delay());
                worker.inflict(suffer.fate());
                meeting.leaveAndAwaitAll(rank);
                return false;
            }
            wire.send(request.answer(rank, meeting));
        }
    }

    @Override
    public void cancel() {
        workers.forEach(Worker::kill);
    }

    private static InetSocketAddress freeLoopbackAddress() {
        try (var socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return new InetSocketAddress(InetAddress.getLoopbackAddress(), socket.getLocalPort());
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
