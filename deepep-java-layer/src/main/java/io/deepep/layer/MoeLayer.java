package io.deepep.layer;

import io.deepep.Balancing;
import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.DeviceStream;
import io.deepep.ExpertGroup;
import io.deepep.ExpertSet;
import io.deepep.ExpertTensors;
import io.deepep.Lane;
import io.deepep.MoeConfig;
import io.deepep.Placement;
import io.deepep.Route;
import io.deepep.Tensor;
import io.deepep.internal.check.Checks;
import io.deepep.layer.gemm.GroupedGemms;
import io.deepep.layer.model.CheckpointException;
import io.deepep.layer.model.MoeBlock;
import io.deepep.layer.model.MoeCheckpoint;
import io.deepep.layer.model.StoredLayer;
import io.deepep.layer.model.Weight;
import io.deepep.layer.model.WeightSource;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One MoE block, whose experts are spread over the ranks of a group. Each rank holds the router, the shared expert and its own routed
 * experts, on the group's device.
 *
 * {@snippet :
 * MoeCheckpoint model = MoeCheckpoint.open(Path.of("Qwen3-30B-A3B"));
 * MoeConfig config = StepConfig.of(model.block(), 4096).groupConfig(rendezvous.ranks()).build();
 * try (ExpertGroup group = ExpertGroup.join(rendezvous, Device.best(), config);
 *         MoeLayer layer = MoeLayer.load(group, model, 3)) {
 *     layer.forward(x, y);
 *     group.synchronize();
 * }
 * }
 *
 * <p>Loading, the steps, rebalancing, resuming and saving are calls of the group's sequence, so every rank makes them in the same
 * order, even a rank without tokens. The steps follow the group's rules for failures, and on a GPU they only enqueue. One thread at a
 * time may call a layer, except that steps on different lanes may run at once.
 *
 * <p>On one kind of device and in one node, the bits of y depend on neither the number of ranks, the placement nor the mode.
 */
public final class MoeLayer implements AutoCloseable {
    private record StreamGemms(DeviceStream stream, GroupedGemms gemms) {}

    private final Set<Buffers> openPasses = new HashSet<>();
    private final Accumulation accumulation = new Accumulation();
    private volatile LayerState state;
    private volatile @Nullable StreamGemms lastGemms;
    private volatile Consumer<Phase> listener = _ -> {};
    private volatile boolean isClosed;

    /** This rank's experts before a call of {@link #resume} that has not succeeded yet, but may have reloaded some. */
    private int @Nullable [] heldBeforeResume;

    private MoeLayer(LayerState state) {
        this.state = state;
    }

    /** Loads a layer with {@link LoadOptions#DEFAULT}. */
    public static MoeLayer load(ExpertGroup group, MoeCheckpoint checkpoint, int layer) {
        return load(group, checkpoint, layer, LoadOptions.DEFAULT);
    }

    /**
     * Loads one layer's MoE block, which the caller closes. Each rank reads only its own experts, and quantised weights stay quantised.
     * A rank sets memory aside for {@link MoeConfig.Builder#maxExpertsPerRank} experts. The call synchronises.
     *
     * @param layer counts from 0, as in the checkpoint's names of tensors
     * @throws CheckpointException on every rank, if any rank cannot read or hold its weights, or the ranks' layers differ. The group
     *     stays usable
     * @throws IllegalArgumentException if the block or the placement does not fit the group's configuration
     */
    public static MoeLayer load(ExpertGroup group, MoeCheckpoint checkpoint, int layer, LoadOptions options) {
        return new MoeLayer(Loading.load(group, new Origin.Stored(checkpoint, layer, Origin.Latest.UNKNOWN), options));
    }

    /**
     * Works like {@link #load(ExpertGroup, MoeCheckpoint, int, LoadOptions)}, and copies the weights from the caller's tensors. The layer
     * keeps the source, and asks it again for experts that were lost.
     */
    public static MoeLayer of(ExpertGroup group, MoeBlock block, WeightSource weights, LoadOptions options) {
        return new MoeLayer(Loading.load(group, new Origin.Given(block, weights), options));
    }

