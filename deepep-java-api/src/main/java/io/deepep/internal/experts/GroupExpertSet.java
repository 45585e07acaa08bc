package io.deepep.internal.experts;

import io.deepep.Balancing;
import io.deepep.ExpertSet;
import io.deepep.ExpertTensors;
import io.deepep.Placement;
import io.deepep.Tensor;
import io.deepep.internal.call.Lease;
import io.deepep.internal.check.Checks;
import io.deepep.internal.config.OpenSets;
import io.deepep.internal.join.RankContext;
import io.deepep.kernels.Queue;
import io.deepep.kernels.layout.ExpertSetMemory;
import io.deepep.kernels.layout.PlacementTable;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicReference;

/** The implementation of {@link ExpertSet}. It keeps the set's block and load, and leaves calls to its {@link Owner}. */
public final class GroupExpertSet implements ExpertSet {
    /** What errors call a set. */
    public static final String NAME = "the set of experts";

    /** Makes those of a set's calls that belong to the group's sequence, or concern its lanes. */
    public interface Owner {
        void setPlacement(GroupExpertSet set, Placement next);

        Rebalanced rebalance(GroupExpertSet set, Balancing balancing, ExpertTensors weights);

        Rebalanced rebalance(GroupExpertSet set, Placement next, ExpertTensors weights);

        void sumReplicas(GroupExpertSet set, ExpertTensors gradients);

        void findLostSlots(GroupExpertSet set, Tensor topkIds, Tensor masks);

        void close(GroupExpertSet set);
    }

    /** The set's block in the window, and the lease that keeps it. */
    public record Block(long address, Lease lease) {}

    private final RankContext context;
    private final Owner owner;
    private final Lease lease;
    private final SetLoad load;
    private final ExpertSetMemory memory;
    private volatile OpenSets.Entry entry;
    private volatile int localExperts;

    /** All of a rank's groups share this for one set. */
    private volatile AtomicReference<ExpertSet> latest = new AtomicReference<>(this);

    /** This rank's load when the set was last balanced. */
    private volatile long[] balancedLoad;

    /** The block is not usable until {@link #initialise} has run. */
    public GroupExpertSet(
            RankContext context,
            Owner owner,
            OpenSets.Entry entry,
            Block block,
            LoadCopies copies,
            long[] earlierLoad) {
        this.context = context;
        this.owner = owner;
        this.entry = entry;
        localExperts = entry.placement().expertsOn(context.publicRank()).length;
        lease = block.lease();
        balancedLoad = new long[entry.placement().experts()];
        load = new SetLoad(copies, earlierLoad, entry.placement().expertsOn(context.publicRank()));
        var table = new PlacementTable(
                block.address() + ExpertSetMemory.loadBytes(context.layout()),
                context.layout(),
                entry.placement().experts());
        memory = new ExpertSetMemory(
                entry.number(), entry.topK(), block.address(), table, load.copyOf(context.layout()));
    }

    /** Writes the block. The queue must be idle. */
    public void initialise(Queue idle) {
        context.upload(idle, MemorySegment.ofArray(new long[context.layout().maxLocalExperts()]), memory.load());
        writeTable(idle, placement());
    }

    /** Changes the placement. The queue must be idle, and no kernel may be running for the set. */
    public void replacePlacement(Queue idle, Placement next) {
        writeTable(idle, next);
        load.setHeld(next.expertsOn(context.publicRank()));
        entry = entryWith(next);
        localExperts = next.expertsOn(context.publicRank()).length;
    }

    private void writeTable(Queue idle, Placement placement) {
        int[] table = memory.placement().encode(context.plan().members().tableOf(placement), this::distanceTo);
        context.upload(idle, MemorySegment.ofArray(table), memory.placement().address());
    }

    private int distanceTo(int peer) {
        return switch (context.plan().config().replicaAffinity()) {
            case NONE -> 0;
            case NODE -> context.isIntranode(peer) ? 0 : 1;
            case RANK -> peer == context.rank() ? 0 : context.isIntranode(peer) ? 1 : 2;
        };
    }

