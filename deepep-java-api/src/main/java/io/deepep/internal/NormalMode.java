package io.deepep.internal;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.deepep.Layout;
import io.deepep.MoeConfig;
import io.deepep.Routing;
import io.deepep.Tensor;
import io.deepep.kernels.CallCounters.Counter;
import io.deepep.kernels.CallCounters.Meter;
import io.deepep.kernels.Cause;
import io.deepep.kernels.ChunkSlots;
import io.deepep.kernels.Fault;
import io.deepep.kernels.Field;
import io.deepep.kernels.Header;
import io.deepep.kernels.Inbox;
import io.deepep.kernels.Kernels;
import io.deepep.kernels.Part;
import io.deepep.kernels.Plane;
import io.deepep.kernels.Queue;
import io.deepep.kernels.Relay;
import io.deepep.kernels.RouteMemory;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import java.util.function.IntConsumer;
import java.util.function.ToLongBiFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Normal mode's calls as sequences of kernels, the same on every back end. Each first checks its arguments, so that a
 * mistake in the program throws before anything is sent. A fault that depends on the data goes into the header instead,
 * and the call takes its turn.
 */
final class NormalMode {
    record NewRoute(RouteMemory memory, Lease lease) {}

    private final Node node;
    private final MoeConfig config;
    private final Kernels kernels;
    private final Arguments arguments;
    private final Optional<ChunkSlots> slots;
    private final WindowHeap heap;
    private final StreamOrder order;
    private final Health health;
    private final Operands operands;
    private volatile long step = FieldCodes.NO_STEP;

    NormalMode(Node node, WindowHeap heap, StreamOrder order, Health health, GraphLeases graphs) {
        this.health = health;
        operands = new Operands(graphs);
        this.node = node;
        this.heap = heap;
        this.order = order;
        config = node.plan().config();
        kernels = node.kernels();
        slots = node.far().map(links -> links.staging().slots());
        arguments = new Arguments(config, node.backend().isGpu());
    }

    void setStep(long tag) {
        step = tag;
    }

    /** For the next {@link #run}. */
    Operands operands() {
        return operands;
    }

    /** Enqueues a call's kernels. If that fails half-way, peers would take this rank's next call for the rest of this one. */
    void run(Queue queue, Runnable steps) {
        operands.run(queue, order, () -> {
            try {
                order.follow(queue);
                CpuReplays.noteTurn();
                steps.run();
                order.extend(queue);
            } catch (RuntimeException | Error halfDone) {
                health.abortUnlessBroken();
                order.extend(queue);
                throw halfDone;
            }
        });
    }

    /** @param leaseOf makes the lease of the route's block, if it has one */
    NewRoute route(Queue queue, Routing routing, Function<Optional<WindowHeap.Block>, Lease> leaseOf) {
        Plane ids = arguments.ids(routing.topkIds());
        Plane keys = arguments.keys(routing);
        Header header = header(Operation.ROUTE).set(Field.LAYOUT, FieldCodes.of(routing.layout()));
        long capacity = Math.min(node.plan().maxRows(), routing.capacity().orElse(Integer.MAX_VALUE));

        NewRoute route = allocateRoute(queue, header, routing.topkIds().rows(), routing.layout(), leaseOf);
        header.announceTokens(route.memory().tokens());
        operands.input("topkIds", (TensorView) routing.topkIds())
                .input("keys", (TensorView) routing.keys().orElse(null));
        operands.using("the route", route.lease());
        try {
            run(queue, () -> {
                kernels.count(queue, route.memory(), ids, keys);
                kernels.agree(queue, route.memory(), header, ids, capacity);
                kernels.place(queue, route.memory());
            });
        } catch (RuntimeException e) {
            route.lease().close();
            throw e;
        }
        return route;
    }

