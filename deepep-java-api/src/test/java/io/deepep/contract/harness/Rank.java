package io.deepep.contract.harness;

import io.deepep.ExpertGroup;
import io.deepep.contract.reference.Matrix;
import java.time.Duration;
import java.util.List;
import java.util.SplittableRandom;

/** A rank that has joined its group. */
public final class Rank {
    private final Seat seat;
    private final ExpertGroup group;
    private final Tensors tensors;
    private final SplittableRandom seeds = new SplittableRandom(Settings.SEED);

    Rank(Seat seat, ExpertGroup group, Tensors tensors) {
        this.seat = seat;
        this.group = group;
        this.tensors = tensors;
    }

    public Seat seat() {
        return seat;
    }

    public ExpertGroup group() {
        return group;
    }

    public Tensors tensors() {
        return tensors;
    }

    public Backend backend() {
        return seat.backend();
    }

    public int index() {
        return seat.index();
    }

    public int ranks() {
        return seat.rendezvous().ranks();
    }

    /** See {@link Seat#nodes}. */
    public List<List<Integer>> nodes() {
        return seat.nodes();
    }

    public int hidden() {
        return group.config().hidden();
    }

    public int topK() {
        return group.config().topK();
    }

    public int experts() {
        return group.config().experts();
    }

    /** This rank in the next group. */
    public Rank recover(Duration patience) {
        return seat.adopt(group.recover(patience));
    }

    /** This rank in the group that {@link ExpertGroup#admit} gives. */
    public Rank admit() {
        ExpertGroup next = group.admit();
        return next.equals(group) ? this : seat.adopt(next);
    }

    /** See {@link Seat#meet}. */
    public void meet() {
        seat.meet();
    }

    /** See {@link Tensors#place}. */
    public Guarded place(Matrix contents) {
        return tensors.place(contents);
    }

    /** The n-th seed is the same on every rank. */
    public long nextSeed() {
        return seeds.nextLong();
    }

    /** Makes this rank late if it is the one named. */
    public void lagIf(int slowRank, int millis) throws InterruptedException {
        if (index() == slowRank) {
            Thread.sleep(millis);
        }
    }
}
