package io.deepep.layer;

import io.deepep.DataType;
import io.deepep.Device;
import io.deepep.DeviceGraph;
import io.deepep.ExpertGroup;
import io.deepep.MoeConfig;
import io.deepep.Rendezvous;
import io.deepep.Tensor;
import io.deepep.layer.model.Weight;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Phaser;

/** One rank of a test. It moves numbers to and from its device, and closes its layers and its group at the end. */
final class TestRank implements AutoCloseable {
    final int index;
    ExpertGroup group;
    private final Rendezvous rendezvous;
    private final Phaser barrier;
    private final List<MoeLayer> layers = new ArrayList<>();

    TestRank(Rendezvous rendezvous, Device device, MoeConfig config, Phaser barrier) {
        this.rendezvous = rendezvous;
        this.barrier = barrier;
        index = rendezvous.rank();
        group = ExpertGroup.join(rendezvous, device, config);
        meet();
    }

    /** Waits for all threads, whether they are members or not. */
    void meet() {
        barrier.arriveAndAwaitAdvance();
    }

    void rejoin() {
        group = ExpertGroup.rejoin(rendezvous, group.device(), group.config());
    }

    MoeLayer keep(MoeLayer layer) {
        layers.add(layer);
        return layer;
    }

    MoeLayer layer(TestModel model, LoadOptions options) {
        return keep(MoeLayer.of(group, model.block, model, options));
    }

    /** Gives a layer the weights of another model. */
    void train(MoeLayer layer, TestModel trained) {
        for (Weight weight : layer.block().weights()) {
            int[] experts = weight.isRouted() ? layer.experts().placement().expertsOn(index) : new int[] {0};
            for (int id = 0; id < experts.length; id++) {
                write(layer.weight(weight, id), trained.values(weight, experts[id]));
            }
        }
    }

    /** Takes a small tensor from the window's slack, which never waits for the GPU. */
    Tensor upload(DataType type, double[][] rows, int columns) {
        Tensor tensor = group.allocate(type, rows.length, columns);
        write(tensor, rows);
        return tensor;
    }

    void write(Tensor tensor, double[][] rows) {
        group.stream().copy(Numbers.tensor(tensor.type(), rows, tensor.columns()), tensor);
    }

    Tensor like(Tensor form) {
        return group.allocate(form.type(), form.rows(), form.columns());
    }

    double[][] download(Tensor tensor) {
        Tensor copy = Numbers.tensor(tensor.type(), new double[tensor.rows()][tensor.columns()], tensor.columns());
        group.stream().await();
        group.stream().copy(tensor, copy);
        return Numbers.rows(copy);
    }

    double[][] forward(MoeLayer layer, DataType type, double[][] tokens) {
        try (Tensor x = upload(type, tokens, layer.block().hidden());
                Tensor y = like(x)) {
            layer.forward(x, y);
            group.synchronize();
            return download(y);
        }
    }

    /** Returns this rank's share of the tokens. If there are several ranks, the second gets none. */
    double[][] share(double[][] tokens) {
        int holders = Math.max(1, group.ranks() - 1);
        int place = Math.max(0, index - 1);
        return index == 1
                ? new double[0][]
                : Arrays.copyOfRange(tokens, tokens.length * place / holders, tokens.length * (place + 1) / holders);
    }

    DeviceGraph capture(Runnable work) {
        group.hostBarrier();
        DeviceGraph graph = group.stream().capture(work);
        group.hostBarrier();
        return graph;
    }

    @Override
    public void close() {
        layers.forEach(MoeLayer::close);
        group.close();
    }
}
