package io.deepep.contract.harness;

import java.io.Serializable;
import java.time.Duration;

/** What a rank asks of the JVM that runs the test. */
sealed interface Request extends Serializable {
    /** Takes requests for one rank, and gives their answers. */
    interface Handler {
        Object handle(Request request) throws Exception;
    }

    record Gather(Serializable value) implements Request {}

    record Fail(Throwable cause) implements Request {}

    /** The script is over; wait until every rank's is. */
    record AwaitOthers() implements Request {}

    record Suffer(Fate fate, Duration delay) implements Request {}

    /** As {@link Suffer}, but the rank keeps its place until it is restored. */
    record Lapse(Fate fate, Duration delay) implements Request {}

    record Restore(int rank, Fate fate) implements Request {}

    record CountFaults() implements Request {}

    /** The worker is free for another job. */
    record Done() implements Request {}

    /** Answers the requests that need no process. */
    default Object answer(int rank, Meeting meeting) throws InterruptedException {
        switch (this) {
            case Gather(Serializable value) -> {
                return meeting.gather(rank, value);
            }
            case CountFaults _ -> {
                return meeting.faults();
            }
            case Fail(Throwable cause) -> meeting.fail(rank, cause);
            case AwaitOthers _ -> meeting.leaveAndAwaitAll(rank);
            case Suffer _, Lapse _, Restore _, Done _ ->
                throw new IllegalStateException(this + " is for ranks that are processes");
        }
        return null;
    }
}