    /** Returns the implementation of a set that a user gave, which must be an open set of the group with this context. */
    @SuppressWarnings("ReferenceEquality")
    public static GroupExpertSet requireOwn(RankContext context, ExpertSet set) {
        if (!(set instanceof GroupExpertSet own) || own.context != context) {
            throw new IllegalArgumentException(
                    "the set of experts belongs to another group; after recover or admit, get it with expertSet");
        }
        own.lease.requireOpen(NAME);
        return own;
    }

    public Lease lease() {
        return lease;
    }

    public OpenSets.Entry entry() {
        return entry;
    }

    private OpenSets.Entry entryWith(Placement next) {
        return new OpenSets.Entry(number(), topK(), hidden(), next);
    }

    /** Returns the set as normal mode's kernels see it. */
    public ExpertSetMemory memory() {
        return memory;
    }

    /** Returns the set as a lane's kernels see it. No two lanes may have the same key at one time. */
    public ExpertSetMemory memoryFor(Object lane) {
        return new ExpertSetMemory(number(), topK(), memory.load(), memory.placement(), load.copyOf(lane));
    }

    /** Returns how many experts this rank holds now. */
    public int localExperts() {
        return localExperts;
    }

    /** Returns this rank's load since the set was last balanced. */
    public long[] recentLoad() {
        long[] total = expertLoad();
        Arrays.setAll(total, expert -> total[expert] - balancedLoad[expert]);
        return total;
    }

    public void restartRecentLoad() {
        balancedLoad = expertLoad();
    }

    /** Takes over from the same set in the previous group. */
    public void succeed(GroupExpertSet earlier) {
        latest = earlier.latest;
        latest.set(this);
        balancedLoad = Arrays.copyOf(earlier.balancedLoad, experts());
    }

    /** Stops reading the load, which must happen before its memory is freed or reused. */
    public void closeLoad() {
        load.close();
    }

    @Override
    public int number() {
        return entry.number();
    }

    @Override
    public ExpertSet latest() {
        return latest.get();
    }

    @Override
    public int experts() {
        return placement().experts();
    }

    @Override
    public int topK() {
        return entry.topK();
    }

    @Override
    public int hidden() {
        return entry.hidden();
    }

    @Override
    public Placement placement() {
        return entry.placement();
    }

    @Override
    public void setPlacement(Placement next) {
        requireFits(next);
        owner.setPlacement(this, next);
    }

    private void requireFits(Placement next) {
        Checks.inRange("the placement's number of experts", next.experts(), experts(), experts());
        context.plan().requireFits(entryWith(next));
    }

    @Override
    public Rebalanced rebalance(Balancing balancing, ExpertTensors weights) {
        int members = context.plan().members().count();
        Checks.inRange(
                "the number of experts on each of %d members, with %d spare slots,"
                        .formatted(members, balancing.spareSlots()),
                Math.min(experts(), Math.ceilDiv(experts() + balancing.spareSlots(), members)),
                1,
                context.layout().maxLocalExperts());
        return owner.rebalance(this, balancing, weights);
    }

    @Override
    public Rebalanced rebalance(Placement next, ExpertTensors weights) {
        requireFits(next);
        Set<Integer> lost = Set.copyOf(lostExperts());
        for (int expert : context.plan().members().lostExperts(next)) {
            if (!lost.contains(expert)) {
                throw new IllegalArgumentException("the placement has expert %d on no member; the members are %s"
                        .formatted(expert, context.plan().members().ranks()));
            }
        }
        return owner.rebalance(this, next, weights);
    }

    @Override
    public void sumReplicas(ExpertTensors gradients) {
        owner.sumReplicas(this, gradients);
    }

    @Override
    public List<Integer> lostExperts() {
        return context.plan().members().lostExperts(placement());
    }

    @Override
    public void findLostSlots(Tensor topkIds, Tensor masks) {
        owner.findLostSlots(this, topkIds, masks);
    }

    @Override
    public long[] expertLoad() {
        return load.get();
    }

    @Override
    public void close() {
        owner.close(this);
    }

    @Override
    public String toString() {
        return "expert set %d (%d experts, topK %d, hidden %d)".formatted(number(), experts(), topK(), hidden());
    }
}
