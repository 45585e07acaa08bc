package io.deepep.benchmarks;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;

import com.tngtech.archunit.core.importer.ClassFileImporter;
import io.deepep.testing.Slow;
import org.junit.jupiter.api.Test;

@Slow
final class ArchitectureTest {
    @Test
    void benchmarksUseThePublicApiAlone() {
        noClasses()
                .should()
                .dependOnClassesThat()
                .resideInAnyPackage(
                        "io.deepep.foreign..", "io.deepep.internal..", "io.deepep.kernels..", "io.deepep.transport..")
                .check(new ClassFileImporter().importPackagesOf(ArchitectureTest.class));
    }
}
