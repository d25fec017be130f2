//! What the targets share: how an input is read, and what must hold of every policy.

use std::time::Duration;

use backoff_core::Policy;
use backoff_core::machine::{Bucket, Decision, Failure, Randomness, State};
use libfuzzer_sys::arbitrary::{Result, Unstructured};

/// Splits an input at its first `0xff`, which no text contains, into text and the bytes after it.
pub fn split(input: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == 0xff);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// Stands in secrets alone, so that any trace of one can be seen.
pub const MARK: char = 'Q';

/// A secret of up to eight of these pieces, with a pair of marks wherever `choices` says.
pub fn marked(choices: &mut Unstructured<'_>, pieces: &[&str]) -> Result<String> {
    let mut secret = String::new();
    for _ in 0..choices.int_in_range(0..=8)? {
        match choices.ratio(1, 3)? {
            true => secret.extend([MARK; 2]),
            false => secret.push_str(choices.choose(pieces)?),
        }
    }
    Ok(secret)
}

/// A policy reads back from its text, and from what serde writes.
pub fn check_round_trip(policy: &Policy) {
    let text = policy.to_string();
    assert_eq!(text.parse().as_ref(), Ok(policy), "{text}");
    let json = serde_json::to_string(policy).unwrap();
    assert_eq!(&serde_json::from_str::<Policy>(&json).unwrap(), policy, "{json}");
}

/// Every decision keeps to the policy's limits, for the failures that `choices` spells out.
pub fn check_decisions(policy: &Policy, mut state: State, choices: &[u8]) -> Result<()> {
    let (mut choices, bucket) = (Unstructured::new(choices), Bucket::new());
    for _ in 0..8 {
        let (now, ran_for) = (duration(&mut choices)?, duration(&mut choices)?);
        let [hinted, of_message, timed_out, refused]: [bool; 4] = choices.arbitrary()?;
        let hint = hinted.then_some(duration(&mut choices)?);
        let failure = Failure::at(now).ran_for(ran_for).retry_after(hint).timed_out(timed_out);
        let failure = failure.retryable(!refused).paying_from(&bucket, now);
        let failure = if of_message { failure.of_message() } else { failure };
        let mut randomness = match choices.arbitrary::<u8>()? {
            0 => Randomness::longest(),
            1 => Randomness::shortest(),
            seed => Randomness::seeded(seed.into()),
        };

        let before = state.attempt();
        let decision = state.decide(policy, failure, &mut randomness);
        let stored = state.to_stored();
        assert_eq!(State::from_stored(stored.as_bytes()).unwrap().to_stored(), stored);
        let wait = match decision {
            Decision::Wait(wait) => wait,
            Decision::Stop(reason) => {
                let can_be_stored = backoff_core::Reason::of_dead_letter(reason.as_str()).is_some();
                assert!(!of_message || can_be_stored, "{reason} made a dead letter");
                continue;
            }
        };
        assert!(!refused, "a refused error was retried");
        assert!(of_message || hint.is_none_or(|hint| wait >= hint), "{wait:?} is before the hint");
        if policy.hold().is_some() {
            assert!(state.attempt() <= before, "a hold spent an attempt");
            continue;
        }
        assert!(policy.max().is_none_or(|max| state.attempt() - 1 <= max), "past `max`");
        assert!(policy.deadline().is_none_or(|it| wait <= it), "{wait:?} is past the deadline");
        // A server or an empty budget may put a retry off for longer than the policy would.
        let put_off = hinted || of_message && policy.budget().is_some();
        if !put_off {
            assert!(policy.cap().is_none_or(|cap| wait <= cap), "{wait:?} is past the cap");
        }
    }
    Ok(())
}

/// Short durations are as likely as long ones.
fn duration(choices: &mut Unstructured<'_>) -> Result<Duration> {
    Ok(match choices.int_in_range(0..=3)? {
        0 => Duration::from_millis(choices.arbitrary::<u8>()?.into()),
        1 => Duration::from_secs(choices.arbitrary::<u8>()?.into()),
        2 => Duration::MAX,
        _ => choices.arbitrary()?,
    })
}
