package io.deepep.cli.block;

import io.deepep.MoeConfig;
import io.deepep.cli.layer.BudgetOption;
import io.deepep.cli.layer.RunOptions;
import io.deepep.cli.support.CliException;
import io.deepep.cli.support.Text;
import io.deepep.layer.model.CheckpointException;
import io.deepep.layer.model.MoeCheckpoint;
import io.deepep.layer.model.StoredLayer;
import io.deepep.safetensors.SafetensorsWriter;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** The command {@code deepep layer}, which runs one MoE block of a checkpoint on the tokens in a file. */
@Command(
        name = "layer",
        header = "Run one MoE block of a Hugging Face checkpoint over several ranks.",
        description = {
            "IN holds x [T, H], the block's input after the layer's norm, and for a backward pass dy [T, H].",
            "OUT gets y, without the residual; with dy, also dx and grad.NAME for each trainable tensor."
        })
@SuppressWarnings("NullAway.Init") // picocli fills the fields.
public final class LayerCommand implements Callable<Integer> {
    @Spec
    private CommandSpec spec;

    @Parameters(paramLabel = "MODEL_DIR", description = "The folder with config.json and the weights.")
    private Path modelPath;

    @Option(
            names = "--layer",
            required = true,
            paramLabel = "N",
            description = "Counted from 0, as in the tensors' names.")
    private int layer;

    @Option(names = "--input", required = true, paramLabel = "IN", description = "The safetensors file to read.")
    private Path inputPath;

    @Option(names = "--out", required = true, paramLabel = "OUT", description = "The safetensors file to write.")
    private Path outPath;

    @Option(names = "--ranks", paramLabel = "R", description = "Default: ${DEFAULT-VALUE}.")
    private int ranks = 1;

    @Mixin
    private RunOptions options;

    @Mixin
    private BudgetOption budget;

    @Override
    public Integer call() throws IOException, InterruptedException {
        refuseToReplaceInputs();
        try (var out = new SafetensorsWriter(outPath)) {
            Files.deleteIfExists(outPath); // An earlier run's result must not pass for that of a failed one.
            CliException.inRange("--ranks", ranks, 1, MoeConfig.MAX_RANKS);
            var job = new LayerJob(
                    modelPath.toString(),
                    layer,
                    inputPath.toString(),
                    ranks,
                    options.mode(),
                    options.deviceSettings(),
                    budget.value());
            String summary = check();
            options.ranks(ranks).run(job, report -> take(report, out));
            out.commit();
            spec.commandLine()
                    .getOut()
                    .printf(
                            "Wrote %s: %s, with %s on %s.%n",
                            outPath,
                            summary,
                            Text.count(ranks, "rank"),
                            job.device().device(job.budget()));
        }
        return ExitCode.OK;
    }

    private void refuseToReplaceInputs() throws IOException {
        if (!Files.exists(outPath, LinkOption.NOFOLLOW_LINKS)) {
            return;
        }
        if (isSame(inputPath, outPath)) {
            throw new CliException("--out is " + outPath + ", which is the input itself");
        }
        String name = String.valueOf(outPath.getFileName());
        if ((name.matches("config\\.json|model.*\\.safetensors.*") && isSame(modelPath.resolve(name), outPath))
                || isOutAShard()) {
            throw new CliException("--out is " + outPath + ", which belongs to the model");
        }
    }

    /** If the model cannot be read, any file in its folder may be a shard, and so the command ends before it deletes one. */
    private boolean isOutAShard() throws IOException {
        try {
            for (Path shard : MoeCheckpoint.open(modelPath).shards()) {
                if (isSame(shard, outPath)) {
                    return true;
                }
            }
        } catch (CheckpointException e) {
            if (outPath.toAbsolutePath()
                    .normalize()
                    .startsWith(modelPath.toAbsolutePath().normalize())) {
                throw e;
            }
        }
        return false;
    }

    private static boolean isSame(Path one, Path other) throws IOException {
        return Files.exists(one) && Files.exists(other) && Files.isSameFile(one, other);
    }

    /** Finds what is wrong with the files before any rank starts, and describes the run. */
    private String check() {
        MoeCheckpoint model = MoeCheckpoint.open(modelPath);
        try (StoredLayer stored = model.read(layer);
                Arena arena = Arena.ofConfined()) {
            LayerInput input = LayerInput.read(inputPath, stored.block().hidden(), arena);
            if (input.dy().isPresent() && stored.block().isQuantized()) {
                throw new CliException("%s has dy, but the weights in %s are quantised, and so have no backward pass"
                        .formatted(inputPath, modelPath));
            }
            return "%s through layer %d of a %s model%s"
                    .formatted(
                            Text.count(input.x().rows(), "token"),
                            layer,
                            model.modelType(),
                            input.dy().isPresent() ? " and back" : "");
        }
    }

    private void take(LayerJob.Report report, SafetensorsWriter out) {
        switch (report) {
            case LayerJob.Piece piece -> out.write(piece.tensor(), piece.offset(), ByteBuffer.wrap(piece.bytes()));
            case LayerJob.Progress progress -> spec.commandLine().getErr().println(progress.line());
        }
    }
}
