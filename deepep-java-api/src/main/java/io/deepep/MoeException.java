package io.deepep;

import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A failure of a group or of one of its calls. Mistakes in the calling program, such as a wrong type or a closed
 * tensor, throw {@link IllegalArgumentException} or {@link IllegalStateException} instead, before anything is sent.
 */
public final class MoeException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** What went wrong. Later releases may add kinds. */
    public enum Kind {
        /** An id out of range or of a lost expert, too many tokens, or more rows than a receiver has room for. Every rank gets it. */
        BAD_INPUT,
        /** The device, the host or a window has no room for what was asked. */
        OUT_OF_MEMORY,
        /** Ranks joined with different configurations or protocol versions. */
        CONFIG_MISMATCH,
        /** Ranks differ in operation, route, type, placement or step. */
        OUT_OF_STEP,
        /** A deadline passed. */
        TIMEOUT,
        /** Another rank closed or aborted its group, or died, while this one needed it. */
        PEER_LOST,
        /** This rank called {@link ExpertGroup#abort}, closed its group during a call, or was interrupted in one. */
        ABORTED,
        /** The ranks could not meet: a wrong secret, a port in use, missing settings. */
        RENDEZVOUS,
        /** There is no such device, or its driver reported an error. */
        DEVICE,
        /** This rank may not recover: it reaches too few of the others, or they have gone on without it. */
        LEFT_OUT
    }

    /** What the caller can do next. */
    public enum Remedy {
        /** Only that call failed, and every rank is told so at the same point. The group is usable. */
        CONTINUE,
        /** The group is broken. The ranks that remain may carry on through {@link ExpertGroup#recover}. */
        RECOVER,
        /** The group is broken or never formed, and a new one would fail the same way. */
        CLOSE
    }

    private final Kind kind;
    private final Remedy remedy;
    private final int[] ranks;

    public MoeException(Kind kind, Remedy remedy, List<Integer> ranks, String message, @Nullable Throwable cause) {
        super(message, cause);
        this.kind = kind;
        this.remedy = remedy;
        this.ranks = ranks.stream().mapToInt(Integer::intValue).sorted().toArray();
    }

    public Kind kind() {
        return kind;
    }

    public Remedy remedy() {
        return remedy;
    }

    /** Ascending: the rank whose input was bad, those that were missing, or the two that disagree. May be empty. */
    public List<Integer> ranks() {
        return Arrays.stream(ranks).boxed().toList();
    }
}
