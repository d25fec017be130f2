//! The exact text of each refusal.

use backoff_core::Policy;

fn refusal(text: &str) -> String {
    text.parse::<Policy>().expect_err(text).to_string()
}

/// `cases` holds a policy on one line and its refusal on the next.
#[track_caller]
fn assert_refusals(cases: &str) {
    let mut lines = cases.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut wrong = Vec::new();
    while let Some(text) = lines.next() {
        if Some(refusal(text).as_str()) != lines.next() {
            wrong.push(format!("{text}\n{}", refusal(text)));
        }
    }
    assert!(wrong.is_empty(), "these now read:\n{}", wrong.join("\n"));
}

#[test]
fn syntax() {
    assert_refusals(
        r#"
        max = 3 jitter
        column 9: expected `,`, found `j`
        linear(base = "1s"
        column 19: expected `,` or `)`, found the end
        max =
        column 6: expected a value such as 5 or "50ms", found the end
        max = 1,, jitter
        column 9: expected a key such as `max`, found `,`
        cap = "1s
        column 7: this " is never closed
        cap = “1s”
        column 7: expected a value such as 5 or "50ms", found a curly quote; write a straight one
        linear = { base = "1s" }
        column 10: expected a value such as 5 or "50ms", found `{`; in this form parameters go in parentheses, as `linear(base = …)`
        cap = "1µs", ?
        column 14: expected a key such as `max`, found `?`
        "#,
    );
}

#[test]
fn unknown_words() {
    assert_refusals(
        r#"
        jiter
        column 1: unknown key `jiter`; did you mean `jitter`?
        max_attempts = 3
        column 1: unknown key `max_attempts`; did you mean `attempts`?
        linear(bsae = "1s")
        column 8: unknown `linear` parameter `bsae`; did you mean `base`?
        exponential(base = "1s", multiplier = 2)
        column 26: unknown `exponential` parameter `multiplier`; did you mean `factor`?
        linear(base = "1s", factor = 2)
        column 21: unknown `linear` parameter `factor`; `factor` is a parameter of `exponential`, and `linear` takes `base`, `step`
        linear(base = "1s", slope = 2)
        column 21: unknown `linear` parameter `slope`; expected `base` or `step`
        jitter = "ful"
        column 10: `jitter` is "ful"; did you mean "full"?
        "#,
    );
}

#[test]
fn another_librarys_key_gets_ours_however_it_is_spelt() {
    for (ours, theirs) in [
        ("max", "maxRetries num_retries MaxRetryAttempts x-envoy-max-retries backOffMaxRetries"),
        ("attempts", "maxAttempts MaximumAttempts AWS_MAX_ATTEMPTS stop_after_attempt"),
        ("cap", "maxBackoff MaxDelay max-interval exponentialMaxWaitDuration maxDelayMs"),
        ("deadline", "maxElapsedTime ScheduleToCloseTimeout stop_after_delay apiCallTimeout"),
        (
            "timeout",
            "perTryTimeout start_to_close_timeout attempt_timeout_seconds timeoutMs x-envoy-upstream-rq-per-try-timeout-ms",
        ),
        ("jitter", "UseJitter enableRandomizedWait"),
        ("budget", "retryThrottling retry_budget"),
        ("breaker", "circuitBreaker outlier_detection failureRateThreshold"),
        ("throttle", "rateLimiter bulkhead adaptive"),
        ("reset_after", "resetAfter"),
        ("max_retry_after", "MaxRetryAfter"),
    ] {
        for key in theirs.split(' ') {
            let expected = format!("column 1: unknown key `{key}`; did you mean `{ours}`?");
            assert_eq!(refusal(&format!("{key} = 1")), expected);
        }
    }
}

#[test]
fn a_key_at_the_wrong_level_is_told_where_to_go() {
    assert_refusals(
        r#"
        base = "1s"
        column 1: unknown key `base`; write `base` inside `exponential = { … }`, which outside TOML is `exponential(…)`
        backoffCoefficient = 2
        column 1: unknown key `backoffCoefficient`; write `factor` inside `exponential = { … }`, which outside TOML is `exponential(…)`
        step = "1s", hybrid(base = "1s")
        column 1: unknown key `step`; write `step` inside `hybrid = { … }`, which outside TOML is `hybrid(…)`
        waitDuration = "1s"
        column 1: unknown key `waitDuration`; write `base` inside `exponential = { … }`, or `delay` inside `fixed = { … }`
        jitter(factor = 0.5)
        column 8: unknown `jitter` parameter `factor`; did you mean `spread`?
        tokenRatio = 0.1
        column 1: unknown key `tokenRatio`; write `ratio` inside `budget = { … }`, which outside TOML is `budget(…)`
        exponential(Delay = "1s")
        column 13: unknown `exponential` parameter `Delay`; did you mean `base`?
        fixed(initialInterval = "1s")
        column 7: unknown `fixed` parameter `initialInterval`; did you mean `delay`?
        budget(perSecond = 1)
        column 8: unknown `budget` parameter `perSecond`; did you mean `per_second`?
        linear(base = "1s", jitter)
        column 21: unknown `linear` parameter `jitter`; write `jitter` beside `linear`, not inside it
        linear(base = "1s", max_interval = "5s")
        column 21: unknown `linear` parameter `max_interval`; write `cap` beside `linear`, not inside it
        linear(base = "1s", max = 10)
        column 21: unknown `linear` parameter `max`; write `max` for the retries, or `cap` for the longest wait, beside `linear`, not inside it
        "#,
    );
}

#[test]
fn a_foreign_key_that_we_lack_is_explained() {
    assert_refusals(
        r#"
        retryOn = "5xx"
        column 1: unknown key `retryOn`; say this in the code, with `when`
        BackoffType = "Exponential"
        column 1: unknown key `BackoffType`; each strategy is a key, such as `exponential` or `fixed`
        reraise = true
        column 1: unknown key `reraise`; remove it, since a call that gives up always returns its last error
        "#,
    );
}

#[test]
fn durations() {
    assert_refusals(
        r#"
        cap = 50
        column 7: `cap` is 50, which has no unit; write "50ms" or "50s"
        cap = "1m 30"
        column 7: `cap` is "1m 30", which has no unit; write "30ms" or "30s"
        cap = "1 5s"
        column 7: `cap` is "1 5s", which has no unit; write "1ms" or "1s"
        cap = "5 parsecs"
        column 7: `cap` is "5 parsecs", and `parsecs` is not a unit; write ns, us, ms, s, m, h or d
        cap = "-5s"
        column 7: `cap` is "-5s"; write a duration such as "50ms", "1.5s" or "1m 30s"
        cap = "1,5s"
        column 7: `cap` is "1,5s", which has a comma in a number; write "1.5s" or "1500ms"
        cap = "1,000 ms"
        column 7: `cap` is "1,000 ms", which has a comma in a number; write "1.5s" or "1500ms"
        cap = ".s"
        column 7: `cap` is ".s"; write a duration such as "50ms", "1.5s" or "1m 30s"
        cap = "1.2.3s"
        column 7: `cap` is "1.2.3s"; write a duration such as "50ms", "1.5s" or "1m 30s"
        cap = "1.5.s"
        column 7: `cap` is "1.5.s"; write a duration such as "50ms", "1.5s" or "1m 30s"
        cap = inf
        column 7: `cap` is inf; write a duration such as "50ms", "1.5s" or "1m 30s"
        cap = "0.5ns"
        column 7: `cap` is "0.5ns", which is too large or too fine for its unit; use another unit
        cap = "none"
        column 7: `cap` is "none"; write a duration such as "30s", or `false` for none
        hold
        column 1: `hold` is true; write a duration such as "30s", or `false` for none
        timeout = "0s"
        column 11: `timeout` is zero; write a longer time, or `false` for none
        "#,
    );
}

#[test]
fn numbers() {
    assert_refusals(
        r#"
        exponential(base = "1s", factor = 0)
        column 35: `factor` is 0; write a finite number of at least 1
        exponential(base = "1s", factor = -2)
        column 35: `factor` is -2; write a finite number of at least 1
        exponential(base = "1s", factor = nan)
        column 35: `factor` is NaN; write a finite number of at least 1
        hybrid(base = "1s", factor = inf)
        column 30: `factor` is inf; write a finite number of at least 1
        max = -1
        column 7: `max` is -1; write a whole number from 0 to 4294967295, or "unlimited"
        max = 2.5
        column 7: `max` is 2.5; write a whole number from 0 to 4294967295, or "unlimited"
        max = 4294967296
        column 7: `max` is 4294967296; write a whole number from 0 to 4294967295, or "unlimited"
        attempts = 0
        column 12: `attempts` is 0; write a whole number from 1 to 4294967295, or "unlimited"
        jitter(spread = 0.2)
        column 17: `spread` is 0.2, which has no unit; write one such as "20%" or "50ms"
        jitter(add = "-1%")
        column 14: `add` is -1%; write a percentage from 0% to 10000%
        budget(ratio = 0.2)
        column 16: `ratio` is 0.2; write a percentage such as "20%"
        budget(per_second = -1)
        column 21: `per_second` is -1; write a number from 0 to 1000000000
        budget(burst = 0)
        column 16: `burst` is 0; write a whole number from 1 to 4294967295
        breaker(after = 0)
        column 17: `after` is 0; write a whole number from 1 to 4294967295
        breaker(probe = "0s")
        column 17: `probe` is zero; write a longer time
        breaker(wait = 30)
        column 16: `wait` is 30, which has no unit; write "30ms" or "30s"
        throttle(rate = 50)
        column 17: `rate` is 50, which has no time; write "50/s" or "50/m"
        throttle(rate = "50 rps")
        column 17: `rate` is "50 rps"; write a number and a time, such as "50/s", "5000/h" or "600/10s"
        throttle(rate = "1,000/s")
        column 17: `rate` is "1,000/s"; write a number and a time, such as "50/s", "5000/h" or "600/10s"
        throttle(rate = "50/10")
        column 17: `rate` is "50/10"; after the slash write s, m, h or d, or a time such as "10s"
        throttle(rate = "0/s")
        column 17: `rate` is "0/s", which allows nothing; write at least 1, as in "1/h"
        throttle(rate = "5/0s")
        column 17: `rate` is "5/0s"; write a time that is longer than zero
        throttle(rate = "5000000000/s")
        column 17: `rate` is "5000000000/s", which is too large; use a shorter time, as in "5000/ms"
        throttle(concurrency = 0)
        column 24: `concurrency` is 0; write a whole number from 1 to 4294967295
        throttle(rps = 5)
        column 10: unknown `throttle` parameter `rps`; did you mean `rate`?
        "#,
    );
}

#[test]
fn missing_and_conflicting_settings() {
    assert_refusals(
        r#"
        fixed = "1s"
        column 9: `fixed` needs `delay`; write `fixed(delay = "1s")`, which in TOML is `fixed = { delay = "1s" }`
        schedule(delays = [])
        column 19: `delays` is empty; list at least one wait, such as ["1s", "1m"]
        schedule(delays = "1s")
        column 19: `delays` is "1s"; write a list such as ["1s", "1m"]
        fixed(delay = "1s"), linear(base = "1s")
        column 22: `fixed` and `linear` are both strategies; keep one
        max = 1, attempts = 2
        column 10: `max` and `attempts` are one setting (`max = 5` is `attempts = 6`); keep one
        max = 1, MAX = 2
        column 10: `max` is written twice; keep one
        jitter(spread = "1%", add = "1%")
        column 1: `jitter` takes one of `spread` and `add`, such as `spread = "20%"`
        decorrelated(base = "1s"), jitter
        column 28: `decorrelated` is random already; remove `jitter`
        linear(base = "1s"), max = "unlimited"
        column 22: with unlimited retries this wait grows for ever; add a cap such as `cap = "30s"`, a `deadline`, or `cap = false` if you mean it
        "#,
    );
}

#[test]
fn problems_are_reported_together_from_left_to_right() {
    assert_eq!(
        refusal("hold = 0s, jiter"),
        "column 8: `hold` is zero; write a longer time, or `false` for none\n\
         column 12: unknown key `jiter`; did you mean `jitter`?",
    );
}

#[test]
fn a_long_list_of_problems_says_that_it_was_cut() {
    let message = refusal(&"jiter, ".repeat(25));
    assert_eq!((message.lines().count(), message.lines().last()), (21, Some("and 5 more")));
}

#[test]
fn the_users_text_is_escaped_and_shortened() {
    let advice = r#"; write a whole number from 0 to 4294967295, or "unlimited""#;
    assert_eq!(refusal("max = '\x1b[2J'"), format!(r#"column 7: `max` is "\u{{1b}}[2J"{advice}"#));
    assert_eq!(
        refusal(&format!("max = {}", "é".repeat(5000))),
        format!(r#"column 7: `max` is "{}…"{advice}"#, "é".repeat(100)),
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    assert_eq!(
        refusal(&" ".repeat(131_073)),
        "column 1: the policy is 131073 bytes; the limit is 131072",
    );
    assert_eq!(refusal(&"a(".repeat(50_000)), "column 33: nested more than 16 deep");
    assert_eq!(
        refusal(&format!("a={}", "[".repeat(50_000))),
        "column 19: nested more than 16 deep"
    );
    assert_eq!(
        refusal(&format!("schedule(delays = [{}])", "1s,".repeat(1001))),
        "column 19: `delays` is too long; list at most 1000 waits",
    );
}
