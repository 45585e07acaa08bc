package io.deepep.internal;

import io.deepep.kernels.Backend;
import io.deepep.kernels.Backend.HostWords;
import io.deepep.kernels.BackendException;
import io.deepep.kernels.ChunkSlots;
import io.deepep.kernels.LaneStaging;
import io.deepep.kernels.Nodes;
import io.deepep.kernels.Parcels;
import io.deepep.kernels.Staging;
import io.deepep.kernels.WindowLayout;
import io.deepep.kernels.cpu.HostMemory;
import io.deepep.transport.Transport;
import io.deepep.transport.TransportException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;

/** A rank's way to its far peers: the transport, the memory that is registered with it, and the courier. */
final class FarLinks {
    /** Host memory that peers can write and kernels can use. */
    record Pinned(Transport.Region region, HostWords words) {}

    /**
     * The memory of normal mode, before peers' keys are known.
     *
     * @param gpuDirect present where that is a choice: on a GPU, with UCX
     */
    record Regions(Pinned parcels, Transport.Region slots, long slotsAddress, Optional<GpuDirect> gpuDirect) {
        static Regions allocate(
                Transport transport, Backend backend, long parcelBytes, long slotBytes, Optional<GpuDirect> wanted) {
            Pinned parcels = pinned(transport, backend, parcelBytes);
            Optional<GpuDirect> outcome = wanted;
            if (wanted.filter(GpuDirect::isUsed).isPresent()) {
                Backend.Allocation memory = backend.allocate(slotBytes);
                Optional<Transport.Region> direct =
                        transport.registerDeviceMemory(memory.memory().address(), slotBytes, memory::close);
                if (direct.isPresent()) {
                    return new Regions(parcels, direct.get(), direct.get().address(), wanted);
                }
                outcome = Optional.of(GpuDirect.staged("UCX could not register GPU memory"));
            }
            Pinned slots = pinned(transport, backend, slotBytes);
            return new Regions(parcels, slots.region(), slots.words().onDevice(), outcome);
        }

        byte[] keys() {
            return ByteBuffer.allocate(2 * Integer.BYTES)
                    .putInt(parcels.region().key())
                    .putInt(slots.key())
                    .array();
        }
    }

    private final Transport transport;
    private final Backend backend;
    private final WindowLayout layout;
    private final int rank;
    private final Courier courier;
    private final ParcelShipper parcels;
    private final Staging staging;
    private final Optional<GpuDirect> gpuDirect;

    /** Unpinning could wait for the whole GPU, so the memory of closed lanes is kept for later ones. */
    private final List<Pinned> spareLaneMemory = new ArrayList<>();

    /**
     * @param window this rank's, if the transport can send from it
     * @param keys each rank's {@link Regions#keys}
     */
    FarLinks(
            Transport transport,
            Backend backend,
            Plan plan,
            ChunkSlots slots,
            int rank,
            Regions regions,
            Optional<Transport.Region> window,
            List<byte[]> keys) {
        this.transport = transport;
        this.backend = backend;
        layout = plan.layout();
        this.rank = rank;
        gpuDirect = regions.gpuDirect();
        var notices = new SharedRegion(regions.parcels().region(), intsAt(keys, 0));
        var chunks = new SharedRegion(regions.slots(), intsAt(keys, Integer.BYTES));
        courier = new Courier(transport, backend.mailbox(), rank, plan, backend.isGpu());
        parcels = new ParcelShipper(transport, new Parcels(layout), notices, chunks, slots, rank);
        courier.add(parcels);
        var shipper = new ChunkShipper(transport, new Parcels(layout), notices, slots, chunks, window, rank);
        courier.add(shipper);
        staging = new Staging(
                regions.parcels().words(), slots, regions.slotsAddress(), courier::ring, window.map(_ -> shipper));
    }

    private static int[] intsAt(List<byte[]> messages, int offset) {
        return messages.stream()
                .mapToInt(message -> ByteBuffer.wrap(message).getInt(offset))
                .toArray();
    }

    private static Pinned pinned(Transport transport, Backend backend, long bytes) {
        var words = new AtomicReference<HostWords>();
        try {
            Transport.Region region = transport.allocate(Plan.wholePages(bytes), fresh -> {
                HostMemory.commit(fresh.address(), fresh.bytes());
                words.set(backend.pin(fresh.address(), fresh.bytes()));
            });
            return new Pinned(region, Objects.requireNonNull(words.get()));
        } catch (TransportException e) {
            throw new BackendException(String.valueOf(e.getMessage()), true, e);
        }
    }

    Optional<GpuDirect> gpuDirect() {
        return gpuDirect;
    }

    Transport transport() {
        return transport;
    }

    Courier courier() {
        return courier;
    }

    Staging staging() {
        return staging;
    }

    /** Cleared memory for a lane's staging. */
    Pinned takeLaneMemory(LaneStaging lane) {
        Optional<Pinned> spare = spareLaneMemory.stream()
                .filter(memory -> memory.region().bytes() >= lane.bytes())
                .min(Comparator.comparingLong(memory -> memory.region().bytes()));
        spare.ifPresent(spareLaneMemory::remove);
        Pinned memory = spare.orElseGet(() -> pinned(transport, backend, lane.bytes()));
        lane.clear(memory.words().onHost());
        return memory;
    }

    /** No peer may write to the memory any more. */
    void giveBack(Pinned laneMemory) {
        spareLaneMemory.add(laneMemory);
    }

    LaneShipper startShipping(LaneStaging lane, Pinned memory, int[] keys) {
        Nodes nodes = staging.nodes();
        var region = new SharedRegion(memory.region(), keys);
        var shipper = new LaneShipper(transport, parcels, lane, region, nodes, rank, layout.topK());
        courier.add(shipper);
        return shipper;
    }

    /** Waits a bounded time until the messages that have been published have reached the peers. */
    void deliver() {
        courier.deliver(parcels, staging.nodes().farFrom(rank));
    }

    /** Word of this rank's leaving travels another way, and must not overtake its last messages. */
    void leave() {
        deliver();
        courier.stop();
    }
}
