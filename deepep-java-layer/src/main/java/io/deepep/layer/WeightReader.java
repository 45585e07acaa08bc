package io.deepep.layer;

import io.deepep.Device;
import io.deepep.DeviceStream;
import io.deepep.Tensor;
import io.deepep.layer.model.MoeBlock;
import io.deepep.layer.model.StoredLayer;
import io.deepep.layer.model.Weight;
import io.deepep.layer.model.WeightSource;
import java.io.IOException;
import java.lang.foreign.Arena;
import org.jspecify.annotations.Nullable;

/** Copies weights from their origin into a layer's tensors. It opens a checkpoint's files when they are first needed. */
final class WeightReader implements AutoCloseable {
    private final Origin origin;
    private @Nullable StoredLayer stored;
    private @Nullable DeviceStream host;

    WeightReader(Origin origin) {
        this.origin = origin;
    }

    MoeBlock block() {
        return switch (origin) {
            case Origin.Given given -> given.block();
            case Origin.Stored files -> open(files).block();
        };
    }

    /** Returns the origin, which from now on knows the version that this reader found. */
    Origin pinnedOrigin() {
        return origin instanceof Origin.Stored files
                ? files.with(files.latest().orVersion(open(files).version()))
                : origin;
    }

    private WeightSource source() {
        return switch (origin) {
            case Origin.Given given -> given.source();
            case Origin.Stored files -> open(files);
        };
    }

    private StoredLayer open(Origin.Stored files) {
        if (stored == null) {
            stored = files.read();
        }
        return stored;
    }

    /** Fills one local id of a stack. The stream is needed only for tensors on a GPU. */
    void read(MoeBlock block, int expert, Stack stack, int localId, DeviceStream stream) throws IOException {
        for (Weight weight : stack.weights()) {
            Tensor from = block.check(weight, expert, source().get(weight, expert));
            Tensor to = stack.of(weight, localId);
            if (from.type() == to.type()) {
                (to.isOnDevice() ? stream : host()).copy(from, to);
            } else if (!to.isOnDevice()) {
                host().cast(from, to);
            } else {
                try (Arena arena = Arena.ofConfined()) {
                    Tensor converted = Views.onHostLike(arena, to);
                    host().cast(from, converted);
                    stream.copy(converted, to);
                }
            }
        }
    }

    private DeviceStream host() {
        if (host == null) {
            host = Device.cpu().withBudget(1).openStream();
        }
        return host;
    }

    @Override
    public void close() {
        if (host != null) {
            host.close();
        }
        if (stored != null) {
            stored.close();
        }
    }
}
