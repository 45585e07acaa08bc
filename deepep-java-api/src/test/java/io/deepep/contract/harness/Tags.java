package io.deepep.contract.harness;

/** JUnit tags. */
public final class Tags {
    /** Together these cover every kernel path, and none relies on timing, kills a rank or needs much memory. */
    public static final String MEMCHECK = "memcheck";

    /** Tests with one rank, which pass even where a tool runs a process's kernels one at a time. */
    public static final String SINGLE_RANK = "single-rank";

    /** A compact subset that covers every kernel path between nodes. */
    public static final String NODES = "nodes";

    /** Tests of numbers, shapes and arguments, which no transport knows of. In a sparing run each takes one of them. */
    public static final String ANY_TRANSPORT = "any-transport";

    private Tags() {}
}
