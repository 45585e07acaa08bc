package io.deepep.testing;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.condition.EnabledIf;

/** Marks a test that takes too long for the quick profile, but not for CI, which adds it with {@code -Ddeepep.test.slow=true}. */
@Target({ElementType.METHOD, ElementType.TYPE})
@Retention(RetentionPolicy.RUNTIME)
@EnabledIf(
        value = "io.deepep.testing.Profile#runsSlowTests",
        disabledReason = "the quick profile leaves this out; -Ddeepep.test.slow=true runs it")
public @interface Slow {}
