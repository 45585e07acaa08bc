package io.deepep.internal;

import io.deepep.Device;
import io.deepep.ExpertGroup;
import io.deepep.MoeConfig;
import io.deepep.MoeException;
import io.deepep.MoeException.Kind;
import io.deepep.MoeException.Remedy;
import io.deepep.Network;
import io.deepep.Placement;
import io.deepep.Rendezvous;
import io.deepep.transport.Council;
import io.deepep.transport.Council.Agreement;
import io.deepep.transport.Membership;
import io.deepep.transport.TransportException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;

/** One rank's succession of groups: the first, and each that is formed from what remains of the one before. */
public final class Lineage {
    private static final int ATTEMPTS = 3;

    /** Members meet once they have closed the old group, which a stopped rank slows down for some of them. */
    private static final Duration TO_CLOSE = Duration.ofSeconds(20);

    private final MeetingPoint point;
    private final Plan firstPlan;
    private final Network network;
    private final String settings;
    private final Council council;

    private Lineage(Rendezvous rendezvous, Device device, MoeConfig config) {
        if (!(rendezvous instanceof MeetingPoint own)) {
            throw new IllegalArgumentException("the rendezvous must come from one of Rendezvous's factory methods");
        }
        point = own;
        Backends.requireNativeAccess();
        firstPlan = new Plan(config, point.ranks(), device);
        Optional<String> whyNot = device.isCuda() ? Backends.whyNoCuda() : Optional.empty();
        if (whyNot.isPresent()) {
            String message = "CUDA cannot be used: " + whyNot.get();
            throw new MoeException(Kind.DEVICE, Remedy.CLOSE, List.of(point.rank()), message, null);
        }
        network = NetworkVariables.fill(config.network(), System.getenv());
        settings = SharedSettings.encode(firstPlan, network);
        council = new Council(orCannot("join", point::site), point.rank(), point.ranks(), settings);
    }

    public static ExpertGroup join(Rendezvous rendezvous, Device device, MoeConfig config) {
        var lineage = new Lineage(rendezvous, device, config);
        return lineage.orEnd("join", lineage::found);
    }

    public static ExpertGroup rejoin(Rendezvous rendezvous, Device device, MoeConfig config) {
        var lineage = new Lineage(rendezvous, device, config);
        return lineage.orEnd("rejoin", lineage::enter);
    }

    private Group found() {
        var joining = new Joining(firstPlan, network, point, point.meet(timeout()), timeout());
        return new Group(joining.formFirst(settings, council), this);
    }

    private Group enter() {
        Agreement admission =
                council.apply(theirs -> SharedSettings.requireEqual(theirs, settings, point.rank()), timeout());
        return form(admission, firstPlan.placement());
    }

    /** Forms the next group. The old one is closed either way. */
    Group succeed(Predecessor old, Duration patience, boolean admits) {
        return orEnd(admits ? "admit" : "recover", () -> {
            try {
                return regroup(old, patience, admits);
            } finally {
                old.close();
            }
        });
    }

    /** A rank can be lost while the others join, and then they agree again, without newcomers. */
    private Group regroup(Predecessor old, Duration patience, boolean admits) {
        for (int attempt = 1; ; attempt++) {
            Agreement agreement = council.agree(new Council.Terms(patience, old::hasLeft, admits && attempt == 1));
            old.closeWithout(agreement.members());
            try {
                Group next = form(agreement, old.placement());
                next.setTimeout(old.timeout());
                return next;
            } catch (MoeException e) {
                if (attempt == ATTEMPTS || isOwnFault(e)) {
                    throw e;
                }
            }
        }
    }

    private boolean isOwnFault(MoeException e) {
        return e.ranks().equals(List.of(point.rank())) && e.kind() != Kind.TIMEOUT;
    }

    private Group form(Agreement agreement, Placement known) {
        var members = new Members(agreement.members(), point.ranks());
        int eldest = members.indexOf(agreement.members().stream()
                .filter(rank -> !agreement.newcomers().contains(rank))
                .findFirst()
                .orElseThrow());
        Node node;
        try {
            node = orCannot("join", () -> {
                Membership membership = council.meet(agreement, timeout().plus(TO_CLOSE));
                return new Joining(
                                firstPlan.with(members, known), members.narrow(network), point, membership, timeout())
                        .formLater(eldest);
            });
        } catch (MoeException byIndex) {
            throw members.inRanks(byIndex);
        }
        council.formed();
        return new Group(node, this);
    }

    boolean hasApplicant() {
        return council.hasApplicant();
    }

    /** The other ranks then know this one to be gone for good. */
    void end() {
        council.close();
    }

    private Duration timeout() {
        return firstPlan.config().timeout();
    }

    private Group orEnd(String action, Supplier<Group> forming) {
        long start = System.nanoTime();
        try {
            Group group = orCannot(action, forming);
            Journal.formed(group, action, Duration.ofNanos(System.nanoTime() - start));
            return group;
        } catch (MoeException e) {
            end();
            throw Journal.failed(point.rank(), e);
        } catch (RuntimeException | Error e) {
            end();
            throw e;
        }
    }

    private static <T> T orCannot(String action, Supplier<T> step) {
        try {
            return step.get();
        } catch (TransportException e) {
            throw Failures.of(e, action);
        }
    }
}
