/**
 * Trains a small mixture of experts, expert-parallel. {@code MoeLayer} has the forward and backward passes through the
 * gate, dispatch and combine, and {@link io.deepep.examples.training.Train} is the program.
 */
@NullMarked
package io.deepep.examples.training;

import org.jspecify.annotations.NullMarked;
