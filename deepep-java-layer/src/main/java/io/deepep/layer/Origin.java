package io.deepep.layer;

import io.deepep.layer.model.CheckpointException;
import io.deepep.layer.model.MoeBlock;
import io.deepep.layer.model.MoeCheckpoint;
import io.deepep.layer.model.StoredLayer;
import io.deepep.layer.model.WeightSource;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/** Where a layer's weights come from, when it is loaded and when it reloads lost experts. */
sealed interface Origin {
    /**
     * The most recent weights that a layer has read or written.
     *
     * @param folder that of the latest save, as the rank that wrote it names it. It is empty until there is one
     * @param versions the {@linkplain StoredLayer#version versions} that may be found there, which are none before the first read. There
     *     are several after a save that failed, because it may have taken effect
     */
    record Latest(String folder, List<String> versions) {
        static final Latest UNKNOWN = new Latest("", List.of());

        Latest orVersion(String version) {
            return new Latest(
                    folder, Stream.concat(Stream.of(version), versions.stream()).toList());
        }
    }

    Latest latest();

    Origin with(Latest next);

    record Stored(MoeCheckpoint checkpoint, int layer, Latest latest) implements Origin {
        @Override
        public Origin with(Latest next) {
            return new Stored(checkpoint, layer, next);
        }

        /** Opens the layer's most recent weights. */
        StoredLayer read() {
            if (latest.versions().isEmpty()) {
                return checkpoint.read(layer);
            }
            try {
                return readAgain(latest.folder().isEmpty() ? checkpoint : MoeCheckpoint.open(Path.of(latest.folder())));
            } catch (CheckpointException e) {
                throw new CheckpointException(
                        e.getMessage()
                                + "; if the layer's weights are elsewhere now, name their folder with reloadFrom",
                        e);
            }
        }

        private StoredLayer readAgain(MoeCheckpoint from) {
            StoredLayer stored = from.read(layer);
            if (!latest.versions().contains(stored.version())) {
                stored.close();
                throw new CheckpointException(
                        "%s: layer %d has %s there, but was last loaded or saved with %s"
                                .formatted(
                                        from.folder(),
                                        layer,
                                        stored.version(),
                                        latest.versions().getLast()),
                        null);
            }
            return stored;
        }
    }

    record Given(MoeBlock block, WeightSource source) implements Origin {
        @Override
        public Latest latest() {
            return Latest.UNKNOWN;
        }

        @Override
        public Origin with(Latest next) {
            return this;
        }
    }
}
