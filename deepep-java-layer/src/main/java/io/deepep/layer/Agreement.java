package io.deepep.layer;

import io.deepep.DataType;
import io.deepep.ExpertGroup;
import io.deepep.MoeException;
import io.deepep.Tensor;
import io.deepep.layer.model.CheckpointException;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Runs steps that may fail on some ranks, so that either all ranks go on, or all throw the same {@link CheckpointException}. */
record Agreement(ExpertGroup group) {
    private static final int MESSAGE_BYTES = 4096;

    interface Step {
        void run() throws IOException;
    }

    /** The outcome of a step on this rank, of which the others have yet to learn. */
    record Outcome(@Nullable Throwable failure) {
        static Outcome of(Step step) {
            try {
                step.run();
                return new Outcome(null);
            } catch (MoeException e) {
                if (e.remedy() != MoeException.Remedy.CONTINUE) {
                    throw e;
                }
                return new Outcome(e);
            } catch (IOException | RuntimeException | OutOfMemoryError | InternalError e) {
                // An InternalError comes from a mapped file that has shrunk or cannot be read.
                return new Outcome(e);
            }
        }
    }

    void run(Step step) {
        share(Outcome.of(step));
    }

    /**
     * Runs a step that may wait for the whole GPU. If ranks share one, they wait for each other on the host meanwhile, where
     * they would otherwise do so in kernels.
     */
    void runAlone(Step step) {
        meetIfSharingGpu();
        Outcome outcome = Outcome.of(step);
        meetIfSharingGpu();
        share(outcome);
    }

    void meetIfSharingGpu() {
        if (sharesGpu()) {
            group.hostBarrier();
        }
    }

    private boolean sharesGpu() {
        List<String> gpus = group.members().stream()
                .map(rank -> group.deviceOf(rank).id())
                .filter(id -> !id.equals("cpu"))
                .toList();
        return Set.copyOf(gpus).size() < gpus.size();
    }

    /** Fails unless all ranks give the same text. */
    void requireSame(String what, String own) {
        List<Integer> members = group.members();
        long[] hashes = gather(own.hashCode());
        for (int rank : members) {
            if (hashes[rank] != hashes[members.getFirst()]) {
                throw new CheckpointException(
                        "the ranks differ in %s: rank %d has %s, but rank %d has %s"
                                .formatted(
                                        what,
                                        members.getFirst(),
                                        textOf(members.getFirst(), own),
                                        rank,
                                        textOf(rank, own)),
                        null);
            }
        }
    }

    int max(int own) {
        long[] all = gather(own);
        return (int) group.members().stream().mapToLong(rank -> all[rank]).max().orElseThrow();
    }

    List<Integer> membersWhere(boolean own) {
        long[] all = gather(own ? 1 : 0);
        return group.members().stream().filter(rank -> all[rank] != 0).toList();
    }

    /** Throws on all ranks if any has a failure. */
    void share(Outcome outcome) {
        Throwable own = outcome.failure();
        List<Integer> failed = membersWhere(own != null);
        if (!failed.isEmpty()) {
            String message = textOf(failed.getFirst(), own == null ? "" : describe(own));
            boolean isEverywhere = failed.size() == group.members().size();
            throw new CheckpointException(
                    isEverywhere ? message : "on rank " + failed.getFirst() + ": " + message, own);
        }
    }

    private static String describe(Throwable failure) {
        boolean explainsItself = failure instanceof CheckpointException
                || failure instanceof MoeException
                || failure instanceof IllegalArgumentException;
        return explainsItself ? String.valueOf(failure.getMessage()) : failure.toString();
    }

    private long[] gather(long own) {
        long[] all = new long[group.ranks()];
        group.allGather(
                Tensor.of(MemorySegment.ofArray(new long[] {own}), DataType.I64, 1, 1),
                Tensor.of(MemorySegment.ofArray(all), DataType.I64, all.length, 1));
        group.synchronize();
        return all;
    }

    /** Returns one rank's text on all ranks. */
    String textOf(int rank, String own) {
        byte[] bytes = Arrays.copyOf(own.getBytes(StandardCharsets.UTF_8), MESSAGE_BYTES);
        group.broadcast(Tensor.of(MemorySegment.ofArray(bytes), DataType.U8, 1, MESSAGE_BYTES), rank);
        group.synchronize();
        return new String(bytes, StandardCharsets.UTF_8).replace("\0", "");
    }
}
