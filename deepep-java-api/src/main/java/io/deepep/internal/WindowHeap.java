package io.deepep.internal;

import io.deepep.kernels.Memory;
import io.deepep.kernels.Queue;
import io.deepep.kernels.WindowLayout;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * Hands out the window past its control area. Freed memory is reusable at once, because freeing and allocating take
 * their places in the {@link StreamOrder}. What is freed during a capture is used again by every replay, so it stays
 * with that graph until the graph is destroyed.
 */
final class WindowHeap {
    record Block(long address, long bytes) {}

    private record GraphPool(FreeList free, Queue.GraphLifetime graph) {}

    private final long start;
    private final FreeList free = new FreeList();
    private final Map<Long, GraphPool> poolsByCapture = new HashMap<>();

    WindowHeap(long start, long bytes) {
        this.start = start;
        free.give(start, bytes);
    }

    synchronized Optional<Block> allocate(long asked, Queue queue) {
        long bytes = Memory.alignUp(asked, WindowLayout.ALIGNMENT);
        if (bytes == 0) {
            return Optional.of(new Block(start, 0));
        }
        GraphPool pool = poolsByCapture.isEmpty() ? null : poolsByCapture.get(queue.captureId());
        OptionalLong address = pool == null ? OptionalLong.empty() : pool.free().take(bytes);
        if (address.isEmpty()) {
            address = free.take(bytes);
        }
        if (address.isEmpty() && reclaim()) {
            address = free.take(bytes);
        }
        return address.isEmpty() ? Optional.empty() : Optional.of(new Block(address.getAsLong(), bytes));
    }

    synchronized void free(Block block, Queue queue) {
        if (block.bytes() == 0) {
            return;
        }
        long capture = queue.captureId();
        FreeList owner =
                capture == Queue.NOT_CAPTURING ? free : poolOf(capture, queue).free();
        owner.give(block.address(), block.bytes());
    }

    private GraphPool poolOf(long capture, Queue queue) {
        if (!poolsByCapture.containsKey(capture)) {
            // Or the pools of destroyed graphs would pile up until the window is full.
            reclaim();
        }
        return poolsByCapture.computeIfAbsent(capture, _ -> new GraphPool(new FreeList(), queue.watchCapture()));
    }

    synchronized long freeBytes() {
        reclaim();
        return free.total();
    }

    synchronized long largestFreeBlock() {
        return free.largest();
    }

    private boolean reclaim() {
        return poolsByCapture.values().removeIf(pool -> {
            boolean ended = pool.graph().hasEnded();
            if (ended) {
                pool.free().giveAllTo(free);
            }
            return ended;
        });
    }
}
