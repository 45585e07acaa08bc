package io.deepep.layer.kernels.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.deepep.kernels.cuda.TensorMapEncoder;
import io.deepep.layer.kernels.ActivationRule;
import io.deepep.layer.kernels.CallTensor;
import io.deepep.layer.kernels.GemmCall;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * The native memory from which a launch copies its parameters: one of the structs in {@code ptx/layer/parameters.cuh}, which is
 * written member by member, and before it the tensor maps of a Hopper kernel.
 */
final class Parameters {
    private static final int MAPS = 6;
    private static final int MAX_STRUCT_BYTES = 648;

    private final Arena arena = Arena.ofAuto();
    private final MemorySegment maps =
            arena.allocate(MAPS * TensorMapEncoder.MAP_BYTES, TensorMapEncoder.MAP_ALIGNMENT);
    private final MemorySegment struct = arena.allocate(MAX_STRUCT_BYTES, Long.BYTES);
    private final ByteBuffer members = struct.asByteBuffer().order(ByteOrder.LITTLE_ENDIAN);
    private final MemorySegment mapsAndStruct = arena.allocateFrom(JAVA_LONG, maps.address(), struct.address());
    private final MemorySegment structAlone = mapsAndStruct.asSlice(Long.BYTES);

    /** Starts a struct. Each has the call's blocks as its first member. */
    Parameters start(GemmCall call) {
        members.clear();
        members.putLong(addressOf(call.counts))
                .putLong(addressOf(call.firstRows))
                .putLong(addressOf(call.rowIndex));
        return add(call.experts).add(call.capacity);
    }

    private static long addressOf(CallTensor tensor) {
        return tensor.memory().address();
    }

    Parameters add(int value) {
        members.putInt(value);
        return this;
    }

    Parameters add(boolean value) {
        return add(value ? 1 : 0);
    }

    Parameters add(Matrix matrix) {
        matrix.write(members);
        return this;
    }

    Parameters add(Matrix[] parts) {
        return add(parts[0]).add(parts[1]);
    }

    Parameters add(ActivationRule rule) {
        if (rule.kind() == ActivationRule.Kind.CLAMPED_SWIGLU) {
            members.putFloat(rule.alpha()).putFloat(rule.limit()).putFloat(1);
        } else {
            members.putFloat(1).putFloat(Float.POSITIVE_INFINITY).putFloat(0);
        }
        return this;
    }

    int structBytes() {
        return members.position();
    }

    long mapAddress(int index) {
        return maps.address() + (long) index * TensorMapEncoder.MAP_BYTES;
    }

    /** Returns the address of each parameter. */
    MemorySegment addresses(boolean withMaps) {
        return withMaps ? mapsAndStruct : structAlone;
    }
}