    /**
     * Saves the checkpoint that the layers came from, with their present weights in its types, so that {@code transformers} loads the
     * result. The lowest member writes it, and needs all of the original's files. From then on, these layers reload lost experts from
     * the target. The call synchronises.
     *
     * @param target a folder on that member's host: a new one, the original's, or one with an earlier save of the same model. Such a
     *     save must have no trained layer that this one would lack
     * @throws CheckpointException on every rank, if a file cannot be read or written. What the target held before stays whole
     * @throws IllegalArgumentException unless the layers are of one group and one checkpoint
     */
    public static void save(List<MoeLayer> layers, Path target) {
        Saving.save(layers.stream().map(MoeLayer::state).toList(), target);
    }

    /**
     * Computes the block in normal mode, with buffers of the exact size from the window. It synchronises once, to learn that size.
     *
     * @param x this rank's tokens after the layer's norm, {@code [T, H]} of BF16, F16 or F32. All ranks use the same type
     * @param y receives the result, with the shared expert and without the residual. It is {@code [T, H]} of x's type or of F32, and may
     *     be x itself
     */
    public void forward(Tensor x, Tensor y) {
        Step step = begin(null, x, y, false);
        try (Buffers _ = step.buffers()) {
            new Forward(step, false).run(y, OptionalInt.empty()).close();
        }
    }

    /**
     * Works like {@link #forward(Tensor, Tensor)}, with a workspace's buffers and on its lane if it has one. It never synchronises, and
     * a graph can capture it.
     *
     * @throws IllegalArgumentException if the workspace is for other sizes, or another type of tokens. So it is if x has more rows
     *     than a workspace in normal mode holds, but no more than the group allows. A larger batch is bad input on every rank
     */
    public void forward(Workspace workspace, Tensor x, Tensor y) {
        Step step = begin(workspace, x, y, false);
        try (Buffers _ = step.buffers()) {
            var forward = new Forward(step, false);
            workspace
                    .lane()
                    .ifPresentOrElse(
                            lane -> forward.run(y, lane),
                            () -> forward.run(y, OptionalInt.of(workspace.rowCapacity()))
                                    .close());
        }
    }

    /**
     * Works like {@link #forward(Tensor, Tensor)}, and returns a pass that keeps what the backward pass needs. That includes x, so y must
     * not overlap it.
     *
     * @throws IllegalStateException unless the layer was loaded {@link LoadOptions#withGradients}
     */
    public ForwardPass forwardForTraining(Tensor x, Tensor y) {
        return train(null, x, y);
    }

    /** Works like {@link #forwardForTraining(Tensor, Tensor)}, without synchronising, in a workspace {@link StepConfig#forTraining}. */
    public ForwardPass forwardForTraining(Workspace workspace, Tensor x, Tensor y) {
        return train(Objects.requireNonNull(workspace, "workspace"), x, y);
    }

    private ForwardPass train(@Nullable Workspace workspace, Tensor x, Tensor y) {
        var _ = state().gradients();
        if (y.overlaps(x)) {
            throw new IllegalArgumentException("y overlaps x, which the backward pass needs; give y memory of its own");
        }
        Step step = begin(workspace, x, y, true);
        try {
            Route route = new Forward(step, true)
                    .run(y, workspace == null ? OptionalInt.empty() : OptionalInt.of(workspace.rowCapacity()));
            Optional<Workspace> pool = Optional.ofNullable(workspace);
            openPasses.add(step.buffers());
            pool.ifPresent(used -> used.countOpenPasses(1));
            return new ForwardPass(this, step, route, () -> {
                openPasses.remove(step.buffers());
                pool.ifPresent(used -> used.countOpenPasses(-1));
            });
        } catch (RuntimeException | Error e) {
            step.buffers().close();
            throw e;
        }
    }

