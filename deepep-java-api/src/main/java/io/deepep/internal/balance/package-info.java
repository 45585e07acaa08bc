/** Plans placements, and the moves between them. Not API. */
@NullMarked
package io.deepep.internal.balance;

import org.jspecify.annotations.NullMarked;
