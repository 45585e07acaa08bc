package io.deepep.internal;

import io.deepep.DeviceInfo;
import io.deepep.kernels.Backend;
import io.deepep.transport.Neighbours;
import java.util.List;

/** What a rank tells the others once it has its window. */
record Peer(String name, String id, String kernels, int budget, long windowBytes, long process, String machine)
        implements DeviceInfo {
    static byte[] encode(Backend.Description device, long windowBytes) {
        return Words.encode(List.of(
                device.name(),
                device.id(),
                device.kernels(),
                String.valueOf(device.budget()),
                String.valueOf(windowBytes),
                String.valueOf(ProcessHandle.current().pid()),
                Neighbours.machine()));
    }

    static Peer decode(byte[] message) {
        List<String> words = Words.decode(message);
        return new Peer(
                words.get(0),
                words.get(1),
                words.get(2),
                Integer.parseInt(words.get(3)),
                Long.parseLong(words.get(4)),
                Long.parseLong(words.get(5)),
                words.get(6));
    }
}
