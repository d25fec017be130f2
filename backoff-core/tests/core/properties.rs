//! What holds for every policy and every input. The seed is fixed, so a run is repeatable.

use std::time::{Duration, SystemTime};

use backoff_core::machine::{Bucket, Decision, Failure, Randomness, State};
use backoff_core::{
    Amount, Breaker, Budget, Jitter, Policy, PolicyBuilder, Throttle, parse_retry_after,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn duration() -> BoxedStrategy<Duration> {
    prop_oneof![
        1 => Just(Duration::ZERO),
        1 => Just(Duration::MAX),
        1 => (0..100u64).prop_map(Duration::from_nanos),
        4 => (0..100_000u64).prop_map(Duration::from_millis),
        2 => (any::<u64>(), 0..1_000_000_000u32).prop_map(|(s, ns)| Duration::new(s, ns)),
    ]
    .boxed()
}

fn limit() -> impl Strategy<Value = Option<Duration>> {
    option::of(duration().prop_map(|limit| limit.max(Duration::from_nanos(1))))
}

fn count() -> impl Strategy<Value = u32> {
    prop_oneof![0..200u32, any::<u32>(), Just(u32::MAX)]
}

fn factor() -> impl Strategy<Value = f64> {
    prop_oneof![Just(1.0), Just(2.0), 1.0..4.0, 1.0..1e300, Just(f64::MAX)]
}

fn percent() -> impl Strategy<Value = f64> {
    prop_oneof![Just(0.0), 0.0..100.0, 0.0..10_000.0, Just(10_000.0)]
}

fn jitter() -> impl Strategy<Value = Jitter> {
    let amount =
        || prop_oneof![percent().prop_map(Amount::Percent), duration().prop_map(Amount::Time)];
    prop_oneof![
        Just(Jitter::None),
        Just(Jitter::STANDARD),
        Just(Jitter::Full),
        Just(Jitter::Equal),
        amount().prop_map(Jitter::Spread),
        amount().prop_map(Jitter::Add),
    ]
}

fn budget() -> impl Strategy<Value = Budget> {
    let per_second = prop_oneof![Just(0.0), Just(f64::MIN_POSITIVE), 0.0..10.0, Just(1e9)];
    (percent(), per_second, count()).prop_map(|(ratio, per_second, burst)| {
        let budget = Budget::default().with_ratio_percent(ratio);
        budget.with_per_second(per_second).with_burst(burst.max(1))
    })
}

fn breaker() -> impl Strategy<Value = Breaker> {
    (count(), duration(), option::of(duration())).prop_map(|(after, probe, wait)| {
        let probe = probe.max(Duration::from_nanos(1));
        Breaker::default().with_after(after.max(1)).with_probe(probe).with_wait(wait)
    })
}

fn throttle() -> impl Strategy<Value = Throttle> {
    let rate = option::of((count(), duration()));
    (rate, count(), option::of(count())).prop_map(|(rate, burst, concurrency)| {
        let throttle = Throttle::default().with_burst(burst.max(1));
        let throttle = throttle.with_concurrency(concurrency.map(|most| most.max(1)));
        rate.map_or(throttle, |(attempts, period)| {
            throttle.with_rate(attempts.max(1), period.max(Duration::from_nanos(1)))
        })
    })
}

/// A strategy with a jitter, and no limit.
fn schedule() -> impl Strategy<Value = PolicyBuilder> {
    let parameters = (duration(), duration(), count(), factor(), vec(duration(), 1..5));
    (0..8, parameters, jitter()).prop_map(|(kind, (base, step, after, factor, list), jitter)| {
        let builder = Policy::builder().jitter(jitter);
        match kind {
            0 => builder.fixed(base),
            1 => builder.linear_by(base, step),
            2 => builder.exponential_by(base, factor),
            3 => builder.hybrid(base, step, after.max(1), factor),
            4 => builder.fibonacci(base),
            5 => builder.decorrelated(base).jitter(Jitter::None),
            6 => builder.schedule(list),
            _ => builder,
        }
    })
}

fn policy() -> impl Strategy<Value = Policy> {
    let limits = (limit(), limit(), option::of(limit()), limit(), limit(), limit());
    let guarded = (schedule(), option::of(breaker()), option::of(throttle()), any::<bool>())
        .prop_map(|(builder, breaker, throttle, inner)| {
            builder.breaker(breaker).throttle(throttle).inner_retries(inner)
        });
    (guarded, option::of(count()), option::of(budget()), limits).prop_map(
        |(builder, max, budget, (cap, deadline, timeout, reset_after, longest_hint, hold))| {
            let mut builder = builder.unlimited().cap(cap).deadline(deadline).budget(budget);
            if let Some(max) = max {
                builder = builder.max(max);
            }
            if let Some(timeout) = timeout {
                builder = builder.timeout(timeout);
            }
            builder
                .reset_after(reset_after)
                .max_retry_after(longest_hint)
                .hold(hold)
                .build()
                .unwrap()
        },
    )
}

/// Text that gets past the lexer often enough to reach the vocabulary.
fn near_miss() -> impl Strategy<Value = String> {
    let value =
        r#"(true|false|nan|inf|unlimited|-?[0-9.e_]{1,22}(ns|ms|s|h|y|%|µs)?|"[0-9a-z%µ. ]{0,8}")"#;
    let parameter = "(base|step|delay|factor|after|spread|add|ratio|per_second|burst|probe|wait)";
    let table = "(fixed|linear|exponential|hybrid|decorrelated|jitter|budget|breaker|throttle)";
    let scalar = "(max|attempts|cap|jitter|deadline|timeout|hold|budget|breaker|inner_retries)";
    let entry = format!(
        r"({table}\(({parameter}={value},){{0,2}}\)|{scalar}={value}|schedule\(delays=\[({value},){{0,2}}\]\))"
    );
    proptest::string::string_regex(&format!("({entry},){{1,2}}")).unwrap()
}

/// Text is either refused with a message that is safe to print, or means a policy that round-trips.
fn check_parse(text: &str) -> Result<(), TestCaseError> {
    match text.parse::<Policy>() {
        Ok(policy) => prop_assert_eq!(policy.to_string().parse(), Ok(policy)),
        Err(error) => {
            let message = error.to_string();
            prop_assert!(message.starts_with("column "), "{message}");
            prop_assert!(message.chars().all(|c| c == '\n' || !c.is_control()), "{message:?}");
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_wait_is_above_the_cap(
        schedule in schedule(), cap in duration(), failed in count(), seed: u64,
    ) {
        let policy = schedule.unlimited().cap(cap).build().unwrap();
        for mut randomness in [Randomness::seeded(seed), Randomness::longest()] {
            let mut state = State::after_attempts(failed);
            for _ in 0..5 {
                let decision = state.decide(&policy, Failure::at(Duration::ZERO), &mut randomness);
                prop_assert!(matches!(decision, Decision::Wait(wait) if wait <= cap), "{decision:?}");
            }
        }
    }

    #[test]
    fn an_exponential_wait_never_shrinks(base in duration(), factor in factor(), failed in count()) {
        let policy = Policy::builder().exponential_by(base, factor).unlimited().cap(None);
        let (policy, mut state) = (policy.build().unwrap(), State::after_attempts(failed));
        let mut next = || state.decide(&policy, Failure::at(Duration::ZERO), &mut Randomness::new());
        let pair = (next(), next());
        prop_assert!(matches!(pair, (Decision::Wait(a), Decision::Wait(b)) if base <= a && a <= b));
    }

    #[test]
    fn the_waits_never_add_up_to_more_than_the_deadline(
        schedule in schedule(), deadline in duration(), seed: u64,
    ) {
        let policy = schedule.max(50).deadline(deadline).build().unwrap();
        let total: u128 = policy.delays_with(Randomness::seeded(seed)).map(|it| it.as_nanos()).sum();
        prop_assert!(total <= deadline.as_nanos());
    }

    /// The policy changes at each failure, and the clock jumps in both directions.
    #[test]
    fn any_failure_under_any_policy_gets_a_lawful_decision(
        failures in vec((policy(), duration(), duration(), option::of(duration())), 1..4),
        failed in count(),
        of_message: bool,
        seed: u64,
    ) {
        use backoff_core::Reason::{DeadlineExceeded, RetriesExhausted};

        let (mut state, bucket) = (State::after_attempts(failed), Bucket::new());
        for (policy, now, ran_for, hint) in failures {
            if let Some(budget) = policy.budget() {
                bucket.deposit(budget);
            }
            let failure = Failure::at(now).ran_for(ran_for).retry_after(hint).paying_from(&bucket, now);
            let failure = if of_message { failure.of_message() } else { failure };
            match state.decide(&policy, failure, &mut Randomness::seeded(seed)) {
                Decision::Wait(wait) if !of_message => {
                    prop_assert!(wait >= hint.unwrap_or_default());
                    prop_assert!(wait <= policy.deadline().unwrap_or(Duration::MAX));
                }
                Decision::Stop(reason) if of_message => {
                    prop_assert!(matches!(reason, RetriesExhausted | DeadlineExceeded), "{reason}");
                    prop_assert_eq!(policy.hold(), None);
                }
                _ => {}
            }
        }
    }

    #[test]
    fn the_text_form_round_trips(policy in policy()) {
        prop_assert_eq!(policy.to_string().parse(), Ok(policy));
    }

    #[test]
    fn any_text_is_read_or_refused(text in r#"(.|[(),=\[\]"' \n\x1b]|max|jitter){0,30}"#) {
        check_parse(&text)?;
    }

    #[test]
    fn a_near_miss_is_read_or_refused(text in near_miss()) {
        check_parse(&text)?;
    }

    #[test]
    fn any_duration_is_read_or_refused(
        text in r"((18446744073709551615|999999999|[0-9]{1,21})(\.[0-9]{0,21})? ?(ns|us|ms|s|m|h|d|w|y)? ?){1,3}",
    ) {
        check_parse(&format!("cap = '{text}'"))?;
    }

    #[test]
    fn a_damaged_policy_is_read_or_refused(
        policy in policy(), at: prop::sample::Index, patch in ".{0,2}",
    ) {
        let mut text = policy.to_string();
        let at = at.index(text.len());
        text.replace_range(at..=at, &patch);
        check_parse(&text)?;
    }

    #[test]
    fn a_damaged_date_gives_no_hint_or_one_before_the_year_10000(
        at in 0..29usize, patch in vec(prop_oneof![any::<u8>(), b'0'..=b'9'], 0..3),
    ) {
        let mut header = b"Sun, 06 Nov 1994 08:49:37 GMT".to_vec();
        header.splice(at..=at, patch);
        let hint = parse_retry_after(header, SystemTime::UNIX_EPOCH);
        prop_assert!(hint.is_none_or(|hint| hint.as_secs() < 253_402_300_800));
    }
}
