package io.deepep.layer;

import io.deepep.Device;
import io.deepep.Route;
import io.deepep.Tensor;

/**
 * What {@link MoeLayer#forwardForTraining} keeps for the backward pass: the route, the received rows and the activations. It serves one
 * call of {@link #backward} or {@link #accumulate}, which closes it. Until then, x and the layer's weights must not change, and the
 * group's current stream must be the same.
 *
 * <p>Its calls belong to the group's sequence, so every rank makes them in the same order, even a rank without tokens.
 */
public final class ForwardPass implements AutoCloseable {
    private final MoeLayer layer;
    private final Step step;
    private final Route route;
    private final Runnable onClose;
    private boolean isClosed;

    ForwardPass(MoeLayer layer, Step step, Route route, Runnable onClose) {
        this.layer = layer;
        this.step = step;
        this.route = route;
        this.onClose = onClose;
    }

    /**
     * Makes the backward pass include the gradients of a load-balancing loss times a coefficient, and returns that loss without the
     * coefficient. The call synchronises, so a graph cannot capture it. A second call replaces the first.
     *
     * <p>The loss is that of the Switch Transformer, over all ranks' tokens: E times the sum over the experts of {@code f * p}. Here
     * {@code f} is the number of an expert's slots divided by the number of tokens, and {@code p} is the expert's mean share of a
     * token's scores. For a softmax, that is what {@code transformers} computes for one layer. An even load gives K.
     *
     * @throws IllegalArgumentException if the coefficient is not finite
     */
    public double addBalanceLoss(float coefficient) {
        requireOpen();
        if (!Float.isFinite(coefficient)) {
            throw new IllegalArgumentException("the coefficient is " + coefficient + ", but must be finite");
        }
        try {
            return BalanceLoss.add(step, coefficient);
        } catch (RuntimeException | Error e) {
            step.buffers().release(Buffer.SCORE_GRADIENTS);
            throw e;
        }
    }

    /**
     * Computes the gradient of x, and those of the weights, which {@link MoeLayer#gradient} then holds. They are sums over all ranks'
     * tokens, of this pass and of those {@linkplain #accumulate accumulated} since the layer's last backward pass. All copies of a
     * weight get the same bits. With a workspace, a graph can capture the call unless an expert has replicas.
     *
     * @param dy the gradient of y, {@code [T, H]} of x's type
     * @param dx receives the gradient of x, {@code [T, H]} of x's type or of F32. It must not overlap x or dy
     */
    public void backward(Tensor dy, Tensor dx) {
        accumulate(dy, dx);
        layer.accumulation().end();
        step.layer().sumGradients();
        step.end(Phase.GRADIENT_SUMS);
    }

    /**
     * Works like {@link #backward}, for a micro-batch that is not the last. The weights' gradients are only added up on this rank, and
     * are complete after the layer's next {@code backward}. A graph that holds this call must hold all of the step's micro-batches.
     *
     * @throws IllegalStateException if a call was refused since the step's first micro-batch, or if only some of the micro-batches are
     *     in a graph. The pass stays open, and after {@link MoeLayer#discardGradients} it can be the first of a new step
     */
    public void accumulate(Tensor dy, Tensor dx) {
        requireOpen();
        Tensor x = step.x();
        Device device = step.layer().group().device();
        Views.requireUsable("x", x, false);
        Views.requireInput("dy", dy, device, x.rows(), x.columns(), x.type());
        Views.requireResult("dx", dx, device, x.rows(), x.columns(), x.type());
        if (dx.overlaps(x) || dx.overlaps(dy)) {
            throw new IllegalArgumentException(
                    "dx overlaps %s; give dx memory of its own".formatted(dx.overlaps(x) ? "x" : "dy"));
        }
        boolean adds = layer.accumulation().add(step.layer().group(), step.stream());
        try (ForwardPass _ = this) {
            new Backward(step, route, adds).run(dy, dx);
        } catch (RuntimeException | Error e) {
            layer.accumulation().fail(adds);
            throw e;
        }
    }

    private void requireOpen() {
        if (isClosed) {
            throw new IllegalStateException("the pass is closed, as it is after its backward pass");
        }
        layer.requireCurrent(step.layer());
        if (!step.layer().group().stream().equals(step.stream())) {
            throw new IllegalStateException("the group's current stream is not that of the forward pass");
        }
    }

    /** Frees what the pass keeps, without a backward pass. This involves no other rank, and closing again does nothing. */
    @Override
    public void close() {
        if (!isClosed) {
            isClosed = true;
            route.close();
            step.buffers().close();
            onClose.run();
        }
    }
}
