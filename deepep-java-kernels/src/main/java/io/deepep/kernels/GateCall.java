package io.deepep.kernels;

/** One pass of gating. E is the logits' number of columns, and K that of the ids. */
public sealed interface GateCall {
    /** What both passes compute the scores from. */
    record Input(GateRule rule, Plane logits, TokenType type, int tokens) {}

    /** The bias and the scores may be absent. */
    record Forward(Input input, Plane bias, Plane ids, Plane weights, Plane scores) implements GateCall {}

    /** The scores' gradients may be absent. */
    record Backward(
            Input input,
            Plane ids,
            Plane weightGradients,
            Plane scoreGradients,
            Plane logitGradients,
            TokenType logitGradientType)
            implements GateCall {}

    Input input();

    Plane ids();
}