    private Step begin(@Nullable Workspace workspace, Tensor x, Tensor y, boolean trains) {
        LayerState layer = state();
        Device device = layer.group().device();
        DataType type = workspace == null ? Views.requireFloat("x's type", x.type()) : workspace.tokenType();
        Views.requireInput("x", x, device, x.rows(), layer.block().hidden(), type);
        Views.requireResult("y", y, device, x.rows(), layer.block().hidden(), type);
        DeviceStream stream = layer.group().stream();
        if (workspace != null) {
            workspace.requireReady(layer, trains);
            stream = workspace.lane().map(Lane::stream).orElse(stream);
        }
        layer.requireOwnPlacementInReplays(stream);
        GroupedGemms gemms = gemmsOn(stream);
        return new Step(layer, x, new Buffers(layer, workspace, x), stream, gemms, listener);
    }

    private GroupedGemms gemmsOn(DeviceStream stream) {
        StreamGemms last = lastGemms;
        if (last == null || !last.stream().equals(stream)) {
            last = new StreamGemms(stream, GroupedGemms.on(stream));
            lastGemms = last;
        }
        return last.gemms();
    }

    /** Returns the block, with the types that its matrices have in this layer. */
    public MoeBlock block() {
        return state.block();
    }

    /** Returns the set of experts, which tells the placement and the load. Change the placement only through this layer. */
    public ExpertSet experts() {
        return state.experts();
    }

    /** Returns the number of local ids that this rank has memory for. */
    public int room() {
        return state.weights().routed().room();
    }

    /**
     * Returns a view of a weight on the device, which an optimiser may change between steps. It has the weight's {@link Weight#type}, and
     * its rows may have gaps. It stays at its address until the layer is closed, and must not be used after that.
     *
     * @param localId the routed expert's place in this rank's list, as {@link Placement#expertsOn} gives it, or 0 for any other weight
     * @throws IllegalArgumentException if the block has no such weight, or the id is out of range
     */
    public Tensor weight(Weight weight, int localId) {
        return find(state().weights(), weight, localId);
    }

    /**
     * Returns the gradient of a {@linkplain Weight#isTrainable trainable} weight, as {@link #weight} returns the weight. It holds nothing
     * of use before {@link ForwardPass#backward}.
     */
    public Tensor gradient(Weight weight, int localId) {
        return find(state().gradients(), weight, localId);
    }

    /**
     * Forgets the micro-batches that were {@linkplain ForwardPass#accumulate accumulated}, so that the next backward pass starts a new
     * step. Every rank calls this when it gives up a step, as it must after a micro-batch was refused.
     */
    public void discardGradients() {
        accumulation.end();
    }

    private static Tensor find(BlockTensors tensors, Weight weight, int localId) {
        Stack stack = tensors.stackOf(weight);
        return stack.of(weight, Checks.inRange("localId", localId, 0, stack.room() - 1));
    }

    /**
     * Moves experts to even out the load since the last such call, as {@link ExpertSet#rebalance(Balancing, ExpertTensors)} does.
     * Their gradients move with them. A graph refuses to replay if its rank's number of experts has changed, or if it holds a backward
     * pass and an expert has got replicas.
     *
     * @param alongside tensors that move with the experts, such as an optimiser's state. Each has {@link #room} equal blocks of rows
     * @throws IllegalStateException if a pass is open, or gradients are being accumulated
     */
    public ExpertSet.Rebalanced rebalance(Balancing balancing, Tensor... alongside) {
        return idle().move(List.of(alongside), tensors -> experts().rebalance(balancing, tensors));
    }

    /** Works like {@link #rebalance(Balancing, Tensor...)}, for a placement of the caller's. */
    public ExpertSet.Rebalanced rebalance(Placement placement, Tensor... alongside) {
        return idle().move(List.of(alongside), tensors -> experts().rebalance(placement, tensors));
    }

    private LayerState idle() {
        if (!openPasses.isEmpty() || accumulation.isOpen()) {
            throw new IllegalStateException(
                    "experts cannot move while a pass is open or gradients are being accumulated");
        }
        return state();
    }

