package io.deepep.transport;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class PortsTest {
    /** Among some 7,000 ports that Linux picks from, these counts would give about 14 clashes without a reservation. */
    @Test
    void aReservedPortGoesOnlyToASocketThatNamesIt() throws IOException {
        List<InetSocketAddress> reserved =
                Stream.generate(Ports::reserveOnLoopback).limit(100).toList();
        InetSocketAddress first = reserved.getFirst();
        for (int i = 0; i < 1000; i++) {
            try (var any = new ServerSocket(0, 1, first.getAddress())) {
                assertThat(any.getLocalSocketAddress()).isNotIn(reserved);
            }
        }
        try (var named = new ServerSocket(first.getPort(), 1, first.getAddress())) {
            assertThat(named.getLocalSocketAddress()).isEqualTo(first);
        }
    }
}
