/**
 * Serves a toy language model over HTTP, expert-parallel. {@code Engine} has the loop that keeps ranks in step and outlives a
 * lost one, {@code Prefill} and {@code Decoder} use the two modes, and {@link io.deepep.examples.server.Serve} is the program.
 */
@NullMarked
package io.deepep.examples.server;

import org.jspecify.annotations.NullMarked;