    private NewRoute allocateRoute(
            Queue queue,
            Header header,
            int tokens,
            Layout layout,
            Function<Optional<WindowHeap.Block>, Lease> leaseOf) {
        int experts = node.layout().maxLocalExperts();
        long bytes = RouteMemory.bytes(node.layout().ranks(), experts, tokens, config.topK());
        boolean tooMany = tokens > config.maxTokensPerRank();
        Optional<WindowHeap.Block> block = tooMany ? Optional.empty() : heap.allocate(bytes, queue);
        if (tooMany) {
            header.refuse(new Fault(Cause.TOO_MANY_TOKENS, tokens, config.maxTokensPerRank()));
        } else if (block.isEmpty()) {
            header.refuse(heap.shortage(bytes));
        }
        long address = block.map(WindowHeap.Block::address)
                .orElse(node.window() + node.layout().spareRoute());
        int alignment = layout.isByExpert() ? layout.alignment() : 0;
        return new NewRoute(
                new RouteMemory(
                        address, experts, block.isPresent() ? tokens : 0, config.topK(), alignment, layout.stride()),
                leaseOf.apply(block));
    }

    void dispatch(Queue queue, GroupRoute route, DispatchRequest call) {
        Kernels.Scatter scatter = arguments.scatter(route, call);
        Map<Part, Plane> parts = arguments.written(route, call);
        Header header = dispatchHeader(call);
        long room = room(route, call.rows(), call.rowScales(), call.rowValues(), call.rowIds());
        long sentBytes = scatter.sentRow().rowBytes() + scatter.sentScales().rowBytes();
        var meter = new Meter(route.memory().tokensBySource(), Counter.DISPATCH_BYTES, sentBytes);
        operands.using("the route", route.lease())
                .input("x", call.x())
                .input("scales", call.scales())
                .input("values", call.values());
        operands.output("rows", call.rows())
                .output("rowScales", call.rowScales())
                .output("rowValues", call.rowValues())
                .output("rowIds", call.rowIds());
        try (ReceivingSide receiving = new ReceivingSide(node, heap, queue, header, room)) {
            parts.forEach(receiving::add);
            if (route.layout().isByExpert()) {
                receiving.addSources();
            }
            run(queue, () -> {
                kernels.open(queue, header, route.memory().address(), room, meter);
                scatter(queue, route, scatter);
                kernels.close(queue);
                if (receiving.needsArranging()) {
                    kernels.arrange(queue, route.memory(), receiving.afterDispatch());
                }
            });
        }
    }

    void combine(Queue queue, GroupRoute route, CombineRequest call) {
        Kernels.Gather gather = arguments.gather(route, call);
        Map<Part, Plane> parts = arguments.read(route, call);
        Header header = header(Operation.COMBINE)
                .set(Field.TYPE, FieldCodes.typeOf(call.y()))
                .set(Field.OPTIONS, FieldCodes.options(call.values() != null, call.weights() != null));
        long room = room(route, call.rows(), call.rowValues());
        var meter = new Meter(
                route.memory().rowsBySource(node.layout().ranks()),
                Counter.COMBINE_BYTES,
                gather.y().rowBytes());
        operands.using("the route", route.lease())
                .input("rows", call.rows())
                .input("rowValues", call.rowValues())
                .input("topkWeights", call.weights());
        operands.inputOrInPlace("bias", call.bias(), call.y())
                .output("y", call.y())
                .output("values", call.values());
        try (ReceivingSide receiving = new ReceivingSide(node, heap, queue, header, room)) {
            parts.forEach(receiving::add);
            run(queue, () -> {
                if (receiving.needsArranging()) {
                    kernels.arrange(queue, route.memory(), receiving.beforeCombine());
                }
                kernels.open(queue, header, route.memory().address(), room, meter);
                gather(queue, route, gather);
                kernels.close(queue);
            });
        }
    }

    private void scatter(Queue queue, GroupRoute route, Kernels.Scatter call) {
        if (slots.isEmpty()) {
            kernels.scatter(queue, route.memory(), call);
            return;
        }
        Relay relay = slots.get().forDispatch(call);
        inSteps(queue, route, relay, next -> kernels.relayDispatch(queue, route.memory(), relay, next, call));
    }

