package io.deepep;

/**
 * Dispatch and combine in low-latency mode, which is meant for small batches. A lane has buffers of a fixed size and
 * place, so ranks can send at once without first agreeing on a {@link Route}. The results have the same bits as normal
 * mode's.
 *
 * <p>A lane carries one batch at a time. To overlap the traffic of one batch with the computation of another, open a
 * lane for each.
 *
 * {@snippet :
 * try (Lane lane = group.openLane(LaneConfig.of(64, Layout.byExpert()))) {
 *     while (decoding) {
 *         lane.sendDispatch(x, topkIds, topkWeights);
 *         lane.receiveDispatch();
 *         experts.forward(lane.rows(), lane.expertFirstRows(), lane.expertCounts(), lane.outputs()); // Your code.
 *         lane.sendCombine(); // This sends lane.outputs().
 *         lane.receiveCombine(y);
 *         lane.synchronize();
 *     }
 * }
 * }
 *
 * <h2>Sets of experts</h2>
 *
 * <p>Each step is for one {@link ExpertSet}, which is the group's default set unless the dispatch names another. K and H
 * below are those of the step's set. The lane's tensors start at the same addresses and have the same row capacity for
 * all sets, and are dense for each. The methods that return them, and the later phases, take the set of the latest call of
 * {@code sendDispatch}, whether that call was captured or not. So ask for the tensors after that call, and capture a
 * step's phases in their order.
 *
 * <h2>Order and threads</h2>
 *
 * <p>A <i>step</i> consists of four <i>phases</i>: the two sends and two receives above. Every rank runs them in that
 * order, even a rank without tokens. A send never waits for a peer, and no kernel of the lane runs between a send and
 * its receive, so the device is free for other work.
 *
 * <p>Each lane's calls form a sequence of their own, independent of normal mode and of other lanes. Any thread may make
 * the next call, on any stream, but a call that is made while another is in progress throws
 * {@link IllegalStateException}. {@link #statistics} and {@link #close} are safe from any thread at any time.
 *
 * <p>No phase allocates memory. On a GPU no phase synchronises, and each can be captured in a graph. The tensors that a
 * phase is given may lie anywhere in the device's memory, and can be reused as soon as that phase has run. The one
 * exception is described at {@link #sendCombine(Tensor)}.
 *
 * <h2>Failures</h2>
 *
 * <p>A tensor of the wrong type or shape throws {@link IllegalArgumentException} before anything is sent, and a closed
 * tensor or lane throws {@link IllegalStateException}.
 *
 * <p>After bad input on any rank, the step still runs to its end on all ranks, with unspecified outputs. Each rank then
 * gets one {@link MoeException}. On the CPU it comes from {@link #receiveCombine(Tensor)}. On a GPU it comes from the
 * next {@code check} or {@code synchronize} of the lane or its group, whichever is first.
 *
 * <p>A phase out of order breaks the group. So does a peer that is missing, or whose set of experts, step tag or
 * placement differs. A rank that was too late learns of that when it next has to wait, or reads another rank's outputs.
 */
public interface Lane extends AutoCloseable {
    /** Returns the configuration that the lane was opened with. */
    LaneConfig config();

    /**
     * Returns the layout of {@link #rows}. It is the configured one, with the stride filled in if
     * {@link LaneConfig#withWorstCaseStride} was used.
     */
    Layout layout();

    /**
     * Returns the number of SMs or threads that a phase occupies; see {@link LaneConfig#withBudget}.
     *
     * <p>If this is the group's only lane and it runs on the group's current stream, a receive also holds half of each
     * of these SMs while it waits, which saves a kernel launch. Any other lane waits on one SM, so that the work of
     * other streams can go on.
     */
    int budget();

    /**
     * Starts a step with tokens that have no weights, so that combine takes a plain sum. {@link Batch#of} describes the
     * tensors.
     */
    void sendDispatch(Tensor x, Tensor topkIds);

    /**
     * Starts a step with tokens and their weights. {@link Batch#of} and {@link Batch#withWeights} describe the tensors.
     */
    void sendDispatch(Tensor x, Tensor topkIds, Tensor topkWeights);

    /** Works like {@link #sendDispatch(Tensor, Tensor)}, for a set of experts; see {@link Batch#withExperts}. */
    void sendDispatch(ExpertSet experts, Tensor x, Tensor topkIds);

    /** Works like {@link #sendDispatch(Tensor, Tensor, Tensor)}, for a set of experts; see {@link Batch#withExperts}. */
    void sendDispatch(ExpertSet experts, Tensor x, Tensor topkIds, Tensor topkWeights);

    /**
     * Runs the first phase of a step, which sends each token to the ranks of its experts. A batch of more than
     * {@link LaneConfig#maxTokens} tokens is bad input.
     */
    void sendDispatch(Batch batch);

