package io.deepep.kernels.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Whether a described host has a GPU that the driver's library does not show. */
class NvidiaFilesTest {
    @TempDir
    Path root;

    @Test
    void otherMakersGpusAndNvidiasOtherDevicesDoNotCount() throws IOException {
        assertThat(new NvidiaFiles(root).showGpu()).isFalse();
        addPciDevice("0000:00:02.0", "0x8086", "0x030000");
        addPciDevice("0000:05:00.0", "0x10de", "0x068000");
        assertThat(new NvidiaFiles(root).showGpu()).isFalse();
        assertThat(new NvidiaFiles(root).showGpuWithoutModule()).isFalse();
    }

    @Test
    void aGpuLacksItsModuleOnlyUntilThatIsLoaded() throws IOException {
        addPciDevice("0000:3b:00.0", "0x10de", "0x030200");
        assertThat(new NvidiaFiles(root).showGpu()).isTrue();
        assertThat(new NvidiaFiles(root).showGpuWithoutModule()).isTrue();
        Files.createDirectories(root.resolve("sys/module/nvidia"));
        assertThat(new NvidiaFiles(root).showGpuWithoutModule()).isFalse();
    }

    @Test
    void aSandboxShowsItsGpuByTheControlDevice() throws IOException {
        Files.createFile(Files.createDirectories(root.resolve("dev")).resolve("nvidiactl"));
        assertThat(new NvidiaFiles(root).showGpu()).isTrue();
        assertThat(new NvidiaFiles(root).showGpuWithoutModule()).isFalse();
    }

    private void addPciDevice(String address, String vendor, String deviceClass) throws IOException {
        Path device = Files.createDirectories(root.resolve("sys/bus/pci/devices/" + address));
        Files.writeString(device.resolve("vendor"), vendor + "\n");
        Files.writeString(device.resolve("class"), deviceClass + "\n");
    }
}
