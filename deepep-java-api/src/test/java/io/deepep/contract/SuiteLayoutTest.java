package io.deepep.contract;

import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;
import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.Dependency;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import io.deepep.contract.harness.BackendTest;
import io.deepep.testing.Slow;
import java.util.Set;
import org.junit.jupiter.api.Test;

/** Holds the suite to the layout that its package comment describes. */
@Slow
class SuiteLayoutTest {
    private static final String SUITE = SuiteLayoutTest.class.getPackageName();
    private static final Set<String> SUPPORT =
            Set.of("settings", "system", "reference", "tensors", "harness", "data", "fixtures", "scenarios");
    private static final long MAX_FILES = 30;

    private static final JavaClasses CLASSES = new ClassFileImporter().importPackages(SUITE);

    @Test
    void packagesFormNoCycles() {
        slices().matching(SUITE + ".(*)..").should().beFreeOfCycles().check(CLASSES);
    }

    @Test
    void packagesAreSmall() {
        assertThat(CLASSES.stream()
                        .filter(JavaClass::isTopLevelClass)
                        .collect(groupingBy(JavaClass::getPackageName, counting())))
                .isNotEmpty()
                .allSatisfy((name, files) ->
                        assertThat(files).as("the files of %s", name).isLessThanOrEqualTo(MAX_FILES));
    }

    @Test
    void testsShareNothingButTheSupportPackages() {
        assertThat(CLASSES.stream().flatMap(type -> type.getDirectDependenciesToSelf().stream()))
                .isNotEmpty()
                .filteredOn(dependency -> !isAllowed(dependency))
                .isEmpty();
    }

    private static boolean isAllowed(Dependency dependency) {
        JavaClass origin = topLevel(dependency.getOriginClass());
        JavaClass target = topLevel(dependency.getTargetClass());
        if (target.getSimpleName().endsWith("Test") && !target.isEquivalentTo(BackendTest.class)) {
            return origin.equals(target);
        }
        return origin.getPackageName().equals(target.getPackageName())
                || SUPPORT.contains(target.getPackage().getRelativeName());
    }

    private static JavaClass topLevel(JavaClass type) {
        return type.getEnclosingClass().map(SuiteLayoutTest::topLevel).orElse(type);
    }
}
