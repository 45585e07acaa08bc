package io.deepep;

/**
 * Where each of this rank's slots goes, and what this rank receives. A route has its own copy of the ids and keeps the
 * placement that it was made with. It serves any number of dispatches and combines, and many may be alive at once.
 */
public interface Route extends AutoCloseable {
    Layout layout();

    /** T: this rank's tokens. */
    int tokens();

    /**
     * The rows that this rank receives, padding included. For a route made with a capacity, the first call
     * synchronises, as does each call if the route was captured in a graph. Bad input that such a call is the first to find
     * breaks the group, since other ranks need not make it; call {@link ExpertGroup#synchronize} first.
     */
    int rows();

    /** The rows that tensors for this route need: the capacity given, or else {@link #rows}. Never synchronises. */
    int capacity();

    /** I32 {@code [local experts, 1]}, on the group's device and read-only: the slots that each local expert received. */
    Tensor expertCounts();

    /**
     * I32 {@code [local experts, 1]}, on the group's device and read-only: each local expert's first row. By rank, where experts have
     * no blocks, it is the sum of the counts before it.
     */
    Tensor expertFirstRows();

    /** {@link #expertCounts} on the host. Synchronises as {@link #rows} does. */
    int[] expertCountsOnHost();

    /** {@link #expertFirstRows} on the host. Synchronises as {@link #rows} does. */
    int[] expertFirstRowsOnHost();

    /** Frees the route after the work already on the group's current stream. Idempotent. */
    @Override
    void close();
}
