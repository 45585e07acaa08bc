package io.deepep.kernels.cuda.params;

import io.deepep.kernels.InternodeResources;
import io.deepep.kernels.layout.ChunkSlots;
import io.deepep.kernels.layout.ControlStaging;
import io.deepep.kernels.layout.ExpertSetMemory;
import io.deepep.kernels.layout.HostStatus;
import io.deepep.kernels.layout.InternodeTables;
import io.deepep.kernels.layout.PlacementTable;
import io.deepep.kernels.layout.WindowLayout;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * A rank's view of its group, and of the set of experts that a launch is for. It is the first parameter of most
 * kernels. {@link WindowLayout} and {@link ExpertSetMemory} describe the memory that it points to.
 */
public final class GroupStruct extends Struct {
    private final Word rank = int32();
    private final Word ranks = int32();
    private final Word expertSet = int32();
    private final Word experts = int32();
    private final Word topK = int32();
    private final Word maxLocalExperts = int32();
    private final Word maxBins = int32();

    /** Where the control messages start in any rank's window. The next two are offsets of the same kind. */
    private final Word controlOffset = int64();

    private final Word countsOffset = int64();
    private final Word basesOffset = int64();
    private final Word state = pointer("State");
    private final Word windows = pointer("char* const");
    private final Word hostStatus = pointer("HostStatus");
    private final Word load = pointer("u64");
    private final Word loadCopy = pointer("u64");
    private final Word placementHash = pointer("const i64");
    private final Word binStarts = pointer("const int");
    private final Word binRanks = pointer("const int");
    private final Word firstChoices = pointer("const int");
    private final Word choices = pointer("const int");
    private final Word chunkCounts = pointer("int");
    private final Word totals = pointer("i64");
    private final @Nullable InternodeStruct internode = spansNodes() ? new InternodeStruct(this) : null;

    public GroupStruct(Struct parent) {
        super("Group", parent);
    }

    public void set(Values values) {
        WindowLayout layout = values.layout();
        long window = values.window();
        rank.set(values.rank());
        ranks.set(layout.ranks());
        maxLocalExperts.set(layout.maxLocalExperts());
        maxBins.set(layout.maxBins());
        controlOffset.set(layout.controlMessages(0));
        countsOffset.set(layout.count(0, 0));
        basesOffset.set(layout.base(0));
        state.set(window);
        windows.set(window + layout.windows());
        hostStatus.set(values.hostStatus());
        chunkCounts.set(window + layout.chunkCounts());
        totals.set(window + layout.totals());
        if (internode != null) {
            internode.set(values.internode().orElseThrow(), layout, values.rank(), window);
        }
    }

    public void setExperts(ExpertSetMemory set) {
        PlacementTable placement = set.placement();
        expertSet.set(set.number());
        experts.set(placement.experts());
        topK.set(set.topK());
        load.set(set.load());
        loadCopy.set(set.loadCopy().onDevice());
        placementHash.set(placement.address());
        binStarts.set(placement.binStarts());
        binRanks.set(placement.binRanks());
        firstChoices.set(placement.firstChoices());
        choices.set(placement.choices());
    }

    /** What the struct is filled from. The rank's window and its {@link HostStatus} are addresses on the GPU. */
    public record Values(
            WindowLayout layout, int rank, long window, long hostStatus, Optional<InternodeResources> internode) {}

    /** What a group that spans nodes adds. See {@link ControlStaging}, {@link ChunkSlots} and {@link InternodeTables}. */
    private static final class InternodeStruct extends Struct {
        private final Word node = int32();
        private final Word forwarders = int32();
        private final Word links = int32();
        private final Word stagingStride = int32();
        private final Word stagingBases = int32();
        private final Word stagingFrom = pointer("char");
        private final Word stagingTo = pointer("char");
        private final Word slots = pointer("char");
        private final Word slotBytes = int64();
        private final Word nodes = pointer("const int");
        private final Word roles = pointer("const int");
        private final Word partners = pointer("const int");
        private final Word counts = pointer("int");
        private final Word records = pointer("u16");

        InternodeStruct(Struct parent) {
            super("InternodeGroup", parent);
        }

        void set(InternodeResources resources, WindowLayout layout, int rank, long window) {
            ChunkSlots chunkSlots = resources.slots();
            ControlStaging staging = new ControlStaging(layout);
            InternodeTables tables = new InternodeTables(window + layout.internodeTables(), layout.ranks());
            long start = resources.controlStaging().onDevice();
            node.set(chunkSlots.nodes().of(rank));
            forwarders.set(chunkSlots.forwarders());
            links.set(chunkSlots.partnersOf(rank).length);
            stagingStride.set(staging.stride());
            stagingBases.set(staging.bases());
            stagingFrom.set(start + staging.from(0));
            stagingTo.set(start + staging.to(0));
            slots.set(resources.slotsAddress());
            slotBytes.set(chunkSlots.slotBytes());
            nodes.set(tables.address());
            roles.set(tables.roles());
            partners.set(tables.partners());
            counts.set(tables.counts());
            records.set(tables.records());
        }
    }
}
