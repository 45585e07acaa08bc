package io.deepep.contract.metrics;

import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.ExpertGroup;
import io.deepep.ExpertSet;
import io.deepep.ExpertSetConfig;
import io.deepep.Layout;
import io.deepep.MoeConfig;
import io.deepep.MoeException;
import io.deepep.Rendezvous;
import io.deepep.Routing;
import io.deepep.Tensor;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import jdk.jfr.Recording;

/** Has one rank route, fail and recover. With an argument it records that to a file, starting after the join. */
final class RecordedProgram {
    private RecordedProgram() {}

    public static void main(String[] args) throws Exception {
        MoeConfig config = MoeConfig.builder()
                .experts(4)
                .topK(1)
                .hidden(8)
                .maxTokensPerRank(4)
                .build();
        ExpertGroup first = ExpertGroup.join(Rendezvous.forThreads(1).getFirst(), Device.cpu(), config);
        if (args.length == 0) {
            work(first).close();
            return;
        }
        try (var recording = new Recording()) {
            recording.enable("io.deepep.Peer").with("period", "endChunk");
            recording.enable("io.deepep.ExpertLoad").with("period", "endChunk");
            recording.start();
            try (ExpertGroup _ = work(first)) {
                recording.stop();
            }
            recording.dump(Path.of(args[0]));
        }
    }

    private static ExpertGroup work(ExpertGroup first) {
        try {
            first.route(routing(9)).close();
        } catch (MoeException _) {
            // It is in the log.
        }
        ExpertGroup next = first.recover();
        ExpertSet layer = next.openExperts(ExpertSetConfig.of(3, 1, 8));
        next.route(routing(2, 2, 2).withExperts(layer)).close();
        return next;
    }

    private static Routing routing(int... ids) {
        return Routing.of(Tensor.of(MemorySegment.ofArray(ids), DataType.I32, ids.length, 1), Layout.byRank());
    }
}
