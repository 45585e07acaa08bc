package io.deepep.kernels.cpu;

import io.deepep.kernels.Cause;
import io.deepep.kernels.Fault;
import io.deepep.kernels.LaneInbox;
import io.deepep.kernels.LaneKernels;
import io.deepep.kernels.LaneMemory;
import io.deepep.kernels.LanePhase;
import io.deepep.kernels.LaneShape;
import io.deepep.kernels.Memory;
import io.deepep.kernels.Plane;
import io.deepep.kernels.Queue;
import java.lang.foreign.Arena;

/** Runs each of a lane's phases before it returns. */
final class CpuLane implements LaneKernels {
    private final Windows windows;
    private final Workers workers;
    private final RowMath math;
    private final LaneMemory lane;
    private final LaneShape shape;
    private final Scratch scratch;
    private final FarLane far;
    private final LaneExchange exchange;
    private final LaneScatter scatter;
    private final LanePack pack;
    private final LaneReturn returning;
    private final Workers.Task sumToken = this::sumToken;

    // The step in progress. Its first fault travels with combine, which every rank hears.
    private int tokens;
    private Fault fault = Fault.NONE;
    private Plane y = Plane.NONE;
    private Plane bias = Plane.NONE;

    CpuLane(Windows windows, Breaker breaker, Workers workers, RowMath math, LaneMemory lane) {
        this.windows = windows;
        this.workers = workers;
        this.math = math;
        this.lane = lane;
        shape = lane.shape();
        scratch = new Scratch(Arena.ofAuto(), shape.hidden());
        far = new FarLane(windows, lane);
        exchange = new LaneExchange(windows, breaker, lane, far);
        scatter = new LaneScatter(windows, exchange, far, math, lane);
        pack = new LanePack(windows, far, lane);
        returning = new LaneReturn(exchange, far, math, lane);
    }

    @Override
    public void sendDispatch(Queue queue, Sent sent) {
        if (!exchange.takeTurn(LanePhase.SEND_DISPATCH)) {
            return;
        }
        boolean fits = sent.tokens <= shape.maxTokens();
        tokens = fits ? sent.tokens : 0;
        fault = fits
                ? scatter.sendSlots(sent, tokens)
                : new Fault(Cause.TOO_MANY_TOKENS, sent.tokens, shape.maxTokens());
        workers.forEach(tokens, windows.tokenBytes(sent.x), scatter, scratch);
        exchange.postDispatch(sent.step, tokens);
    }

    @Override
    public void awaitPeers(Queue queue, LanePhase receive) {
        // A receive waits on one thread anyway.
    }

    @Override
    public void receiveDispatch(Queue queue) {
        if (exchange.takeTurn(LanePhase.RECEIVE_DISPATCH) && exchange.awaitPeers() && exchange.dispatchesAgree()) {
            far.admit();
            note(pack.layOut());
            workers.forEach(pack.arrivals(), shape.row().bytes(), pack, scratch);
        } else {
            pack.receiveNothing();
        }
    }

    private void note(Fault found) {
        fault = fault.cause() == Cause.NONE ? found : fault;
    }

    @Override
    public void sendCombine(Queue queue, Plane outputs, Plane values, int room) {
        if (!exchange.takeTurn(LanePhase.SEND_COMBINE)) {
            return;
        }
        if (pack.rows() > room) {
            note(new Fault(Cause.TENSOR_TOO_SMALL, pack.rows(), room));
        } else {
            workers.forEach(pack.arrivals(), outputs.rowBytes(), returning.from(outputs, values), scratch);
        }
        exchange.postCombine(values.isPresent(), fault);
    }

    @Override
    public void receiveCombine(Queue queue, Plane sums, Plane added, int room) {
        if (!exchange.takeTurn(LanePhase.RECEIVE_COMBINE) || !exchange.awaitPeers()) {
            return;
        }
        LaneExchange.count(lane.report().steps(), 1);
        if (exchange.anyRefusal()) {
            return;
        }
        if (tokens > room) {
            exchange.breakOverOwnFault(new Fault(Cause.Y_TOO_SMALL, tokens, room));
            return;
        }
        y = sums;
        bias = added;
        workers.forEach(tokens, windows.tokenBytes(y), sumToken, scratch);
    }

    private void sumToken(int token, Scratch own) {
        own.terms.reset(true);
        if (windows.spansNodes()) {
            far.collect(token, own.terms);
        } else {
            collect(token, own.terms);
        }
        CpuGather.sumTerms(math, shape.type(), y, bias, token, own);
    }

    private void collect(int token, Terms terms) {
        LaneInbox inbox = lane.inbox();
        int ranks = Memory.getInt(lane.buffers().rankCounts().at(token));
        for (int ordinal = 0; ordinal < ranks; ordinal++) {
            terms.add(inbox.sums().at((long) token * inbox.sumsPerToken() + ordinal), 1, true, 0);
        }
    }

    @Override
    public void leave(Queue queue) {
        exchange.leave();
    }
}
