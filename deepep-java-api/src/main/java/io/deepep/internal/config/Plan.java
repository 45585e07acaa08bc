package io.deepep.internal.config;

import io.deepep.Device;
import io.deepep.LaneConfig;
import io.deepep.MemoryNeeds;
import io.deepep.MoeConfig;
import io.deepep.Placement;
import io.deepep.foreign.Memory;
import io.deepep.internal.check.Checks;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.cpu.CpuBackend;
import io.deepep.kernels.cuda.CudaBackend;
import io.deepep.kernels.layout.ChunkSlots;
import io.deepep.kernels.layout.ControlStaging;
import io.deepep.kernels.layout.ExpertSetMemory;
import io.deepep.kernels.layout.HostStatus;
import io.deepep.kernels.layout.Nodes;
import io.deepep.kernels.layout.RouteMemory;
import io.deepep.kernels.layout.WindowLayout;
import java.util.stream.IntStream;

/**
 * A configuration with its defaults filled in for one set of members and one device. Joining allocates memory by these
 * numbers, and {@link MoeConfig#memoryNeeds} reports the same ones. Instances are immutable.
 */
public final class Plan {
    private static final long SMALL_JOB_BYTES = 256 << 20;
    private static final long SPARE_BYTES = 64 << 20;
    private static final int PADDING_ROWS_PER_EXPERT = 128;
    /**
     * How many times an expert's mean load a rank is assumed to get, beyond twice that for each expert that it holds.
     * In the recorded loads of the model OLMoE, the busiest ranks need up to 5.5.
     */
    private static final int HOT_EXPERT_SHARES = 6;

    private static final int DEFAULT_ROUTES = 64;
    private static final int LARGEST_PAGE_BYTES = 64 << 10;

    private record Needs(long deviceBytes, long allocatableBytes, long hostBytes, int maxRowsReceived)
            implements MemoryNeeds {}

    private final MoeConfig config;
    private final Device device;
    private final Members members;
    private final OpenSets sets;
    private final WindowLayout layout;
    private final int ranksOnHost;
    private final int budget;
    private final int plannedRows;
    private final int maxRows;
    private final long windowBytes;

    /** Makes the plan for a group that has all its ranks. Until the ranks have met, all of them are assumed to be on this host. */
    public Plan(MoeConfig config, int ranks, Device device) {
        this(config, Members.all(ranks), OpenSets.onlyDefault(config, placementOf(config, ranks)), ranks, device);
    }

    private Plan(MoeConfig config, Members members, OpenSets sets, int ranksOnHost, Device device) {
        this.ranksOnHost = ranksOnHost;
        this.config = config;
        this.device = device;
        this.members = members;
        this.sets = sets;
        layout = layoutOf(config, members);
        if (!config.network().nodes().isEmpty()) {
            Checks.inRange("the ranks given a node", config.network().nodes().size(), members.all(), members.all());
        }
        int sms = config.overlapsCompute() ? CudaBackend.DEFAULT_SMS : Device.MAX_BUDGET;
        budget = device.budget().orElse(device.isCuda() ? sms : CpuBackend.defaultThreads(ranksOnHost));
        plannedRows = config.maxRowsReceived().orElseGet(this::defaultRows);
        long heap = config.windowBytes().orElseGet(this::defaultHeapBytes);
        for (LaneConfig lane : config.reservedLanes()) {
            heap += new LanePlan(lane, config, layout).windowBytes();
            Checks.inRange("the window's bytes, with its lanes", heap, 1, MoeConfig.MAX_WINDOW_BYTES);
        }
        windowBytes = Memory.alignUp(layout.controlBytes() + heap, WindowLayout.GRANULARITY);
        // Rows that the window cannot hold as 16-bit numbers could never be combined.
        long fitting = (windowBytes - layout.controlBytes()) / (2L * config.hidden());
        maxRows = config.maxRowsReceived().orElse(Math.clamp(fitting, plannedRows, Integer.MAX_VALUE));
    }

    public Plan withRanksOnHost(int count) {
        return new Plan(config, members, sets, count, device);
    }

    /** Returns the plan for a group of these members. */
    public Plan with(Members present, OpenSets current) {
        return new Plan(config, present, current, present.count(), device);
    }

    /** Returns the members of the job's first group. */
    public Members initialMembers() {
        return Members.lowest(initialRanks(config, members.all()), members.all());
    }

    private static int initialRanks(MoeConfig config, int ranks) {
        return Checks.inRange("initialRanks", config.initialRanks().orElse(ranks), 1, ranks);
    }

    private static Placement placementOf(MoeConfig config, int ranks) {
        Members first = Members.lowest(initialRanks(config, ranks), ranks);
        Placement placement = config.placement().orElseGet(() -> first.inOrder(config.experts()));
        if (placement.ranks() != ranks) {
            throw new IllegalArgumentException(
                    "the placement has %d ranks, but the group has %d".formatted(placement.ranks(), ranks));
        }
        return placement;
    }

    public static WindowLayout layoutOf(MoeConfig config, int ranks) {
        return layoutOf(config, Members.all(ranks));
    }