    /**
     * Runs the second phase, which waits for every rank's tokens and arranges them in {@link #rows}. It also fills the
     * tensors that describe those rows, such as {@link #expertCounts}.
     */
    void receiveDispatch();

    /** Calls {@link #sendDispatch(Tensor, Tensor)} and then {@link #receiveDispatch}. */
    default void dispatch(Tensor x, Tensor topkIds) {
        sendDispatch(x, topkIds);
        receiveDispatch();
    }

    /** Calls {@link #sendDispatch(Tensor, Tensor, Tensor)} and then {@link #receiveDispatch}. */
    default void dispatch(Tensor x, Tensor topkIds, Tensor topkWeights) {
        sendDispatch(x, topkIds, topkWeights);
        receiveDispatch();
    }

    /** Calls {@link #sendDispatch(ExpertSet, Tensor, Tensor)} and then {@link #receiveDispatch}. */
    default void dispatch(ExpertSet experts, Tensor x, Tensor topkIds) {
        sendDispatch(experts, x, topkIds);
        receiveDispatch();
    }

    /** Calls {@link #sendDispatch(ExpertSet, Tensor, Tensor, Tensor)} and then {@link #receiveDispatch}. */
    default void dispatch(ExpertSet experts, Tensor x, Tensor topkIds, Tensor topkWeights) {
        sendDispatch(experts, x, topkIds, topkWeights);
        receiveDispatch();
    }

    /** Calls {@link #sendDispatch(Batch)} and then {@link #receiveDispatch}. */
    default void dispatch(Batch batch) {
        sendDispatch(batch);
        receiveDispatch();
    }

    /**
     * Returns the tensor in which rows are received, {@code [row capacity, H]}, arranged by the lane's {@link #layout}.
     * A dispatch leaves the rows past {@link #rowCount} unchanged. Like the lane's other tensors, this one has a fixed
     * address, lasts as long as the lane, and may be overwritten by the caller. See {@link LaneConfig#withRowCapacity}
     * for its size. In an {@linkplain Layout#indexed indexed} layout it has no more rows than all ranks have tokens.
     */
    Tensor rows();

    /**
     * Returns the scales of quantised {@link #rows}, with a row of S scales for each of those rows. {@link
     * LaneConfig#withScaleBlocks} makes it {@code [experts * S, stride]}, where row {@code e * S + c} holds column {@code c}
     * of expert {@code e}.
     *
     * @throws IllegalStateException if the lane's rows have no scales
     */
    Tensor scales();

    /**
     * Returns the F32 that came with each slot: the one from {@link Batch#withValues}, or else the slot's weight, or
     * else 0. With a layout by rank the tensor is {@code [row capacity, K]}, with 0 for slots that went to other ranks.
     * With a layout by expert it is {@code [row capacity, 1]}, with 0 for padding.
     */
    Tensor rowValues();

    /**
     * Returns the local expert ids, as I32. With a layout by rank the tensor is {@code [row capacity, K]}, with -1 for
     * slots that went to other ranks. With a layout by expert it is {@code [row capacity, 1]}, with -1 for padding and
     * unused rows.
     *
     * @throws IllegalStateException if the layout is by expert, and the lane was not opened {@link LaneConfig#withRowIds}
     */
    Tensor rowIds();

    /**
     * Returns I32 {@code [row capacity, 1]}, which holds for each row of the layout the row of {@link #rows} that has its
     * token, and -1 for padding and unused rows.
     *
     * @throws IllegalStateException if the layout is not {@linkplain Layout#indexed indexed}
     */
    Tensor rowIndex();

    /** Returns I32 {@code [1, 1]}, which holds the number of rows received, including padding. */
    Tensor rowCount();

    /**
     * Returns the number of slots that each local expert received, in the form of {@link Route#expertCounts}. Ask again
     * after {@link ExpertSet#setPlacement}, because the earlier tensor is refused if the number of local experts has
     * changed.
     */
    Tensor expertCounts();

    /**
     * Returns each local expert's first row, in the form of {@link Route#expertFirstRows}. Ask again after
     * {@link ExpertSet#setPlacement}, as for {@link #expertCounts}.
     */
    Tensor expertFirstRows();

    /**
     * Returns a tensor for the experts to write their outputs into. It is {@code [row capacity, H]} of the token type,
     * and each output goes into its slot's row of the layout. Write it only between {@link #receiveDispatch} and {@link
     * #sendCombine(Tensor)}.
     *
     * @throws IllegalStateException if the lane was opened {@link LaneConfig#withoutOutputs}
     */
    Tensor outputs();

    /**
     * Sends the lane's own {@link #outputs}, as {@link #sendCombine(Tensor)} does. It never sends {@link #rows}, so if the
     * experts have overwritten those in place, call {@code sendCombine(lane.rows())} instead.
     */
    default void sendCombine() {
        sendCombine(outputs());
    }

