package io.deepep.layer;

import io.deepep.layer.model.MoeBlock;
import io.deepep.layer.model.MoeCheckpoint;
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

        /** Returns the checkpoint that has the layer's most recent weights. */
        MoeCheckpoint latest() {
            return latestSave.equals(NOT_SAVED) ? checkpoint : MoeCheckpoint.open(Path.of(latestSave));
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
