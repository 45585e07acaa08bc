package io.deepep;

import java.util.List;

/**
 * The experts of one MoE layer, with a shape, a placement and a load of their own. One group, and each of its lanes,
 * serves any number of sets. A route or a lane's step names its set, which costs no launch and no synchronisation.
 *
 * {@snippet :
 * ExpertSet layer3 = group.openExperts(ExpertSetConfig.of(256, 8, 7168));
 * Route route = group.route(Routing.of(topkIds, Layout.byExpert(128)).withExperts(layer3));
 * lane.sendDispatch(layer3, x, topkIds, topkWeights);
 * }
 *
 * <p>The shape and the placement of the group's {@link MoeConfig} are its <i>default set</i>, which calls use unless they
 * name another. All ranks must name the same set in the same call. If they do not, the group breaks with a failure of
 * kind {@code OUT_OF_STEP}.
 *
 * <p>A set belongs to one group. The group that {@link ExpertGroup#recover()}, {@link ExpertGroup#admit} or {@link
 * ExpertGroup#rejoin} returns has the same sets, and {@link ExpertGroup#expertSet} finds each by its {@link #number}.
 */
public interface ExpertSet extends AutoCloseable {
    /**
     * What a call of {@code rebalance} did.
     *
     * @param moves all ranks' moves, which are none if the placement stayed as it was
     * @param gain the fraction by which the busiest rank's load would have been lower with the new placement
     * @param toReload this rank's moves that had neither a source nor a {@link ExpertTensors#withLoader loader}. The caller
     *     must fill their tensors before the set's next step
     */
    record Rebalanced(List<Placement.Move> moves, double gain, List<Placement.Move> toReload) {}

    /**
     * Returns the number that names this set on all ranks. The default set has 0, and the others count from 1 in the order
     * of their opening. After 65,535 the count starts again at 1, and passes over the sets that are open.
     */
    int number();

    /**
     * Returns the same set in this rank's most recent group. That is this one, until {@link ExpertGroup#recover()} or {@link
     * ExpertGroup#admit} returns another group. Any thread may call this.
     */
    ExpertSet latest();

    /** Returns E, the number of this set's experts on all ranks together. */
    int experts();

    /** Returns K, the number of slots of each token. */
    int topK();

    /** Returns H, the number of channels of each token. */
    int hidden();

    /**
     * Returns the placement that new routes and steps use. It still lists experts on lost ranks, but no slots go to those
     * ranks.
     */
    Placement placement();

    /**
     * Changes the placement for later routes and steps, including those that captured graphs make. Every rank must do so
     * at the same point of the group's sequence, or the set's next route or step fails. The call synchronises. It does not
     * move the experts' weights, as {@link #rebalance(Placement, ExpertTensors)} does.
     *
     * @throws IllegalArgumentException if the placement is for other numbers of ranks or experts, or gives a rank more
     *     than {@link MoeConfig.Builder#maxExpertsPerRank}
     * @throws IllegalStateException if one of this rank's lanes is in the middle of a step for this set
     */
    void setPlacement(Placement placement);

    /**
     * Adds up the ranks' load since the previous such call, plans a placement for it, and goes on as {@link
     * #rebalance(Placement, ExpertTensors)} does.
     *
     * @throws IllegalArgumentException if the spare slots allow more experts on a rank than {@link
     *     MoeConfig.Builder#maxExpertsPerRank}
     */
    Rebalanced rebalance(Balancing balancing, ExpertTensors weights);

    /**
     * Moves the experts' weights to their places in a new placement, and switches to it as {@link #setPlacement} does. This
     * is a call of the sequence, and it synchronises. Each rank needs host memory for the weights that it receives, and
     * writes its tensors only when all ranks have theirs.
     *
     * <p>If the group breaks during the call, the weights still match this set's placement. The call may have finished on
     * another rank, though, and {@link ExpertGroup#recover()} then finishes it here too. So keep the tensors valid and
     * unchanged until that has returned. They then match the recovered group's placement.
     *
     * <p>Tensors that the group has allocated do not outlast a recovery, so they are accepted only with a {@link
     * ExpertTensors#withLoader loader}. After a recovery, fill their successors from the loader's storage.
     *
     * @param weights this rank's tensors, with room for its experts in both placements
     * @throws MoeException of kind {@code BAD_INPUT} on all ranks, if they differ in the set, a placement or the tensors'
     *     shapes, if one has too little room, or if its loader fails. Nothing has changed then
     * @throws IllegalArgumentException for the reasons of {@link #setPlacement}, if the placement takes an expert away
     *     from all members, or if the weights are in the group's memory and have no loader
     * @throws IllegalStateException if one of this rank's lanes is in the middle of a step for this set
     */
    Rebalanced rebalance(Placement placement, ExpertTensors weights);

    /**
     * Gives each replica of an expert the sum of all its replicas' tensors, in place. In training, a replica's gradients
     * cover only its share of the tokens until this call. The tensors of an expert without replicas stay as they are.
     *
     * <p>The terms are added in ascending order of rank and local id, with the arithmetic of {@link ExpertGroup#sum}, so all
     * replicas get the same bits. This is a collective of the group's sequence, and follows their rules. A graph cannot
     * capture it, because its work depends on the placement.
     *
     * @param gradients BF16, F16, F32, I32 or I64 tensors, with room for this rank's experts
     */
    void sumReplicas(ExpertTensors gradients);

    /**
     * Returns the experts that no member holds, in ascending order. A slot for one of them is bad input, unless
     * {@link MoeConfig.Builder#dropLostSlots} is set.
     */
    List<Integer> lostExperts();

    /**
     * Finds the slots that are for {@link #lostExperts}. This runs in order with this rank's other calls, but involves
     * no other rank.
     *
     * @param topkIds I32 or I64 {@code [T, K]}, as for a route
     * @param masks I64 {@code [T, 1]}, in which bit {@code k} of a token's element is set if its slot {@code k} is for
     *     a lost expert
     */
    void findLostSlots(Tensor topkIds, Tensor masks);

    /**
     * Returns, for each of the E experts, the number of slots that it has received on this rank, in both modes and in
     * replays of graphs. The sum of all ranks' arrays is the load that {@link Placement#rebalanced} takes. The counts go on
     * across a recovery or an admission, and start at 0 on a rank that rejoins.
     *
     * <p>Any thread may call this. It never waits, so work that is running may be counted in part. Once the set or its
     * group is closed, it returns the last counts.
     */
    long[] expertLoad();

    /**
     * Frees the set once the work that uses it has finished. This involves no other rank, but every rank must close the
     * set, between its steps. Routes that were made for it stay usable, and graphs that use it refuse to replay. Closing
     * it again does nothing, and neither does closing the default set, which lasts as long as its group.
     *
     * @throws IllegalStateException if the group's stream is being captured
     */
    @Override
    void close();
}
