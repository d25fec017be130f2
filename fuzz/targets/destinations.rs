//! What a store keeps of a key: its breaker, and the limit that its throttle has learnt.
//!
//! An input is a stored text. The bytes after a `0xff` choose attempts, which are made both from that
//! text and from a key that has never failed.

#![no_main]

use std::future::ready;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use backoff_core::__private::consumers::{Destination, Evidence, Handler, Release, Rules};
use backoff_core::Policy;
use backoff_core::machine::State;
use backoff_fuzz::split;

const POLICIES: [&str; 3] = [
    "throttle",
    r#"throttle(rate = "3/s"), breaker(after = 3), deadline = "1d""#,
    r#"breaker(after = 2), deadline = "1d""#,
];
const START: Duration = Duration::from_secs(1_800_000_000);
/// The gap between attempts at the least rate that a throttle learns.
const LONGEST_SPACING: Duration = Duration::from_secs(121);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (stored, choices) = split(input);
    let mut damaged = check_text(stored);
    let (mut kept, mut now) = (Destination::default(), START);
    let Some((policy, choices)) = choices.split_first() else { return };
    let handler = handler(POLICIES[usize::from(*policy) % POLICIES.len()]);
    for &choice in choices.as_chunks().0.iter().take(100) {
        let evidence = attempt(&handler, choice, kept.is_open(), &mut now);
        kept.witness_stored(&evidence, now);
        check_round_trip(&kept, evidence.rules(), now);

        damaged.witness_stored(&evidence, now);
        assert!(damaged.allowance(evidence.rules(), now, now).spacing <= LONGEST_SPACING);
    }
});

fn check_text(stored: &[u8]) -> Destination {
    let read = Destination::from_stored(stored);
    let written = read.to_stored();
    assert!(!written.contains(char::is_whitespace), "{written}");
    assert!(!read.is_open() || stored.starts_with(b"open;"), "damage opened it");
    let (circuit, _) = written.split_once(";limit=").unwrap_or((&written, ""));
    assert!(circuit.len() <= stored.len() + 32, "{written}");
    assert_eq!(Destination::from_stored(written.as_bytes()).to_stored(), written);
    assert!(read.allowance(Rules::default(), START, START).spacing <= LONGEST_SPACING);
    read
}

/// Another worker that reads the text allows what this one does.
fn check_round_trip(kept: &Destination, rules: Rules, now: Duration) {
    let text = kept.to_stored();
    let read = Destination::from_stored(text.as_bytes());
    assert_eq!(read.to_stored(), text);
    let [kept, read] = [kept, &read].map(|it| it.allowance(rules, now, now));
    assert_eq!((read.spacing, read.probing.is_some()), (kept.spacing, kept.probing.is_some()));
    assert!(read.not_before.abs_diff(kept.not_before) < Duration::from_micros(1), "{text}");
    assert_eq!(read.at_once, kept.at_once, "{text}");
}

/// The message is the destination's answer. An error is the seconds of its hint, or 0 for none.
type Answers = Handler<Result<(), u8>, u8>;

fn handler(policy: &str) -> Answers {
    let mut handler = Answers::new(policy.parse::<Policy>().unwrap(), ready);
    let hint = |&seconds: &u8| (seconds > 0).then(|| Duration::from_secs(seconds.into()));
    handler.retry_after.push(Box::new(hint));
    handler
}

fn attempt(handler: &Answers, choice: [u8; 3], is_probe: bool, now: &mut Duration) -> Evidence {
    let [answer, millis, crowd] = choice;
    let (at, state) = (*now, State::after_attempts((crowd / 64).into()));
    *now += Duration::from_millis(u64::from(millis).pow(2));
    let crowd = (crowd % 16).checked_sub(1).map(u32::from);
    let release = Release { at, is_probe, crowd, ..Release::default() };
    let answer = if answer < 128 { Ok(()) } else { Err(answer.saturating_sub(224)) };
    let id = millis.to_string();
    let attempt = pin!(handler.attempt_released(release, &id, answer, state, || *now));
    match attempt.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome.evidence.unwrap(),
        Poll::Pending => unreachable!("the handler does not wait"),
    }
}
