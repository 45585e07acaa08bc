package io.deepep.cli;

import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAnyPackage;
import static com.tngtech.archunit.core.domain.properties.HasName.Predicates.name;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.tngtech.archunit.core.domain.Dependency;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.domain.JavaMember;
import com.tngtech.archunit.core.domain.JavaModifier;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import io.deepep.testing.Slow;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/**
 * Checks which package may use which. It is in this module because the command line has the whole library on its class path. The examples
 * and the benchmarks each check that they use the public API alone.
 */
@Slow
final class ArchitectureTest {
    private static final String API = "io.deepep";
    private static final String FOREIGN = "io.deepep.foreign..";
    private static final String INTERNAL = "io.deepep.internal..";
    private static final String KERNELS = "io.deepep.kernels..";
    private static final String TRANSPORT = "io.deepep.transport..";
    private static final String LAYER = "io.deepep.layer..";
    private static final String CLI = "io.deepep.cli..";

    private static final JavaClasses PRODUCT = new ClassFileImporter()
            .withImportOption(location -> !location.contains("/test-classes/") && !location.contains("/tests/classes/"))
            .withImportOption(location -> !location.contains("/io/deepep/shaded/"))
            .importPackages(API);

    /** The one class through which the public types reach packages that come after theirs. */
    private static final String ENTRY = "io.deepep.internal.group.Implementation";

    /** Netty and Agrona, under their own names and where the transport's jar relocates them. */
    private static final String[] NETTY_AND_AGRONA = {"io.netty..", "org.agrona..", "io.deepep.shaded.."};

    /** Every package of the library and the command line. A package may use only those before it. */
    private static final List<String> ORDER = List.of(
            "io.deepep.foreign",
            "io.deepep.kernels.timing",
            "io.deepep.kernels.layout",
            "io.deepep.kernels",
            "io.deepep.kernels.cpu.math",
            "io.deepep.kernels.cpu.sync",
            "io.deepep.kernels.cpu.routing",
            "io.deepep.kernels.cpu.gate",
            "io.deepep.kernels.cpu.lane",
            "io.deepep.kernels.cpu.normal",
            "io.deepep.kernels.cpu",
            "io.deepep.kernels.cuda.params",
            "io.deepep.kernels.cuda",
            "io.deepep.transport",
            "io.deepep.transport.bootstrap",
            "io.deepep.transport.recovery",
            "io.deepep.transport.link",
            "io.deepep.transport.tcp",
            "io.deepep.transport.ucx",
            "io.deepep.transport.shm",
            "io.deepep.transport.connect",
            "io.deepep.internal.check",
            "io.deepep.internal.balance",
            "io.deepep",
            "io.deepep.internal.call",
            "io.deepep.internal.config",
            "io.deepep.internal.launch",
            "io.deepep.internal.proxy",
            "io.deepep.internal.join",
            "io.deepep.internal.experts",
            "io.deepep.internal.metrics",
            "io.deepep.internal.stream",
            "io.deepep.internal.normal",
            "io.deepep.internal.lane",
            "io.deepep.internal.group",
            "io.deepep.safetensors",
            "io.deepep.layer.kernels",
            "io.deepep.layer.kernels.cpu",
            "io.deepep.layer.kernels.cuda",
            "io.deepep.layer.gemm",
            "io.deepep.layer.model",
            "io.deepep.layer",
            "io.deepep.cli.support",
            "io.deepep.cli.ranks",
            "io.deepep.cli.layer",
            "io.deepep.cli.chart",
            "io.deepep.cli.demo",
            "io.deepep.cli.doctor",
            "io.deepep.cli.launch",
            "io.deepep.cli.replay",
            "io.deepep.cli.bench.load",
            "io.deepep.cli.bench.workload",
            "io.deepep.cli.bench.measure",
            "io.deepep.cli.bench.report",
            "io.deepep.cli.bench",
            "io.deepep.cli.block",
            "io.deepep.cli");