    /**
     * Continues in the group that {@link ExpertGroup#recover()} or {@link ExpertGroup#admit} has returned. Every rank keeps its weights,
     * and the experts that no member holds are placed and reloaded from the latest {@link #save}, or else from the checkpoint or the
     * source. In a group that {@linkplain MoeConfig.Builder#dropLostSlots drops lost slots}, they stay lost until the next {@link
     * #rebalance}. Open passes and accumulated gradients are dropped. The call synchronises. If the group is the layer's own, it does
     * nothing.
     *
     * @param alongside tensors with a block of rows for each local id, as for {@link #rebalance}. A reloaded expert's blocks are cleared
     * @return the local ids that now hold a reloaded expert, which may have taken the place of a replica
     * @throws IllegalArgumentException unless the group {@linkplain ExpertGroup#continues continues} the layer's. A rank that has
     *     rejoined loads the layer again, with {@link LoadOptions#rejoining}
     * @throws IllegalStateException on every rank, if {@link MoeConfig.Builder#maxExpertsPerRank} leaves too little room
     * @throws CheckpointException on every rank, if an expert cannot be reloaded, or other weights have replaced the layer's in the
     *     folder. The call may then be repeated
     */
    public List<Integer> resume(ExpertGroup next, Tensor... alongside) {
        LayerState earlier = state();
        if (next.equals(earlier.group())) {
            return List.of();
        }
        ExpertTensors companions = ExpertTensors.stacked(room(), alongside);
        for (Tensor tensor : alongside) {
            Views.requireUsable("a tensor alongside", tensor, true);
        }
        ExpertSet set = Loading.setIn(next, earlier);
        int[] before =
                Objects.requireNonNullElse(heldBeforeResume, set.placement().expertsOn(next.rank()));
        heldBeforeResume = before;
        LayerState resumed = Loading.resume(next, set, earlier);
        int[] after = set.placement().expertsOn(next.rank());
        List<Integer> reloaded = IntStream.range(0, after.length)
                .filter(id -> id >= before.length || before[id] != after[id])
                .boxed()
                .toList();
        reloaded.forEach(id -> companions.at(id).forEach(tensor -> Views.clear(tensor, next.stream())));
        state = resumed;
        heldBeforeResume = null;
        openPasses.clear();
        accumulation.end();
        return reloaded;
    }

    /**
     * Makes this rank reload lost experts from another copy of the model, until the next {@link #save}. Call it if the latest save has
     * moved, has been replaced, or lies elsewhere on this host. It involves no other rank, and may come between a failed {@link
     * #resume} and its repetition.
     *
     * @throws IllegalArgumentException if the layer was not loaded from a checkpoint, or the model has other settings for its blocks
     * @throws CheckpointException if the copy's layer cannot be opened
     */
    public void reloadFrom(MoeCheckpoint checkpoint) {
        LayerState layer = state();
        if (!(layer.origin() instanceof Origin.Stored stored
                && stored.checkpoint().block().equals(checkpoint.block()))) {
            throw new IllegalArgumentException("the layer was not loaded from a model like the " + checkpoint);
        }
        try (StoredLayer weights = checkpoint.read(stored.layer())) {
            layer.setLatest(
                    new Origin.Latest(checkpoint.folder().toAbsolutePath().toString(), List.of(weights.version())));
        }
    }

    /**
     * Sets a listener that later steps call after they have enqueued each phase. By recording {@linkplain DeviceStream#recordTimed
     * events} there, it can measure the phases. It must neither throw nor call the group.
     */
    public void onPhaseEnd(Consumer<Phase> phaseListener) {
        listener = Objects.requireNonNull(phaseListener, "listener");
    }

    Accumulation accumulation() {
        return accumulation;
    }

    void requireCurrent(LayerState earlier) {
        if (!state().equals(earlier)) {
            throw new IllegalStateException("the pass is from before the layer resumed in another group");
        }
    }

    private LayerState state() {
        if (isClosed) {
            throw new IllegalStateException("the layer is closed");
        }
        LayerState current = state;
        current.requireOwnPlacement();
        return current;
    }

    /**
     * Frees the weights and closes the set of experts, also in a group in which the layer has not resumed yet. This involves no other
     * rank, and closing again does nothing. On a GPU it may wait for the whole device, so ranks that share one close their layers between
     * two calls of {@link ExpertGroup#hostBarrier}.
     */
    @Override
    public void close() {
        if (!isClosed) {
            state.experts().latest().close();
            isClosed = true;
            state.memory().close();
        }
    }
}