    /**
     * Runs the third phase, which offers this rank's outputs to the tokens' home ranks.
     *
     * <p>The fastest outputs are the lane's own {@link #outputs}, or its {@link #rows} if the experts work in place. The
     * ranks of the node read those where they lie, so they must stay unchanged until this lane's next {@link
     * #receiveDispatch}. The library's calls refuse to write them until then, except in graphs on a GPU. Any other tensor is
     * copied, and can be reused at once.
     *
     * @param outputs has the token type and H columns. Fewer rows than were received is bad input
     */
    void sendCombine(Tensor outputs);

    /**
     * Works like {@link #sendCombine(Tensor)}, and also sends one F32 for each slot to the {@link #returnedValues} of
     * the token's home. The values are shaped like {@link #rowValues}.
     */
    void sendCombine(Tensor outputs, Tensor rowValues);

    /**
     * Runs the last phase, which waits for every rank's outputs and sums each token's. With a layout by expert, it applies the weights that
     * the dispatch was given.
     *
     * @param y has the token type or F32, and H columns, and its first T rows receive the result. Fewer than T rows breaks the
     *     group, because the other ranks may already have finished the step
     */
    void receiveCombine(Tensor y);

    /**
     * Works like {@link #receiveCombine(Tensor)}, and adds a bias as the last term. The bias has the shape of {@code
     * y}, and its type or the token type. It may be {@code y} itself.
     */
    void receiveCombine(Tensor y, Tensor bias);

    /**
     * Calls {@link #combine(Tensor, Tensor)} with the lane's own {@link #outputs}. If the experts have overwritten
     * {@link #rows} in place, call {@code combine(lane.rows(), y)} instead.
     */
    default void combine(Tensor y) {
        combine(outputs(), y);
    }

    /**
     * Calls {@link #sendCombine(Tensor)} and then {@link #receiveCombine(Tensor)}. It checks {@code y} before it sends
     * anything.
     */
    void combine(Tensor outputs, Tensor y);

    /**
     * Returns F32 {@code [maxTokens, K]}, whose first T rows hold what the experts' ranks gave
     * {@link #sendCombine(Tensor, Tensor)} for each slot, or 0 where they gave nothing. The values are valid from
     * {@link #receiveCombine(Tensor)} until the next dispatch. Peers write this tensor during a step, so the lane's
     * phases refuse a tensor that overlaps it.
     */
    Tensor returnedValues();

    /**
     * Returns I64 {@code [maxTokens, 1]}, whose first T rows hold a mask for each of this rank's tokens. Bit {@code s} is
     * set if slot {@code s} was {@linkplain Layout#droppingOverflow dropped}. Each {@link #receiveCombine(Tensor)} writes it.
     *
     * @throws IllegalStateException if the lane's layout drops nothing
     */
    Tensor droppedSlots();

    /**
     * Returns the stream on which phases are enqueued. Until {@link #setStream} is called, it is whichever stream is
     * current in the group.
     */
    DeviceStream stream();

    /**
     * Chooses the stream for the phases that follow. They still run after this lane's earlier phases on other streams.
     *
     * @throws IllegalArgumentException if the stream belongs to another group
     */
    void setStream(DeviceStream stream);

    /**
     * Tags this lane's later dispatches, as {@link ExpertGroup#setStep} tags the group's calls. A graph keeps the tag
     * that it was captured with.
     *
     * @throws IllegalArgumentException if the number is negative
     */
    void setStep(long step);

    /**
     * Returns a snapshot of the lane's counters. It never waits for the stream, so work that is running may be counted
     * in part.
     */
    LaneStatistics statistics();

    /**
     * Waits until the lane's phases and its stream's work have finished, and then reports failures as {@link #check}
     * does.
     *
     * @throws MoeException if a phase failed, or the group is broken
     */
    void synchronize();

    /**
     * Reports the failure of a phase that has already finished, without waiting for the others. As with
     * {@link ExpertGroup#check}, bad input that is found here can break the group.
     *
     * @throws MoeException if a phase failed, or the group is broken
     */
    void check();

    /**
     * Frees the lane once the work already on its stream has finished. This never waits for a peer, and closing again
     * does nothing. A peer that still waits for this rank on the lane fails with {@code PEER_LOST}. Peers may still be
     * reading the lane's memory, so it returns to the window at the first {@link ExpertGroup#openLane(LaneConfig)}
     * after every rank has closed the lane. Its tensors also return when {@link ExpertGroup#allocate} needs their room,
     * once every rank of this node has closed it.
     *
     * @throws IllegalStateException if the lane's stream is being captured
     */
    @Override
    void close();
}