    private static final int MAX_FILES_IN_A_PACKAGE = 32;

    /** Users import one package, so it cannot be divided as the others can. */
    private static final int MAX_FILES_IN_THE_API = 37;

    @Test
    void orderListsEveryPackage() {
        assertThat(PRODUCT.that(resideInAnyPackage(FOREIGN, KERNELS, TRANSPORT, API, INTERNAL, LAYER, CLI)).stream()
                        .map(JavaClass::getPackageName)
                        .distinct())
                .isNotEmpty()
                .isSubsetOf(ORDER);
    }

    /** A cycle needs a reference to a later package, so this also shows that the entry closes the only cycles. */
    @Test
    void packagesUseOnlyEarlierOnesApartFromTheEntry() {
        assertThat(PRODUCT.stream()
                        .flatMap(type -> type.getDirectDependenciesFromSelf().stream())
                        .filter(ArchitectureTest::leadsToLaterPackage)
                        .filter(reference -> !isEntry(reference))
                        .map(Dependency::getDescription))
                .isEmpty();
    }

    private static boolean leadsToLaterPackage(Dependency reference) {
        int from = ORDER.indexOf(reference.getOriginClass().getPackageName());
        return from >= 0 && ORDER.indexOf(reference.getTargetClass().getPackageName()) > from;
    }

    private static boolean isEntry(Dependency reference) {
        return reference.getOriginClass().getPackageName().equals(API)
                && reference.getTargetClass().getName().equals(ENTRY);
    }

    @Test
    void publicTypesUseOnlyTheEntryAndTwoHelperPackages() {
        classes()
                .that()
                .resideInAPackage(API)
                .should()
                .onlyDependOnClassesThat(resideInAnyPackage(
                                API,
                                "io.deepep.internal.check",
                                "io.deepep.internal.balance",
                                "java..",
                                "org.jspecify..")
                        .or(name(ENTRY)))
                .check(PRODUCT);
    }

    /** This reads the sources, so it covers every module and its tests. */
    @Test
    void packagesAreSmall() throws IOException {
        Path checkout = Path.of("").toAbsolutePath();
        while (!Files.isDirectory(checkout.resolve("deepep-java-api/src"))) {
            checkout = checkout.getParent();
            assumeTrue(checkout != null, "the tests do not run in a checkout");
        }
        try (Stream<Path> modules = Files.list(checkout)) {
            List<Path> roots = modules.map(module -> module.resolve("src"))
                    .filter(Files::isDirectory)
                    .toList();
            assertThat(roots)
                    .isNotEmpty()
                    .allSatisfy(root -> assertThat(javaFilesByDirectory(root))
                            .allSatisfy((directory, files) -> assertThat(files)
                                    .as("Java files in %s", directory)
                                    .isLessThanOrEqualTo(
                                            directory.endsWith("main/java/io/deepep")
                                                    ? MAX_FILES_IN_THE_API
                                                    : MAX_FILES_IN_A_PACKAGE)));
        }
    }

    private static Map<Path, Long> javaFilesByDirectory(Path root) throws IOException {
        try (Stream<Path> files = Files.walk(root)) {
            return files.filter(file -> file.toString().endsWith(".java"))
                    .collect(groupingBy(Path::getParent, counting()));
        }
    }

    @Test
    void foreignUsesTheJdkAlone() {
        classes()
                .that()
                .resideInAPackage(FOREIGN)
                .should()
                .onlyDependOnClassesThat()
                .resideInAnyPackage(FOREIGN, "java..", "org.jspecify..")
                .check(PRODUCT);
    }

    @Test
    void onlyTheTransportUsesNettyAndAgrona() {
        Stream.of(KERNELS, API, INTERNAL, LAYER, CLI).forEach(source -> forbid(source, NETTY_AND_AGRONA));
    }

