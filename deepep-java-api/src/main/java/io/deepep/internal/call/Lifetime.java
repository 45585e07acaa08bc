package io.deepep.internal.call;

import io.deepep.MoeException;
import io.deepep.kernels.BackendException;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * Counts the threads that are using a group, or a stream that has none, so that its native resources are neither freed
 * during a use nor used after
 * they are freed. It also tracks the {@link Lease}s of the resources that the user can close earlier. Any thread may
 * call it.
 */
public final class Lifetime {
    private static final int CLOSED = Integer.MIN_VALUE;

    /** The number of uses in progress. The sign bit is set once the group is closed. */
    private final AtomicInteger state = new AtomicInteger();

    private final Set<Runnable> unreleased = ConcurrentHashMap.newKeySet();
    private final Set<Lease> withSegments = Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));
    private final Set<Lease> kept = ConcurrentHashMap.newKeySet();
    private final String name;
    private final Function<BackendException, MoeException> onDeviceFailure;

    /** {@code name} is "group" or "stream", for messages. */
    public Lifetime(String name, Function<BackendException, MoeException> onDeviceFailure) {
        this.name = name;
        this.onDeviceFailure = onDeviceFailure;
    }

    String name() {
        return name;
    }

    /** Makes a lease for a resource that needs no freeing when the group closes, such as a part of the window. */
    public Lease leaseUntracked(Consumer<Lease> free) {
        return new Lease(this, free, _ -> {});
    }

    /** Makes a lease for a resource that {@link #releaseLeases} must free if the user has not closed it. */
    public Lease lease(Runnable free) {
        Runnable once = track(free);
        return leaseUntracked(_ -> once.run());
    }

    /** Returns an action that frees a resource at most once. {@link #releaseLeases} runs it if nothing else has. */
    public Runnable track(Runnable free) {
        Runnable once = new Runnable() {
            @Override
            public void run() {
                if (unreleased.remove(this)) {
                    free.run();
                }
            }
        };
        unreleased.add(once);
        return once;
    }

    void keep(Lease lease) {
        if (lease.isOpen()) {
            kept.add(lease);
        }
    }

    void forget(Lease lease) {
        kept.remove(lease);
    }

    void addSegmentsOf(Lease lease) {
        withSegments.add(lease);
    }

    /** Runs an action as one use of the group, which must be open, and translates the back end's exceptions. */
    public <T> T get(Supplier<T> action) {
        enterOrThrow();
        try {
            return action.get();
        } catch (BackendException e) {
            throw failure(e);
        } finally {
            exit();
        }
    }

    public void run(Runnable action) {
        enterOrThrow();
        runAndExit(action);
    }

    /** Runs an action as one use of the group, or does nothing if the group is closed. */
    public void ifOpen(Runnable action) {
        if (enter()) {
            runAndExit(action);
        }
    }

    private void runAndExit(Runnable action) {
        try {
            action.run();
        } catch (BackendException e) {
            throw failure(e);
        } finally {
            exit();
        }
    }

    /** Returns the exception that users get for a failure of the back end. The caller must be in a use. */
    public MoeException failure(BackendException e) {
        return onDeviceFailure.apply(e);
    }

    /** Starts a use, which the caller must end with {@link #exit}. It throws if the group is closed. */
    public void enterOrThrow() {
        if (!enter()) {
            throw new IllegalStateException("the " + name + " is closed");
        }
    }

    /** Works like {@link #enterOrThrow}, but returns false if the group is closed. */
    boolean enter() {
        return state.getAndUpdate(users -> users < 0 ? users : users + 1) >= 0;
    }

    public void exit() {
        state.decrementAndGet();
    }

    /**
     * Refuses new uses. Returns the number of uses in progress, or a negative number if the group was already closed.
     */
    public int close() {
        return state.getAndUpdate(users -> users | CLOSED);
    }

    public boolean isClosed() {
        return state.get() < 0;
    }

    /**
     * Returns whether the group's memory may be freed. Before it returns true, it makes users' segments of that memory
     * inaccessible.
     */
    public boolean isClosedAndUnused() {
        return state.get() == CLOSED && List.copyOf(withSegments).stream().allMatch(Lease::closeSegments);
    }

    /** Frees every tracked resource that the user has not closed. */
    public void releaseLeases() {
        unreleased.forEach(Runnable::run);
    }
}
