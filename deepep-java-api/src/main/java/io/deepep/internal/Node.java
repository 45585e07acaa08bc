package io.deepep.internal;

import io.deepep.DeviceInfo;
import io.deepep.Network;
import io.deepep.PeerPath;
import io.deepep.Placement;
import io.deepep.kernels.Backend;
import io.deepep.kernels.Inbox;
import io.deepep.kernels.Kernels;
import io.deepep.kernels.Memory;
import io.deepep.kernels.Parcels;
import io.deepep.kernels.PlacementTable;
import io.deepep.kernels.Plane;
import io.deepep.kernels.Queue;
import io.deepep.kernels.RelayTables;
import io.deepep.kernels.WindowLayout;
import io.deepep.transport.Membership;
import io.deepep.transport.Transport;
import java.lang.foreign.MemorySegment;
import java.util.Deque;
import java.util.List;
import java.util.Optional;

/**
 * What joining gives a rank: its device, its link to the others, and kernels that reach them.
 *
 * @param rank its index among the {@link Members}, as is every rank here
 * @param windows the address of each rank's window in this process, or 0 for a far one
 * @param far present if the group spans nodes
 * @param cleanUps what frees the device's side, first step first
 */
record Node(
        Plan plan,
        int rank,
        Membership membership,
        Backend backend,
        Queue queue,
        Kernels kernels,
        List<Long> windows,
        List<DeviceInfo> devices,
        Locality locality,
        Optional<FarLinks> far,
        Deque<Runnable> cleanUps) {

    /** Shared, since a control area grows with the ranks, and they may all be threads of this JVM. */
    private static final MemorySegment ZEROS = MemorySegment.ofArray(new long[8192]);

    /** The number by which users know this rank. */
    int publicRank() {
        return plan.members().rankAt(rank);
    }

    long window() {
        return windows.get(rank);
    }

    WindowLayout layout() {
        return plan.layout();
    }

    PeerPath pathTo(int peer) {
        Optional<Network.Transport> chosen = locality.transport(rank, peer);
        Optional<Transport> link = chosen.flatMap(_ -> far).map(FarLinks::transport);
        Optional<GpuDirect> gpuDirect = chosen.flatMap(_ -> far).flatMap(FarLinks::gpuDirect);
        return new Path(
                locality.nodes().of(peer),
                chosen,
                locality.reason(rank, peer)
                        + gpuDirect.map(choice -> "; " + choice.reason()).orElse(""),
                gpuDirect.filter(GpuDirect::isUsed).isPresent(),
                link.map(transport -> transport.connections(peer)).orElse(0),
                link.map(transport -> transport.bytesSent(peer)).orElse(0L),
                link.map(transport -> transport.bytesReceived(peer)).orElse(0L));
    }

    /** Must be done before any peer makes a call. */
    void initialiseControlArea() {
        for (long done = 0; done < layout().controlBytes(); done += ZEROS.byteSize()) {
            upload(
                    queue,
                    ZEROS.asSlice(0, Math.min(ZEROS.byteSize(), layout().controlBytes() - done)),
                    window() + done);
        }
        long[] addresses = windows.stream().mapToLong(Long::longValue).toArray();
        upload(queue, MemorySegment.ofArray(addresses), window() + layout().windows());
        far.ifPresent(links -> {
            int[] tables = RelayTables.encode(links.staging().slots(), rank);
            upload(queue, MemorySegment.ofArray(tables), window() + layout().relayTables());
        });
        writePlacement(plan.placement());
    }

    /** No kernel may be running. */
    void writePlacement(Placement placement) {
        int[][] table = plan.members().tableOf(placement);
        upload(queue, MemorySegment.ofArray(PlacementTable.encode(layout(), table)), window() + layout().placement());
        upload(
                queue,
                MemorySegment.ofArray(new long[] {PlacementTable.hash(table)}),
                window() + WindowLayout.STATE_PLACEMENT);
    }

    /** Copies into the window, and has finished on return. The queue must be idle, or the wait has no deadline. */
    void upload(Queue idle, MemorySegment bytes, long address) {
        Plane from = Plane.bytesOf(bytes);
        idle.copy(from, inWindow(address, from.rowBytes(), from.columns(), 1), 1);
    }

    /** The reverse of {@link #upload}. */
    void download(Queue idle, long address, MemorySegment bytes) {
        Plane to = Plane.bytesOf(bytes);
        idle.copy(inWindow(address, to.rowBytes(), to.columns(), 1), to, 1);
    }

    /** A copy of every rank's inbox here. The queue must be idle. */
    MemorySegment readInboxes(Queue idle) {
        MemorySegment inboxes = MemorySegment.ofArray(new long[layout().ranks() * Inbox.BYTES / Long.BYTES]);
        download(idle, window() + layout().inbox(0), inboxes);
        for (int peer : farPeers()) {
            long parcel = far.orElseThrow().staging().parcels().onHost() + new Parcels(layout()).from(peer);
            MemorySegment.copy(Memory.ALL, parcel, inboxes, (long) peer * Inbox.BYTES, Inbox.BYTES);
        }
        return inboxes;
    }

    int[] farPeers() {
        return locality.nodes().farFrom(rank);
    }

    boolean isNear(int peer) {
        return locality.nodes().areNear(rank, peer);
    }

    Plane inWindow(long address, long rowStride, int columns, int elementBytes) {
        return Plane.dense(address, rowStride, columns, elementBytes, backend.isGpu());
    }

    /** Whether peers can reach all of a tensor's first rows. */
    boolean holds(Plane plane, long rows) {
        long end = plane.at(rows - 1, plane.columns() - 1) + plane.elementBytes();
        return !plane.isOnHeap() && plane.address() >= window() && end <= window() + plan.windowBytes();
    }
}