    /** JCuda is for the adapter module, which programs add if they want it. */
    @Test
    void libraryDoesNotUseJcuda() {
        Stream.of(KERNELS, TRANSPORT, API, INTERNAL, LAYER, CLI)
                .forEach(source -> forbid(source, "jcuda..", "io.deepep.jcuda.."));
    }

    @Test
    void kernelsKnowNoSocketsAndNothingAboveThem() {
        forbid(KERNELS, TRANSPORT, API, INTERNAL, CLI);
        noClasses()
                .that()
                .resideInAPackage(KERNELS)
                .should()
                .dependOnClassesThat()
                .haveNameMatching("java\\..*(Socket|Datagram|InetAddress).*")
                .check(PRODUCT);
    }

    @Test
    void transportKnowsNoKernelsAndNothingAboveIt() {
        forbid(TRANSPORT, KERNELS, API, INTERNAL, CLI);
    }

    /** Only the GEMMs reach below the public API, for the device, and one class for the checks of tensors. */
    @Test
    void layerUsesTheExchangeAsAnyProgramWould() {
        forbid(LAYER, TRANSPORT, "io.deepep.internal.normal", "io.deepep.internal.lane", "io.deepep.internal.group");
        noClasses()
                .that()
                .resideInAPackage(LAYER)
                .and()
                .resideOutsideOfPackages("io.deepep.layer.gemm", "io.deepep.layer.kernels..")
                .and()
                .doNotHaveFullyQualifiedName("io.deepep.layer.Views")
                .should()
                .dependOnClassesThat()
                .resideInAnyPackage(KERNELS, "io.deepep.internal.call", "io.deepep.internal.stream")
                .allowEmptyShould(true)
                .check(PRODUCT);
    }

    @Test
    void commandLineUsesThePublicApiAlone() {
        classes()
                .that()
                .resideInAPackage(CLI)
                .should()
                .onlyDependOnClassesThat()
                .resideInAnyPackage(
                        CLI,
                        API,
                        "java..",
                        "com.sun.management",
                        "io.deepep.safetensors",
                        "io.deepep.layer",
                        "io.deepep.layer.gemm",
                        "io.deepep.layer.model",
                        "picocli",
                        "com.fasterxml.jackson..",
                        "com.univocity.parsers..",
                        "org.apache.commons.io..",
                        "org.mozilla.javascript",
                        "org.jspecify..")
                .check(PRODUCT);
    }

    @Test
    void publicSignaturesShowOnlyTheApiAndTheJdk() {
        List<JavaClass> api = PRODUCT.stream()
                .filter(type ->
                        type.getPackageName().equals(API) && type.getModifiers().contains(JavaModifier.PUBLIC))
                .toList();
        assertThat(api)
                .isNotEmpty()
                .allSatisfy(type -> assertThat(typesShownBy(type))
                        .as(type.getName())
                        .allMatch(shown -> shown.getPackageName().equals(API)
                                || shown.getPackageName().startsWith("java.")));
    }

    private static Stream<JavaClass> typesShownBy(JavaClass type) {
        Stream<JavaClass> inMembers = type.getMembers().stream()
                .filter(ArchitectureTest::isVisible)
                .flatMap(member -> member.getAllInvolvedRawTypes().stream());
        Stream<JavaClass> inSupertypes = Stream.concat(type.getSuperclass().stream(), type.getInterfaces().stream())
                .flatMap(supertype -> supertype.getAllInvolvedRawTypes().stream());
        return Stream.concat(inMembers, inSupertypes);
    }

    private static boolean isVisible(JavaMember member) {
        return member.getModifiers().contains(JavaModifier.PUBLIC)
                || member.getModifiers().contains(JavaModifier.PROTECTED);
    }

    private static void forbid(String source, String... targets) {
        noClasses()
                .that()
                .resideInAPackage(source)
                .should()
                .dependOnClassesThat()
                .resideInAnyPackage(targets)
                .check(PRODUCT);
    }
}
