package io.deepep.layer;

import io.deepep.layer.model.CheckpointException;
import io.deepep.layer.model.MoeBlock;
import io.deepep.layer.model.MoeCheckpoint;
import io.deepep.layer.model.StoredLayer;
import io.deepep.layer.model.WeightSource;
import java.nio.file.Path;

/** Where a layer's weights come from, when it is loaded and when it reloads lost experts. */
sealed interface Origin {
    /** Stands for the folder of the latest save, until there is one. */
    String NOT_SAVED = "";

    /** Returns the folder of the layer's latest save, as the rank that wrote it names it. */
    String latestSave();

    Origin savedTo(String folder);

    record Stored(MoeCheckpoint checkpoint, int layer, String latestSave) implements Origin {
        @Override
        public Origin savedTo(String folder) {
            return new Stored(checkpoint, layer, folder);
        }

        /** Opens the layer's most recent weights. */
        StoredLayer read() {
            if (latestSave.equals(NOT_SAVED)) {
                return checkpoint.read(layer);
            }
            try {
                return MoeCheckpoint.open(Path.of(latestSave)).read(layer);
            } catch (CheckpointException e) {
                throw new CheckpointException(
                        e.getMessage() + "; if the layer's latest save has moved, name its folder with reloadFrom", e);
            }
        }
    }

    record Given(MoeBlock block, WeightSource source) implements Origin {
        @Override
        public String latestSave() {
            return NOT_SAVED;
        }

        @Override
        public Origin savedTo(String folder) {
            return this;
        }
    }
}
