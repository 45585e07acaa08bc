package io.deepep.examples.server;

import static io.deepep.DataType.I32;
import static io.deepep.examples.server.ToyModel.EXPERTS;

import io.deepep.ExpertGroup;
import io.deepep.MoeConfig;
import io.deepep.MoeException;
import io.deepep.Placement;
import io.deepep.Tensor;
import java.io.PrintWriter;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;

/**
 * One rank's loop. No rank leads: each has requests of its own, and before every step all tell each other what work they
 * have. So an idle rank still lends its experts, an idle group never times out, and any rank may be the one that dies.
 */
final class Engine implements AutoCloseable {
    /** What becomes of the experts of a rank that is lost. */
    enum LostExperts {
        /** The survivors load them, so no answer changes. */
        RELOAD,
        /** Tokens go without them, as they must where the survivors have no room. Replies say so. */
        DROP
    }

    /** Any survivor may have to hold all experts. */
    static MoeConfig config(LostExperts choice) {
        return MoeConfig.builder()
                .dropLostSlots(choice == LostExperts.DROP)
                .experts(EXPERTS)
                .topK(ToyModel.TOP_K)
                .hidden(ToyModel.HIDDEN)
                .maxTokensPerRank(Prefill.MAX_ROWS)
                .maxExpertsPerRank(EXPERTS)
                .reserveLanes(Decoder.LANES, Decoder.LANE)
                .build();
    }

    /** How often an idle group asks for work, and so the longest that a request waits for idle ranks. */
    private static final long IDLE_MILLIS = 10;

    /** @param largestBatch the most sequences that this rank has decoded in one step */
    record Status(
            int rank,
            List<Integer> members,
            List<Integer> lostExperts,
            long prefillSteps,
            long decodeSteps,
            int largestBatch) {}

    private final ToyModel model;
    private final Scheduler scheduler;
    private final PrintWriter log;
    private ExpertGroup group;
    private long prefillSteps;
    private long decodeSteps;
    private int largestBatch;
    private volatile Status status;

    /** Takes over the group. */
    Engine(ExpertGroup group, ToyModel model, Scheduler scheduler, PrintWriter log) {
        this.group = group;
        this.model = model;
        this.scheduler = scheduler;
        this.log = log;
        status = new Status(group.rank(), group.members(), List.of(), 0, 0, 0);
    }

    /** Safe from any thread. */
    Status status() {
        return status;
    }

    /** Serves until the thread is interrupted, or the group fails for good. */
    void run(Duration timeout) throws InterruptedException {
        while (true) {
            try {
                serveInThisGroup(timeout);
            } catch (MoeException e) {
                if (Thread.interrupted()) {
                    throw new InterruptedException();
                }
                if (e.remedy() != MoeException.Remedy.RECOVER) {
                    throw e;
                }
                group = group.recover(timeout);
                log.println("Rank %s carries on with ranks %s, after: %s"
                        .formatted(group.rank(), group.members(), e.getMessage()));
            }
        }
    }

    private void serveInThisGroup(Duration timeout) throws InterruptedException {
        if (!group.config().dropsLostSlots()) {
            group.setPlacement(evenPlacement());
        }
        try (Layer layer = new Layer(group, model);
                Decoder decoder = new Decoder(group, layer)) {
            group.setTimeout(timeout); // Only now, since ranks take their own time to start.
            boolean busy = false;
            while (!Thread.interrupted()) {
                status = new Status(
                        group.rank(), group.members(), layer.lostExperts(), prefillSteps, decodeSteps, largestBatch);
                scheduler.refill(busy ? 0 : IDLE_MILLIS);
                busy = step(layer, decoder);
            }
            throw new InterruptedException();
        }
    }

    /** Spreads all experts over the members, those of lost ranks included. */
    private Placement evenPlacement() {
        long[] load = new long[EXPERTS];
        Arrays.fill(load, 1);
        return Placement.inOrder(EXPERTS, group.ranks()).rebalanced(load, 0, group.members());
    }

    /** Returns whether any rank had work. */
    private boolean step(Layer layer, Decoder decoder) {
        List<Sequence> prompts = scheduler.toPrefill();
        List<Sequence> running = scheduler.toDecode();
        int[] work = {prompts.size(), running.size()};
        Tensor counts = Tensor.of(MemorySegment.ofArray(work), I32, 1, work.length);
        group.sum(counts, counts);
        if (work[0] > 0) {
            Prefill.step(group, layer, prompts);
            prefillSteps++;
        }
        if (work[1] > 0) {
            decoder.step(running);
            decodeSteps++;
            largestBatch = Math.max(largestBatch, running.size());
        }
        return work[0] + work[1] > 0;
    }

    @Override
    public void close() {
        group.close();
    }
}
