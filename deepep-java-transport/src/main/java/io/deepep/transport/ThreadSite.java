package io.deepep.transport;

import java.net.InetAddress;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;

/** The site that the threads of one {@link ThreadMeeting} share. */
final class ThreadSite extends Site {
    private final Map<String, Consumer<byte[]>> doors = new ConcurrentHashMap<>();
    private final Map<String, ThreadMeeting> venues = new ConcurrentHashMap<>();
    private final ThreadMeeting lobby = new ThreadMeeting(2);
    private final AtomicLong names = new AtomicLong();

    private final class ThreadDoor implements Door {
        private final String address = newName();

        @Override
        public String address() {
            return address;
        }

        @Override
        public void send(String to, byte[] note) {
            doors.getOrDefault(to, _ -> {}).accept(note);
        }

        @Override
        public Sign signOf(String other) {
            return doors.containsKey(other) ? Sign.NONE : Sign.CLOSED;
        }

        @Override
        public void hangUp(String other) {}

        @Override
        public void close() {
            doors.remove(address);
        }
    }

    private String newName() {
        return String.valueOf(names.incrementAndGet());
    }

    @Override
    Door openDoor(InetAddress address, Consumer<byte[]> listener) {
        Door door = new ThreadDoor();
        doors.put(door.address(), listener);
        return door;
    }

    @Override
    String reserveVenue(InetAddress address) {
        return newName();
    }

    @Override
    void releaseVenue() {}

    @Override
    InetAddress addressOfNewcomer(InetAddress seen, String memberDoor) {
        return seen;
    }

    @Override
    Membership meetAt(String venue, int rank, int ranks, Duration timeout) {
        try {
            return venues.computeIfAbsent(venue, _ -> new ThreadMeeting(ranks)).join(rank, timeout);
        } finally {
            venues.remove(venue);
        }
    }

    @Override
    Membership meetInLobby(boolean isAtRoot, Duration timeout) {
        return lobby.join(isAtRoot ? 0 : 1, timeout);
    }
}
