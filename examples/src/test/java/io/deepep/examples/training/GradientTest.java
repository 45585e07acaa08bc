package io.deepep.examples.training;

import static io.deepep.DataType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.deepep.Device;
import io.deepep.ExpertGroup;
import io.deepep.Tensor;
import io.deepep.testing.FullProfile;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** On a GPU there is one rank, since loading cuDNN's kernels waits for those of other ranks in the same process. */
@Timeout(120)
final class GradientTest {
    private static final Sizes SIZES = new Sizes(2, 5, 2, 4, 3, 11);

    /** With this seed no nudge changes a token's experts, which would make the loss jump. */
    private static final long SEED = 3;

    private static final float NUDGE = 1 / 256f;

    @ParameterizedTest
    @ValueSource(ints = {2, 3, 6})
    void severalRanksGetTheGradientsOfOne(int ranks) {
        assertClose(gradients(ranks, Device.cpu()), gradients(1, Device.cpu()));
    }

    @ParameterizedTest
    @CsvSource({"2, 1", "3, 4", "4, 15"})
    void replicasGetTheGradientsOfOneRankAndKeepToThemInTraining(int ranks, int spareSlots) {
        for (int updates : List.of(0, 5)) {
            assertClose(gradients(ranks, spareSlots, updates, Device.cpu()), gradients(1, 0, updates, Device.cpu()));
        }
    }

    @Test
    void cudnnGetsTheGradientsOfTheCpu() {
        assertClose(gradients(1, Ranks.device("cuda")), gradients(1, Device.cpu()));
    }

    @FullProfile
    @ParameterizedTest
    @ValueSource(strings = {"cpu", "cuda"})
    void everyWeightsGradientIsTheSlopeOfTheLoss(String device) {
        int ranks = device.equals("cpu") ? 2 : 1;
        Map<String, float[]> gradients = gradients(ranks, Ranks.device(device));
        assertThat(gradients).hasSize(SIZES.layers() * (1 + 2 * SIZES.experts()));

        withModels(ranks, 0, Ranks.device(device), (group, model) -> {
            gradients.forEach((name, gradient) -> {
                for (int i = 0; i < gradient.length; i++) {
                    float rise = lossWith(group, model, name, i, NUDGE) - lossWith(group, model, name, i, -NUDGE);
                    assertThat(gradient[i]).as("%s[%s]", name, i).isCloseTo(rise / (2 * NUDGE), within(1e-4f));
                }
            });
            return true;
        });
    }

    /** The loss while one weight is moved, on every rank that holds it. */
    private static float lossWith(ExpertGroup group, Model model, String name, int index, float nudge) {
        List<Tensor> held = model.parameters().stream()
                .filter(parameter -> parameter.name().equals(name))
                .map(Parameter::value)
                .toList();
        float[] original = held.isEmpty() ? new float[index + 1] : download(group, held.getFirst());
        float[] moved = original.clone();
        moved[index] += nudge;
        held.forEach(tensor -> group.stream().copy(view(moved, tensor), tensor));
        model.computeGradients(share(group));
        held.forEach(tensor -> group.stream().copy(view(original, tensor), tensor));
        return model.takeLoss();
    }

    private static void assertClose(Map<String, float[]> actual, Map<String, float[]> expected) {
        assertThat(actual).containsOnlyKeys(expected.keySet());
        expected.forEach(
                (name, gradient) -> assertThat(actual.get(name)).as(name).containsExactly(gradient, within(1e-6f)));
    }

    private static Map<String, float[]> gradients(int ranks, Device device) {
        return gradients(ranks, 0, 0, device);
    }

    /** By the parameters' names, after some steps of training. All copies of a parameter must have the same bits. */
    private static Map<String, float[]> gradients(int ranks, int spareSlots, int updates, Device device) {
        Map<String, float[]> all = new HashMap<>();
        for (Map<String, float[]> own :
                withModels(ranks, spareSlots, device, (group, model) -> ownGradients(group, model, updates))) {
            own.forEach((name, gradient) ->
                    assertThat(all.computeIfAbsent(name, _ -> gradient)).isEqualTo(gradient));
        }
        return all;
    }

    private static Map<String, float[]> ownGradients(ExpertGroup group, Model model, int updates) {
        for (int step = 0; step < updates; step++) {
            model.computeGradients(share(group));
            model.update(0.5f);
        }
        model.computeGradients(share(group));
        Map<String, float[]> own = new HashMap<>();
        model.parameters().forEach(parameter -> own.put(parameter.name(), download(group, parameter.gradient())));
        return own;
    }

    private static <T> List<T> withModels(
            int ranks, int spareSlots, Device device, BiFunction<ExpertGroup, Model, T> script) {
        return Ranks.run(ranks, rendezvous -> {
            try (ExpertGroup group = ExpertGroup.join(rendezvous, device, SIZES.config(ranks, spareSlots));
                    Model model = new Model(group, SIZES, SEED)) {
                return script.apply(group, model);
            }
        });
    }

    private static Task.Share share(ExpertGroup group) {
        return new Task(SIZES, SEED).share(1, group.rank(), group.ranks());
    }

    private static float[] download(ExpertGroup group, Tensor tensor) {
        float[] values = new float[tensor.rows() * tensor.columns()];
        group.synchronize();
        group.stream().copy(tensor, view(values, tensor));
        return values;
    }

    private static Tensor view(float[] values, Tensor like) {
        return Tensor.of(MemorySegment.ofArray(values), F32, like.rows(), like.columns());
    }
}
