package io.deepep.transport;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.HexFormat;

/**
 * A door or a venue of a process, as notes name it.
 *
 * @param id random, so that a later owner of the port is not taken for this one
 */
record Endpoint(String host, int port, String id) {
    static String newId() {
        return HexFormat.of().formatHex(RandomBytes.of(Digests.BYTES));
    }

    static Endpoint parse(String text) {
        String[] words = text.split(" ", -1);
        return new Endpoint(words[0], Integer.parseInt(words[1]), words[2]);
    }

    InetSocketAddress socketAddress() {
        return new InetSocketAddress(InetAddress.ofLiteral(host), port);
    }

    @Override
    public String toString() {
        return host + " " + port + " " + id;
    }
}
