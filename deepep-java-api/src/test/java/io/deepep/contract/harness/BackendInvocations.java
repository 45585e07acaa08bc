package io.deepep.contract.harness;

import io.deepep.Network.Transport;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.ConditionEvaluationResult;
import org.junit.jupiter.api.extension.ExecutionCondition;
import org.junit.jupiter.api.extension.Extension;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.jupiter.api.extension.TestTemplateInvocationContext;
import org.junit.jupiter.api.extension.TestTemplateInvocationContextProvider;

/** Expands a {@link BackendTest}. Invocations that lack a GPU or UCX are reported as skipped. */
final class BackendInvocations implements TestTemplateInvocationContextProvider {
    private static final String USUAL = "*-threads,*-processes,cpu-threads-*,cuda-aggressive-threads-*";
    private static final String USUAL_FOR_NODES_TAG = ",*-tcp,cpu-*,cuda-aggressive-*";

    @Override
    public boolean supportsTestTemplate(ExtensionContext context) {
        return context.getRequiredTestMethod().isAnnotationPresent(BackendTest.class);
    }

    @Override
    public Stream<TestTemplateInvocationContext> provideTestTemplateInvocationContexts(ExtensionContext context) {
        BackendTest test = context.getRequiredTestMethod().getAnnotation(BackendTest.class);
        List<Backend> named = Backend.matching(test.value());
        return selected(context).stream()
                .filter(backend -> named.contains(backend) || named.contains(backend.inOneNode()))
                .filter(test.nodes()::admit)
                .filter(backend -> !isSpared(context, test, backend))
                .map(Invocation::new);
    }

    private static boolean isSpared(ExtensionContext context, BackendTest test, Backend backend) {
        if (!Settings.SPARING || Settings.BACKENDS.isPresent()) {
            return false;
        }
        boolean takesOne = backend.spansNodes() && context.getTags().contains(Tags.ANY_TRANSPORT);
        return (takesOne && backend.transport() != transportOf(context))
                || Stream.of(test.spared())
                        .anyMatch(glob -> Backend.matching(glob).contains(backend));
    }

    /** The test's name and the seed choose among those that this machine has. */
    private static Transport transportOf(ExtensionContext context) {
        List<Transport> usable = Stream.of(Transport.values())
                .filter(transport ->
                        transport != Transport.UCX || Ucx.whyMissing().isEmpty())
                .toList();
        long choice = Settings.SEED + context.getRequiredTestMethod().getName().hashCode();
        return usable.get(Math.floorMod(choice, usable.size()));
    }

    private static List<Backend> selected(ExtensionContext context) {
        String usual = context.getTags().contains(Tags.NODES) ? USUAL + USUAL_FOR_NODES_TAG : USUAL;
        return Backend.matching(Settings.BACKENDS.orElse(usual));
    }

    @Override
    public boolean mayReturnZeroTestTemplateInvocationContexts(ExtensionContext context) {
        return true;
    }

    private record Invocation(Backend backend)
            implements TestTemplateInvocationContext, ParameterResolver, ExecutionCondition {
        @Override
        public String getDisplayName(int invocationIndex) {
            return backend.name();
        }

        @Override
        public List<Extension> getAdditionalExtensions() {
            return List.of(this);
        }

        @Override
        public ConditionEvaluationResult evaluateExecutionCondition(ExtensionContext context) {
            return backend.obstacle()
                    .map(ConditionEvaluationResult::disabled)
                    .orElseGet(() -> ConditionEvaluationResult.enabled(backend + " is available"));
        }

        @Override
        public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
            return parameter.getParameter().getType() == Backend.class;
        }

        @Override
        public Object resolveParameter(ParameterContext parameter, ExtensionContext context) {
            return backend;
        }
    }
}
