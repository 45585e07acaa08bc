package io.deepep.internal;

import io.deepep.DeviceStream;
import io.deepep.kernels.Queue;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;

/** A group's streams, which of them is current, and the sequences that run on them. */
final class Streams {
    private final Node node;
    private final Lifetime lifetime;
    private final Health health;
    private final List<StreamOrder> orders = new CopyOnWriteArrayList<>();
    private final PendingWork pending;
    private final Gatekeeper gatekeeper;
    private final GroupStream own;
    private final Set<Queue> created = ConcurrentHashMap.newKeySet();
    private volatile GroupStream current;

    Streams(Node node, Lifetime lifetime, Health health) {
        this.node = node;
        this.lifetime = lifetime;
        this.health = health;
        pending = new PendingWork(node.backend());
        gatekeeper = new Gatekeeper(node, lifetime, pending);
        node.cleanUps().push(pending::close);
        node.cleanUps().push(() -> orders.forEach(StreamOrder::close));
        own = stream(node.queue(), lifetime.leaseUntracked(() -> {}), false);
        current = own;
    }

    private GroupStream stream(Queue queue, Lifetime.Lease lease, boolean closeable) {
        return new GroupStream(node.backend(), lifetime, health, orders, pending, gatekeeper, queue, lease, closeable);
    }

    /** The chosen stream, or the group's own once that has been closed. */
    GroupStream current() {
        GroupStream chosen = current;
        return chosen.isOpen() ? chosen : own;
    }

    StreamOrder newOrder() {
        StreamOrder order = new StreamOrder(node.backend());
        orders.add(order);
        return order;
    }

    void closeOrder(StreamOrder drained) {
        orders.remove(drained);
        drained.close();
    }

    void choose(DeviceStream stream) {
        current = own(stream);
    }

    /** The stream, once it is known to be an open one of this group. */
    GroupStream own(DeviceStream stream) {
        if (!(Objects.requireNonNull(stream, "stream") instanceof GroupStream chosen) || !chosen.belongsTo(lifetime)) {
            throw new IllegalArgumentException("the stream belongs to another group; wrap its handle with wrapStream");
        }
        chosen.requireOpen();
        return chosen;
    }

    DeviceStream create() {
        Queue queue = node.backend().newQueue();
        created.add(queue);
        Lifetime.Lease lease = lifetime.lease(() -> {
            pending.add(queue);
            created.remove(queue);
            queue.close();
        });
        return stream(queue, lease, true);
    }

    DeviceStream wrap(long handle) {
        return stream(node.backend().wrapQueue(handle), lifetime.leaseUntracked(() -> {}), true);
    }

    /** Whether all work is done that the group knows of. The caller's own streams may no longer exist. */
    boolean isDrained() {
        return orders.stream().allMatch(StreamOrder::isDrained)
                && pending.isDone()
                && node.queue().isIdle()
                && created.stream().allMatch(Queue::isIdle);
    }
}
