package io.deepep.examples.training;

import io.deepep.Tensor;

/** A perceptron of two layers: {@code y = tanh(x upᵀ) downᵀ}. A row of zeros gives zeros, and adds to no gradient. */
record Expert(Maths maths, Parameter up, Parameter down) {
    /** The backward pass of one forward pass. */
    interface Backward {
        /** Writes {@code dx} and the parameters' gradients. */
        void run(Tensor dy, Tensor dx);
    }

    Backward forward(Scope step, Tensor x, Tensor y) {
        Tensor inner = step.floats(x.rows(), up.value().rows());
        maths.linear(x, up.value(), inner);
        maths.tanh(inner);
        maths.linear(inner, down.value(), y);

        return (dy, dx) -> {
            Tensor dInner = step.like(inner);
            maths.weightGradient(dy, inner, down.gradient());
            maths.inputGradient(dy, down.value(), dInner);
            maths.tanhBackward(inner, dInner);
            maths.weightGradient(dInner, x, up.gradient());
            maths.inputGradient(dInner, up.value(), dx);
        };
    }
}
