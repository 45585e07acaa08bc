package io.deepep.kernels;

import java.util.function.Supplier;

/** A back end's context, for libraries that call the device's driver themselves. It may outlast the back end. */
public interface DeviceContext extends AutoCloseable {
    /** For a device that has no contexts. */
    DeviceContext NONE = new DeviceContext() {
        @Override
        public <T> T within(Supplier<T> work) {
            return work.get();
        }

        @Override
        public void flushRdmaWrites() {}

        @Override
        public void close() {}
    };

    /** Runs work with this context current, unless it has been lost. On a virtual thread the work must not park. */
    <T> T within(Supplier<T> work);

    /** Returns once running kernels can see all that a network adapter has written to the device's memory. */
    void flushRdmaWrites();

    @Override
    void close();
}