    private static WindowLayout layoutOf(MoeConfig config, Members members) {
        int placed = Placements.mostLocalExperts(placementOf(config, members.all()));
        int most = Checks.inRange(
                "maxExpertsPerRank", config.maxExpertsPerRank().orElse(placed), placed, Placement.MAX_REPLICAS);
        return new WindowLayout(members.count(), config.experts(), config.topK(), most);
    }

    private int defaultRows() {
        long slots = (long) config.maxTokensPerRank() * config.topK();
        long generous = Math.max(Math.max(2 * slots, skewedRows()), SMALL_JOB_BYTES / (2L * config.hidden()));
        long rows =
                Math.min(generous, slots * layout.ranks()) + (long) PADDING_ROWS_PER_EXPERT * layout.maxLocalExperts();
        return (int) Math.min(rows, Integer.MAX_VALUE);
    }

    /**
     * Estimates the rows of a rank with busy experts. The fewer experts a rank holds, the less their loads even out.
     * The estimate is capped on the assumption that a token names each expert at most once. Ranks that may join later
     * send nothing yet, and lost ones still count, because their experts go to the others.
     */
    private long skewedRows() {
        long held = Placements.mostLocalExperts(placementOf(config, members.all()));
        long tokens = (long) config.maxTokensPerRank() * Math.max(members.count(), initialRanks(config, members.all()));
        long skewed = Math.ceilDiv(tokens * config.topK() * (2 * held + HOT_EXPERT_SHARES), config.experts());
        return Math.min(skewed, tokens * held);
    }

    private long defaultHeapBytes() {
        long tensors = 2 * 2L * config.hidden() * ((long) plannedRows + config.maxTokensPerRank());
        long route = RouteMemory.bytes(
                layout.ranks(), layout.maxLocalExperts(), config.maxTokensPerRank(), config.topK(), false);
        return tensors + DEFAULT_ROUTES * route + SPARE_BYTES;
    }

    public MemoryNeeds memoryNeeds() {
        long host = device.isCuda() ? HostStatus.BYTES : CpuBackend.hostBytes(budget, config.hidden());
        return new Needs(windowBytes, windowBytes - layout.controlBytes(), host + mostStagingBytes(), plannedRows);
    }

    private long mostStagingBytes() {
        Nodes nodes = new Nodes(
                config.network().nodes().stream().mapToInt(Integer::intValue).toArray());
        if (nodes.count() <= 1) {
            return 0;
        }
        ChunkSlots slots = chunkSlots(nodes);
        long most =
                IntStream.range(0, nodes.ranks()).mapToLong(slots::bytes).max().orElseThrow();
        return wholePages(new ControlStaging(layout).bytes()) + wholePages(most);
    }

    /** Rounds a size up to whole pages, for any page size that Linux uses. */
    public static long wholePages(long bytes) {
        return Memory.alignUp(bytes, LARGEST_PAGE_BYTES);
    }

    /** Returns the layout of the buffers through which normal mode sends rows between these nodes. */
    public ChunkSlots chunkSlots(Nodes nodes) {
        int chunkBytes = config.network().chunkBytes().orElse(ChunkSlots.defaultChunkBytes(nodes));
        return new ChunkSlots(nodes, config.topK(), config.hidden(), config.maxTokensPerRank(), chunkBytes);
    }

    public MoeConfig config() {
        return config;
    }

    public Device device() {
        return device;
    }

    public Members members() {
        return members;
    }

    /** Returns the sets of experts that the group starts with. */
    public OpenSets sets() {
        return sets;
    }

    /** Throws unless a set of experts is within the limits of the configuration. */
    public void requireFits(OpenSets.Entry set) {
        Placement placement = set.placement();
        Checks.inRange("the set's number of experts", placement.experts(), 1, config.experts());
        Checks.inRange("the set's topK", set.topK(), 1, config.topK());
        Checks.inRange("the set's hidden size", set.hidden(), 1, config.hidden());
        Checks.inRange("the placement's number of ranks", placement.ranks(), members.all(), members.all());
        Checks.inRange(
                "the most experts on a rank", Placements.mostLocalExperts(placement), 1, layout.maxLocalExperts());
    }

    /** Throws unless the window has room for the sets that the group starts with. They grow with the number of members. */
    public void requireRoomForSets() {
        long needed = sets.sets().stream()
                .filter(set -> set.number() != 0)
                .mapToLong(set -> ExpertSetMemory.bytes(layout, set.placement().experts()))
                .map(bytes -> Memory.alignUp(bytes, WindowLayout.ALIGNMENT))
                .sum();
        long room = windowBytes - layout.controlBytes();
        if (needed > room) {
            String message = "its sets of experts need %d bytes with %d members, but it has room for %d"
                    .formatted(needed, members.count(), room);
            throw new BackendException(message, true, null);
        }
    }

    public WindowLayout layout() {
        return layout;
    }

    public int ranksOnHost() {
        return ranksOnHost;
    }

    int budget() {
        return budget;
    }

    /** Returns the most rows that a route may bring to this rank. */
    public int maxRows() {
        return maxRows;
    }

    /** Returns the size of the whole window, including the control area at its start. */
    public long windowBytes() {
        return windowBytes;
    }
}
