package io.deepep.kernels.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.deepep.kernels.Addend;
import io.deepep.kernels.CallCounters;
import io.deepep.kernels.Cause;
import io.deepep.kernels.Entry;
import io.deepep.kernels.Failure;
import io.deepep.kernels.Field;
import io.deepep.kernels.Inbox;
import io.deepep.kernels.LaneBuffers;
import io.deepep.kernels.LaneInbox;
import io.deepep.kernels.LanePhase;
import io.deepep.kernels.LaneStaging;
import io.deepep.kernels.Mailbox;
import io.deepep.kernels.Parcels;
import io.deepep.kernels.Part;
import io.deepep.kernels.Phase;
import io.deepep.kernels.Relay;
import io.deepep.kernels.RelayTables;
import io.deepep.kernels.Scaling;
import io.deepep.kernels.TokenType;
import io.deepep.kernels.WindowLayout;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class PtxLayoutTest {
    @Test
    void everyConstantOfTheKernelsEqualsJavas() throws IOException {
        Map<String, Number> java = new HashMap<>(Map.ofEntries(
                Map.entry("lanetermbytes", LaneBuffers.TERM_BYTES),
                Map.entry("blockstatebytes", LaneBuffers.BLOCK_STATE_BYTES),
                Map.entry("statedropslostslots", WindowLayout.STATE_DROPS_LOST_SLOTS),
                Map.entry("relaylag", Relay.LAG),
                Map.entry("relaydepth", Relay.DEPTH),
                Map.entry("maxroundentries", Relay.MAX_ROUND_ENTRIES),
                Map.entry("planealignment", Relay.PLANE_ALIGNMENT),
                Map.entry("stampshift", Parcels.STAMP_SHIFT),
                Map.entry("parcelcounts", Parcels.COUNTS),
                Map.entry("envelopedispatch", LaneStaging.message(0)),
                Map.entry("envelopecombine", LaneStaging.message(1)),
                Map.entry("envelopeheadbytes", LaneStaging.HEAD_BYTES),
                Map.entry("rolenear", RelayTables.NEAR),
                Map.entry("rolefar", RelayTables.FAR),
                Map.entry("roleforwarder", RelayTables.FORWARDER),
                Map.entry("roleserved", RelayTables.SERVED),
                Map.entry("nolane", Failure.NO_LANE),
                Map.entry("elsewhere", LaneInbox.ELSEWHERE),
                Map.entry("firstepoch", LaneInbox.FIRST_EPOCH),
                Map.entry("lanemessagebytes", LaneInbox.MESSAGE_BYTES),
                Map.entry("lanephasecount", LanePhase.values().length),
                Map.entry("maxranks", WindowLayout.MAX_RANKS),
                Map.entry("maxtopk", Entry.MAX_TOP_K),
                Map.entry("maxreplicas", WindowLayout.MAX_REPLICAS),
                Map.entry("maxbins", WindowLayout.MAX_REPLICAS + WindowLayout.MAX_RANKS),
                Map.entry("datathreads", CudaKernels.DATA_THREADS),
                Map.entry("waitthreads", CudaKernels.WAIT_THREADS),
                Map.entry("warpsize", WindowLayout.MAX_CHUNKS),
                Map.entry("fieldcount", Field.values().length),
                Map.entry("partcount", Part.values().length),
                Map.entry("messagebytes", Inbox.MESSAGE_BYTES),
                Map.entry("failurebytes", Failure.BYTES),
                Map.entry("inboxbytes", Inbox.BYTES),
                Map.entry("mailboxbytes", Mailbox.BYTES),
                Map.entry("entrylocalshift", Entry.LOCAL_SHIFT),
                Map.entry("entryslotshift", Entry.SLOT_SHIFT),
                Map.entry("entryleadershift", Entry.LEADER_SHIFT),
                Map.entry("entryemptyshift", Entry.EMPTY_SHIFT)));
        Stream.<Enum<?>[]>of(
                        Field.values(),
                        Part.values(),
                        CallCounters.Counter.values(),
                        Parcels.Leg.values(),
                        Phase.values(),
                        LanePhase.values(),
                        TokenType.values(),
                        Scaling.values(),
                        Addend.values(),
                        Cause.values())
                .flatMap(Stream::of)
                .forEach(value -> java.put(plain(value.getDeclaringClass().getSimpleName() + value), value.ordinal()));

        java.replaceAll((_, value) -> value.longValue());

        Map<String, Long> kernels = new HashMap<>(constantsOf("/layout.cuh"));
        kernels.putAll(constantsOf("/lane_layout.cuh"));
        kernels.putAll(constantsOf("/far_layout.cuh"));

        assertThat(kernels).containsKeys("maxranks", "causeaborted", "entryemptyshift", "firstepoch");
        assertThat(java).containsAllEntriesOf(kernels);
    }

    @Test
    void countsEqualTheirEnumsSizes() {
        assertThat(Field.values()).hasSize(Field.COUNT);
        assertThat(Part.values()).hasSize(Part.COUNT);
        assertThat(LanePhase.values()).hasSize(LanePhase.COUNT);
    }

    private static Map<String, Long> constantsOf(String file) throws IOException {
        try (InputStream header = PtxLayoutTest.class.getResourceAsStream(file)) {
            return Pattern.compile("\\bk(\\w+) = (\\d+)\\b")
                    .matcher(new String(header.readAllBytes(), StandardCharsets.UTF_8))
                    .results()
                    .collect(Collectors.toMap(match -> plain(match.group(1)), match -> Long.valueOf(match.group(2))));
        }
    }

    private static String plain(String name) {
        return name.replace("_", "").toLowerCase(Locale.ROOT);
    }
}
