package io.deepep;

/**
 * Low-latency mode: one micro-batch in flight, in buffers of fixed size and place. Results have the same bits as normal
 * mode's. Open one lane for each micro-batch that should overlap with the others.
 *
 * {@snippet :
 * Lane lane = group.openLane(128, Layout.byExpert(128), Quantization.FP8);
 * lane.sendDispatch(x, topkIds, topkWeights);
 * lane.receiveDispatch();
 * experts.forward(lane.rows(), lane.scales(), lane.expertCounts(), lane.outputs());
 * lane.sendCombine();
 * lane.receiveCombine(y);
 * }
 *
 * <p><b>Order.</b> A step is the four phases above, in that order, on every rank, even one without tokens. A send never
 * waits for a peer, and nothing runs between a send and its receive. Each lane is a sequence of its own, apart from
 * normal mode and other lanes. It may pass from thread to thread and from stream to stream; a call made while another is
 * in progress throws {@link IllegalStateException}. {@link #statistics} and {@link #close} are safe from any thread.
 *
 * <p>No phase allocates. On CUDA none synchronises, and each can be captured in a graph. Tensors that a phase is given
 * may lie anywhere in the device's memory at no extra cost, and are free again when that phase has run.
 *
 * <p><b>Failure.</b> Bad input on any rank lets the step run to its end on all of them, with unspecified outputs, and is
 * reported once on each: on the CPU by {@link #receiveCombine}, and on CUDA by the next {@code check} or {@code
 * synchronize} of the lane or its group, whichever comes first. A phase out of order breaks the group,
 * as does a missing peer, or one whose step tag or placement differs. A
 * rank that was too late learns of that when it next has to wait.
 */
public interface Lane extends AutoCloseable {
    LaneConfig config();

    /** The configured layout, with the stride that {@link LaneConfig#withWorstCaseStride} chose. */
    Layout layout();

    /**
     * The SMs or threads that a phase occupies; see {@link LaneConfig#withBudget}. A group's only lane, on the group's
     * current stream, also holds half of each of these SMs while a receive waits, which saves a launch. Any other lane
     * waits on one SM, so that other streams' work goes on.
     */
    int budget();

    /** Sends tokens whose combine is a plain sum. See {@link Batch#of}. */
    void sendDispatch(Tensor x, Tensor topkIds);

    /** Sends tokens with their weights. See {@link Batch#withWeights}. */
    void sendDispatch(Tensor x, Tensor topkIds, Tensor topkWeights);

    /** Stores each token at the ranks of its experts. More than the lane's {@code maxTokens} is bad input. */
    void sendDispatch(Batch batch);

    /** Waits for every rank's tokens, and packs them into {@link #rows} and the tensors beside it. */
    void receiveDispatch();

    /** Both phases of a dispatch. */
    default void dispatch(Tensor x, Tensor topkIds) {
        sendDispatch(x, topkIds);
        receiveDispatch();
    }

    /** Both phases of a dispatch. */
    default void dispatch(Tensor x, Tensor topkIds, Tensor topkWeights) {
        sendDispatch(x, topkIds, topkWeights);
        receiveDispatch();
    }

    /** Both phases of a dispatch. */
    default void dispatch(Batch batch) {
        sendDispatch(batch);
        receiveDispatch();
    }

    /**
     * The received rows, {@code [row capacity, H]}, in the lane's layout. Like the lane's other tensors it has a fixed
     * address, lasts as long as the lane, and may be overwritten by the caller. Rows past {@link #rowCount} are left alone.
     */
    Tensor rows();

    /**
     * {@code [row capacity, S]}: the scales of {@link #rows}.
     *
     * @throws IllegalStateException if the lane's rows have none
     */
    Tensor scales();

    /**
     * Each slot's F32 from {@link Batch#withValues}, or else its weight, or else 0: {@code [row capacity, K]} by rank,
     * with 0 for slots that went elsewhere, or {@code [row capacity, 1]} by expert, with 0 for padding.
     */
    Tensor rowValues();

    /**
     * I32 {@code [row capacity, K]}: each row's local expert ids, and -1 elsewhere.
     *
     * @throws IllegalStateException if the layout is by expert
     */
    Tensor rowIds();

    /** I32 {@code [1, 1]}: the rows received, padding included. */
    Tensor rowCount();

    /** As {@link Route#expertCounts}. If {@link ExpertGroup#setPlacement} changes its length, earlier views are refused. */
    Tensor expertCounts();

    /** As {@link Route#expertFirstRows}. If {@link ExpertGroup#setPlacement} changes its length, earlier views are refused. */
    Tensor expertFirstRows();

    /**
     * {@code [row capacity, H]} of the token type, for the experts to write.
     *
     * @throws IllegalStateException if the lane was opened {@link LaneConfig#withoutOutputs}
     */
    Tensor outputs();

    /** Sends {@link #outputs} home. */
    default void sendCombine() {
        sendCombine(outputs());
    }

    /**
     * Sums this rank's slots of each token, by expert with the weights that came with it, and stores the sum at the
     * token's home. {@code outputs} has the token type and H columns; fewer rows than were received is bad input.
     */
    void sendCombine(Tensor outputs);

    /** Also sends one F32 per slot to {@link #returnedValues}. They are shaped like {@link #rowValues}. */
    void sendCombine(Tensor outputs, Tensor rowValues);

    /**
     * Waits for every rank's sums, and adds them into the first T rows of {@code y}, which has the token type and H
     * columns. Fewer than T rows breaks the group, since the other ranks may have finished the step.
     */
    void receiveCombine(Tensor y);

    /** Adds a bias of y's type and shape last. It may be {@code y} itself. */
    void receiveCombine(Tensor y, Tensor bias);

    /** Both phases of a combine, from {@link #outputs}. */
    default void combine(Tensor y) {
        combine(outputs(), y);
    }

    /** Both phases of a combine. */
    void combine(Tensor outputs, Tensor y);

    /**
     * F32 {@code [maxTokens, K]}, from {@link #receiveCombine} until the next dispatch: in the first T rows, what the
     * experts' ranks gave {@link #sendCombine(Tensor, Tensor)} for each slot, and otherwise 0. Peers
     * write it during a step, so this lane's phases refuse a tensor that overlaps it.
     */
    Tensor returnedValues();

    /** The stream that phases are enqueued on. Until {@link #setStream}, it is always the group's current one. */
    DeviceStream stream();

    /** Chooses the stream for the phases that follow. They are ordered after this lane's earlier phases. */
    void setStream(DeviceStream stream);

    /** As {@link ExpertGroup#setStep}, for this lane's dispatches. A graph keeps the tag that it was captured with. */
    void setStep(long step);

    /** The counters as they stand. It never waits for the stream, and work that is running may be counted in part. */
    LaneStatistics statistics();

    /** Waits for the lane's phases and its stream, then does as {@link #check}. */
    void synchronize();

    /** Throws if the group is broken, or if a phase of this lane that has finished was refused. It does not wait; see {@link ExpertGroup#check}. */
    void check();

    /**
     * Frees the lane after the work already on its stream. Local and idempotent; it never waits for a peer. The part that
     * peers write returns to the window at the first {@link ExpertGroup#openLane} after every rank has closed the lane.
     * A peer that still waits for this rank on the lane fails with {@code PEER_LOST}.
     */
    @Override
    void close();
}
