package io.deepep.testing;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.condition.EnabledIf;

/** Marks a long test that only {@link Profile#FULL} runs. The quick profile reports it as skipped. */
@Target({ElementType.METHOD, ElementType.TYPE})
@Retention(RetentionPolicy.RUNTIME)
@EnabledIf(value = "io.deepep.testing.Profile#isFull", disabledReason = Profile.SKIP_REASON)
public @interface FullProfile {}