    private void gather(Queue queue, GroupRoute route, Kernels.Gather call) {
        if (slots.isEmpty()) {
            kernels.gather(queue, route.memory(), call);
            return;
        }
        Relay relay = slots.get().forCombine(call);
        inSteps(queue, route, relay, next -> kernels.relayCombine(queue, route.memory(), relay, next, call));
    }

    private void inSteps(Queue queue, GroupRoute route, Relay relay, IntConsumer move) {
        int steps = relay.steps(route.mostTokens().orElse(config.maxTokensPerRank()));
        for (int next = 0; next < steps; next++) {
            kernels.relayTurn(queue, route.memory(), relay, next);
            move.accept(next);
        }
    }

    void findLostSlots(Queue queue, Tensor topkIds, Tensor masks) {
        Plane ids = arguments.ids(topkIds);
        Plane found = arguments.masks(masks, topkIds.rows());
        operands.input("topkIds", (TensorView) topkIds).output("masks", (TensorView) masks);
        run(queue, () -> kernels.findLostSlots(queue, ids, found, topkIds.rows()));
    }

    /** A call that synchronises, and says whether any rank gave true. */
    boolean poll(Queue queue, Operation operation, boolean vote) {
        Header header = header(operation);
        header.announce(Part.ROWS, vote ? 1 : 0, 0, 0);
        ToLongBiFunction<Part, Integer> votes = gatherOffsets(queue, header);
        health.check();
        return IntStream.range(0, node.layout().ranks()).anyMatch(peer -> votes.applyAsLong(Part.ROWS, peer) != 0);
    }

    void barrier(Queue queue, Operation operation) {
        run(queue, () -> {
            kernels.open(queue, header(operation), 0, 0, Meter.NONE);
            kernels.close(queue);
        });
    }

    /** A call that synchronises, and gives a function from a part and a rank to the offset that was announced. */
    ToLongBiFunction<Part, Integer> gatherOffsets(Queue queue, Header header) {
        var offsets = new AtomicReference<ToLongBiFunction<Part, Integer>>();
        run(queue, () -> {
            kernels.open(queue, header, 0, 0, Meter.NONE);
            awaitIdle(queue);
            offsets.set(announcedOffsets(queue));
            kernels.close(queue); // Only after this can a peer overwrite its header.
        });
        health.awaitIdle(queue);
        return Objects.requireNonNull(offsets.get());
    }

    /** For the middle of a call. */
    void awaitIdle(Queue queue) {
        order.extend(queue);
        health.awaitIdle(queue);
    }

    /** Those of the call that is open. The queue must be idle. */
    ToLongBiFunction<Part, Integer> announcedOffsets(Queue idle) {
        MemorySegment inboxes = node.readInboxes(idle);
        return (part, peer) -> inboxes.get(
                JAVA_LONG, (long) peer * Inbox.BYTES + Inbox.MESSAGE_HEADER + (long) Header.wordOf(part) * Long.BYTES);
    }

    Header header(Operation operation) {
        return new Header().set(Field.OPERATION, operation.ordinal()).set(Field.STEP, step);
    }

    private Header dispatchHeader(DispatchRequest call) {
        TensorView scales = call.rowScales();
        return header(Operation.DISPATCH)
                .set(Field.TYPE, FieldCodes.typeOf(call.x()))
                .set(Field.COLUMNS, call.x().columns())
                .set(Field.QUANTIZATION, call.quantization().ordinal())
                .set(Field.SCALE_TYPE, FieldCodes.typeOf(scales))
                .set(Field.SCALE_COLUMNS, scales == null ? 0 : scales.columns())
                .set(Field.ID_TYPE, FieldCodes.typeOf(call.rowIds()))
                .set(Field.OPTIONS, FieldCodes.options(call.values() != null, false));
    }

    private long room(GroupRoute route, @Nullable TensorView... tensors) {
        return ReceivingSide.roomIn(Math.min(route.capacity(), node.plan().maxRows()), tensors);
    }
}
