package io.deepep.layer.model;

/** Locates the weights of one layer's block. */
@FunctionalInterface
interface TensorNames {
    static String prefix(int layer, String module) {
        return "model.layers.%d.%s.".formatted(layer, module);
    }

    /** Returns the {@link #prefix} of a tensor's name. */
    static String prefixOf(String name) {
        return name.replaceFirst("^(([^.]*\\.){4}).*", "$1");
    }

    /** The expert matters only for the weights of routed experts. */
    Location locate(MoeBlock block, Weight weight, int expert);
}
