package io.deepep.examples;

import io.deepep.cli.Main;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Starts an example under {@code deepep launch}, in JVMs like the test's. */
public final class Launch {
    private Launch() {}

    public static Process start(String launchOptions, Class<?> example, String... arguments) throws IOException {
        List<String> command = java(Main.class);
        command.addAll(List.of(("launch " + launchOptions + " --").split(" ")));
        command.addAll(java(example));
        command.addAll(List.of(arguments));
        return new ProcessBuilder(command).redirectErrorStream(true).start();
    }

    private static List<String> java(Class<?> main) {
        List<String> command = new ArrayList<>();
        command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        command.addAll(List.of("-cp", System.getProperty("java.class.path"), main.getName()));
        return command;
    }
}
