/**
 * {@code deepep doctor}. {@code Examination} gathers {@code Facts}, {@code Diagnosis} turns them into findings without
 * touching the machine, and the two reports print both.
 */
@NullMarked
package io.deepep.cli.doctor;

import org.jspecify.annotations.NullMarked;
