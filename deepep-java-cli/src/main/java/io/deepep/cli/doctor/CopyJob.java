package io.deepep.cli.doctor;

import io.deepep.DataType;
import io.deepep.ExpertGroup;
import io.deepep.Layout;
import io.deepep.MoeConfig;
import io.deepep.PeerPath;
import io.deepep.Route;
import io.deepep.Tensor;
import io.deepep.cli.doctor.Copy.Link;
import io.deepep.cli.layer.HostTensors;
import io.deepep.cli.ranks.Rank;
import io.deepep.cli.ranks.RankJob;
import io.deepep.cli.support.Text;
import java.io.Serializable;
import java.lang.foreign.Arena;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** One rank's share of some test copies. Each is a dispatch, which writes to every peer, and a combine, which reads. */
record CopyJob(List<Trial> trials, int salt, Duration timeout) implements RankJob<CopyJob.Arrivals> {
    /** Joining may have to compile PTX, but a few rows take no time. */
    private static final Duration CALL_TIMEOUT = Duration.ofSeconds(10);

    /** The links that end at one rank. */
    record Arrivals(Trial trial, List<Link> links) implements Serializable {}

    @Override
    public void run(Rank<Arrivals> rank) {
        for (int turn = 0; turn < trials.size(); turn++) {
            Trial trial = trials.get(turn);
            var rows = new TestRows(trial.ranks(), salt + turn);
            List<Link> links = new ArrayList<>();
            rank.inGroup(
                    trial.deviceOf(rank.index()), config(trial, rows), group -> links.addAll(copy(rank, group, rows)));
            rank.report(new Arrivals(trial, links));
            rank.meet(); // All reports are in before the next trial can fail.
        }
    }

    private MoeConfig config(Trial trial, TestRows rows) {
        return MoeConfig.builder()
                .experts(trial.ranks())
                .topK(1)
                .hidden(TestRows.HIDDEN)
                .maxTokensPerRank(rows.tokens())
                .network(trial.network())
                .timeout(timeout)
                .build();
    }

    private static List<Link> copy(Rank<Arrivals> rank, ExpertGroup group, TestRows rows) {
        group.setTimeout(CALL_TIMEOUT);
        try (Arena arena = Arena.ofShared()) {
            Tensor ids = upload(group, rows.ids(arena));
            Tensor x = upload(group, rows.tokensOf(group.rank(), arena));
            Tensor received = group.allocate(DataType.F32, rows.tokens(), TestRows.HIDDEN);
            Tensor y = group.allocate(DataType.F32, rows.tokens(), TestRows.HIDDEN);
            rank.meet();
            try (Route route = group.route(ids, Layout.byRank())) {
                group.dispatch(route, x, received);
                group.combine(route, received, y);
                group.synchronize();
            }
            return check(
                    group,
                    rows,
                    HostTensors.download(group.stream(), received, arena),
                    HostTensors.download(group.stream(), y, arena));
        }
    }

    private static Tensor upload(ExpertGroup group, Tensor host) {
        Tensor copy = group.allocate(host.type(), host.rows(), host.columns());
        group.stream().copy(host, copy);
        return copy;
    }

    private static List<Link> check(ExpertGroup group, TestRows rows, Tensor received, Tensor y) {
        int me = group.rank();
        return IntStream.range(0, group.ranks())
                .mapToObj(peer -> {
                    PeerPath path = group.pathTo(peer);
                    boolean verified = rows.holds(received, peer, peer, me) && rows.holds(y, peer, me, peer);
                    return new Link(
                            peer,
                            me,
                            path.transport().map(Text::spelling).orElse(Copy.MEMORY),
                            path.reason(),
                            verified);
                })
                .toList();
    }
}
