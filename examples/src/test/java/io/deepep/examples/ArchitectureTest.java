package io.deepep.examples;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;

import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption.DoNotIncludeTests;
import io.deepep.testing.Slow;
import org.junit.jupiter.api.Test;

@Slow
final class ArchitectureTest {
    @Test
    void examplesUseThePublicApiAlone() {
        noClasses()
                .should()
                .dependOnClassesThat()
                .resideInAnyPackage(
                        "io.deepep.foreign..", "io.deepep.internal..", "io.deepep.kernels..", "io.deepep.transport..")
                .check(new ClassFileImporter().importPackagesOf(ArchitectureTest.class));
    }

    @Test
    void packagesFormNoCycles() {
        slices().matching("io.deepep.(**)")
                .should()
                .beFreeOfCycles()
                .check(new ClassFileImporter()
                        .withImportOption(new DoNotIncludeTests())
                        .importPackagesOf(ArchitectureTest.class));
    }
}
