//! The text form: what it accepts, its defaults, and what `Display` writes.

use std::time::Duration;

use backoff_core::{Jitter, Policy};

use crate::harness::{ms, policy, secs};

#[test]
fn display_writes_one_canonical_form() {
    for text in [
        r#"fixed(delay = "1m 30s"), max = 0"#,
        r#"linear(base = "50ms", step = "5ms"), max = 5, jitter = "full""#,
        r#"exponential(base = "1s", factor = 1.5), max = "unlimited", cap = false"#,
        r#"hybrid(base = "50ms", step = "0s", after = 2, factor = 3), max = 3, jitter = "equal""#,
        r#"fibonacci(base = "1s"), max = 3, cap = "5s", jitter(spread = "12.5%")"#,
        r#"decorrelated(base = "5ms"), max = 3, timeout = false, max_retry_after = false"#,
        r#"schedule(delays = ["1s", "1m", "1h"]), max = 3, jitter(add = "1s")"#,
        r#"fixed(delay = "1s"), max = 3, deadline = "30s", timeout = "2s", reset_after = "1m""#,
        r#"fixed(delay = "1s"), max = 3, budget(ratio = "20%", per_second = 0.5, burst = 9), hold = "1m""#,
        r#"fixed(delay = "1s"), max = 3, breaker(after = 5, probe = "2s"), inner_retries = false"#,
        r#"fixed(delay = "1s"), max = 3, breaker(after = 20, probe = "1s", wait = "0s")"#,
    ] {
        assert_eq!(policy(text).to_string(), text);
    }
}

#[test]
fn other_spellings_read_as_the_clean_one() {
    let clean = policy(r#"linear(base = "90s"), max = 1000, reset_after = "1m", jitter = "full""#);
    for text in [
        "linear(base='90s'),max=1000,reset_after='1m',jitter='full'",
        "linear(base=1.5m), max=1_000, reset_after=60s, jitter=full",
        r#"LINEAR(Base = "1M 30S"), MAX = "1000", Reset-After = "1 min", Jitter = "FULL""#,
        "\u{feff}jitter = full,\r\n\tattempts = 1001,\r\n reset_after = ' 1m ', linear (base = 1m30s,),",
    ] {
        assert_eq!(policy(text), clean, "{text}");
    }
}

#[test]
fn durations_are_exact() {
    for (text, expected) in [
        ("1ns", Duration::from_nanos(1)),
        ("7us", Duration::from_micros(7)),
        ("7µs", Duration::from_micros(7)),
        ("50 ms", ms(50)),
        ("0.1s", ms(100)),
        ("1.5h", secs(5400)),
        ("2d", secs(172_800)),
        ("1M", secs(60)),
        (".5s", ms(500)),
        ("5.s", secs(5)),
        ("1 .5s", ms(1500)),
        ("1.333h", ms(4_798_800)),
        ("1.5ns", Duration::from_nanos(1)),
        ("+5s", secs(5)),
        ("0", Duration::ZERO),
        ("1m.5s", ms(60_500)),
        ("2h45m0.5s", ms(9_900_500)),
        ("7\u{3bc}s", Duration::from_micros(7)),
        ("500 Milliseconds", ms(500)),
        ("1 millisecond 2 microseconds 3 nanoseconds", Duration::from_nanos(1_002_003)),
        ("1 hour, 1 minute, and 1 second", secs(3661)),
        ("1h,30m", secs(5400)),
        ("1h 1m 1s 1ms", ms(3_661_001)),
        ("18446744073709551615s 999999999ns 1ns", Duration::MAX),
    ] {
        assert_eq!(policy(&format!("cap = '{text}'")).cap(), Some(expected), "{text}");
    }
}

#[test]
fn no_strategy_means_capped_and_jittered_exponential() {
    assert_eq!(policy(""), Policy::default());
    assert_eq!(policy(""), policy("exponential(base = 100ms), max = 3, cap = 30s, jitter"));
    assert_eq!(policy("cap = false, jitter = false"), policy("exponential(base = 100ms)"));
}

#[test]
fn a_named_strategy_has_no_cap_or_jitter_of_its_own() {
    let policy = policy("fixed(delay = 1s)");
    assert_eq!((policy.max(), policy.cap(), policy.jitter()), (Some(3), None, Jitter::None));
    assert_eq!(policy.max_retry_after(), Some(secs(300)));
}

#[test]
fn attempts_counts_the_first_call() {
    assert_eq!(policy("attempts = 1"), policy("max = 0"));
    assert_eq!(policy("attempts = unlimited").max(), None);
}

#[test]
fn a_bare_budget_has_the_defaults() {
    let spelt_out = policy("budget(ratio = 20%, per_second = 1, burst = 100)");
    assert_eq!(policy("budget"), spelt_out);
    assert_eq!(policy("budget()"), spelt_out);
}

#[test]
fn a_bare_breaker_has_the_defaults() {
    assert_eq!(policy("breaker"), policy("breaker(after = 20, probe = 1s)"));
    assert_eq!(policy("breaker = false, inner_retries"), Policy::default());
}

#[test]
fn false_switches_a_limit_off() {
    let off = "deadline = false, reset_after = false, budget = false, hold = false";
    assert_eq!(policy(off), Policy::default());
    assert_eq!(policy("timeout = false").timeout(), None);
}

#[test]
fn only_a_wait_that_grows_for_ever_must_state_its_cap() {
    let is_valid = |text| format!("{text}, max = unlimited").parse::<Policy>().is_ok();
    for strategy in ["linear", "exponential", "hybrid", "fibonacci", "decorrelated"] {
        assert!(!is_valid(format!("{strategy}(base = 1s)")), "{strategy}");
        for bound in ["cap = 1m", "cap = false", "deadline = 1h"] {
            assert!(is_valid(format!("{strategy}(base = 1s), {bound}")), "{strategy}, {bound}");
        }
    }
    for level in ["fixed(delay = 1s)", "linear(base = 1s, step = 0s)", "schedule(delays = [1s])"] {
        assert!(is_valid(level.into()), "{level}");
    }
}

#[test]
fn the_largest_policy_fits_the_limit_on_text() {
    let longest = Duration::new(18_446_744_073_688_694_399, 999_999_999);
    let largest = Policy::builder().schedule([longest; 1000]).build().unwrap();
    assert_eq!(largest.to_string().parse(), Ok(largest));
}

#[test]
fn a_rate_is_read_as_people_write_it() {
    for (written, attempts, seconds) in [
        ("50/s", 50, 1),
        ("'50 / Sec'", 50, 1),
        ("'60 per minute'", 60, 60),
        ("10_000/h", 10_000, 3600),
        ("600/10s", 600, 10),
        ("'7/1m 30s'", 7, 90),
        ("2.50/s", 25, 10),
        ("'.5/s'", 5, 10),
        ("0.000_1/s", 1, 10_000),
    ] {
        let rate = policy(&format!("throttle(rate = {written})")).throttle().unwrap().rate();
        assert_eq!(rate, Some((attempts, std::time::Duration::from_secs(seconds))), "{written}");
    }
    assert!("throttle(rate = '.+5/s')".parse::<Policy>().is_err());
    assert_eq!(policy("throttle"), policy("throttle(burst = 1)"));
    assert!(
        policy("throttle(rate = 9/1h, burst = 2)")
            .to_string()
            .ends_with(r#"(rate = "9/h", burst = 2)"#)
    );
}
