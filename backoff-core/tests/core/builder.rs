//! The builder makes the same policies as the text form, and refuses the same mistakes.

use std::num::NonZeroU32;

use backoff_core::{Amount, Breaker, Budget, Jitter, Policy, PolicyBuilder};

use crate::harness::{ms, policy, secs};

fn new() -> PolicyBuilder {
    Policy::builder()
}

fn refusal(builder: PolicyBuilder) -> String {
    builder.build().unwrap_err().to_string()
}

#[test]
fn each_method_matches_its_key() {
    let budget = Budget::default().with_ratio_percent(5.0).with_per_second(0.5).with_burst(7);
    for (builder, text) in [
        (new(), ""),
        (new().fixed(ms(5)), "fixed(delay = 5ms)"),
        (new().linear(ms(5)), "linear(base = 5ms)"),
        (new().linear_by(ms(5), ms(1)), "linear(base = 5ms, step = 1ms)"),
        (new().exponential(ms(5)), "exponential(base = 5ms)"),
        (new().exponential_by(ms(5), 1.5), "exponential(base = 5ms, factor = 1.5)"),
        (new().hybrid(ms(5), ms(1), 2, 4.0), "hybrid(base=5ms, step=1ms, after=2, factor=4)"),
        (new().fibonacci(ms(5)), "fibonacci(base = 5ms)"),
        (new().decorrelated(ms(5)), "decorrelated(base = 5ms)"),
        (new().schedule([ms(5), ms(1)]), "schedule(delays = [5ms, 1ms])"),
        (new().jitter(Jitter::Add(Amount::Time(ms(5)))), "jitter(add = 5ms)"),
        (new().max(7), "max = 7"),
        (new().attempts(NonZeroU32::MIN), "attempts = 1"),
        (new().unlimited(), "max = unlimited"),
        (new().cap(ms(5)), "cap = 5ms"),
        (new().cap(None), "cap = false"),
        (new().deadline(ms(5)), "deadline = 5ms"),
        (new().timeout(ms(5)), "timeout = 5ms"),
        (new().reset_after(ms(5)), "reset_after = 5ms"),
        (new().max_retry_after(None), "max_retry_after = false"),
        (new().budget(budget), "budget(ratio = 5%, per_second = 0.5, burst = 7)"),
        (new().breaker(Breaker::default().with_wait(ms(5))), "breaker(wait = 5ms)"),
        (new().inner_retries(false), "inner_retries = false"),
        (new().hold(ms(5)), "hold = 5ms"),
    ] {
        assert_eq!(builder.build(), Ok(policy(text)), "{text}");
    }
}

#[test]
fn each_getter_reads_its_own_setting() {
    let it = policy("cap=1s, deadline=2s, timeout=3s, reset_after=4s, max_retry_after=5s, hold=6s");
    assert_eq!(
        [it.cap(), it.deadline(), it.timeout(), it.reset_after(), it.max_retry_after(), it.hold()],
        [1, 2, 3, 4, 5, 6].map(|n| Some(secs(n))),
    );
}

#[test]
fn the_last_value_wins() {
    let builder = new().linear(ms(1)).unlimited().hold(ms(1)).fixed(ms(2)).max(1).hold(None);
    assert_eq!(builder.build(), Ok(policy("fixed(delay = 2ms), max = 1")));
}

#[test]
fn a_bad_factor_is_refused() {
    for factor in [0.0, 0.5, -2.0, f64::NAN, f64::INFINITY] {
        let expected = format!("`factor` is {factor}; write a finite number of at least 1");
        assert_eq!(refusal(new().exponential_by(ms(1), factor)), expected);
        assert_eq!(refusal(new().hybrid(ms(1), ms(1), 1, factor)), expected);
    }
}

#[test]
fn every_bad_setting_is_reported() {
    let builder = new()
        .hybrid(ms(1), ms(1), 0, 2.0)
        .jitter(Jitter::Spread(Amount::Percent(f64::NAN)))
        .budget(Budget::default().with_burst(0))
        .reset_after(ms(0));
    assert_eq!(
        refusal(builder),
        "`after` is 0; write at least 1, or use `exponential` for no linear part\n\
         `spread` is NaN%; write a percentage from 0% to 10000%\n\
         `burst` is 0, which allows no retry; write at least 1, or `max = 0`\n\
         `reset_after` is zero; write a longer time, or `false` for none",
    );
}

#[test]
fn endless_growth_must_be_meant() {
    let endless = new().linear(ms(1)).unlimited();
    assert!(refusal(endless.clone()).starts_with("with unlimited retries this wait grows"));
    assert!(endless.cap(None).build().is_ok());
}

#[test]
fn an_endless_schedule_is_refused() {
    let builder = new().schedule(std::iter::repeat(ms(1)));
    assert_eq!(refusal(builder), "`delays` is too long; list at most 1000 waits");
}

#[test]
fn a_policy_turns_back_into_a_builder_that_changes_only_what_it_is_told() {
    for text in [
        "",
        "schedule(delays = [1s, 1m])",
        "decorrelated(base = 1s), deadline = 1h, timeout = false, max_retry_after = false",
        "linear(base = 1s), max = unlimited, cap = false, reset_after = 1m, budget, hold = 1m",
        "breaker(after = 3, probe = 2s, wait = 1m), inner_retries = false",
    ] {
        assert_eq!(policy(text).to_builder().build(), Ok(policy(text)), "{text}");
    }
    let changed = policy("fixed(delay = 1s), jitter, timeout = 2s").to_builder().max(7).build();
    assert_eq!(changed, Ok(policy("fixed(delay = 1s), jitter, timeout = 2s, max = 7")));

    let endless = policy("linear(base = 1s), max = unlimited, deadline = 1h").to_builder();
    assert!(endless.deadline(None).build().unwrap_err().to_string().contains("grows for ever"));
}
