//! The retry state that a row, a header or Kafka's commit metadata carries, and a breaker's state.
//!
//! An input is the stored text, and on a second line the policy that then decides.

#![no_main]

#[path = "../../backoff-kafka/src/checkpoint.rs"]
mod checkpoint;

use backoff_core::__private::consumers::Destination;
use backoff_core::machine::State;
use backoff_fuzz::{check_decisions, split};
use checkpoint::Checkpoint;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.splitn(2, |&byte| byte == b'\n');
    let stored = lines.next().unwrap_or_default();
    check_breaker(stored);
    let (policy, choices) = split(lines.next().unwrap_or_default());
    for state in [read_state(stored), read_metadata(stored)].into_iter().flatten() {
        let policy = String::from_utf8_lossy(policy).parse().unwrap_or_default();
        check_decisions(&policy, state, choices).unwrap();
    }
});

fn check_breaker(stored: &[u8]) {
    let written = Destination::from_stored(stored).to_stored();
    assert_eq!(Destination::from_stored(written.as_bytes()).to_stored(), written);
    assert!(written.len() <= stored.len() + 32, "{written}");
    assert!(!written.starts_with("open") || stored.starts_with(b"open;"), "damage opened it");
}

fn read_state(stored: &[u8]) -> Option<State> {
    let state = State::from_stored(stored).ok()?;
    assert_eq!(State::from_stored(state.to_stored().as_bytes()), Ok(state));
    Some(state)
}

fn read_metadata(stored: &[u8]) -> Option<State> {
    let checkpoint = Checkpoint::read(7, str::from_utf8(stored).ok()?).ok()?;
    assert_eq!(Checkpoint::read(7, &checkpoint.metadata().unwrap_or_default()), Ok(checkpoint));
    Some(checkpoint.retry?.state)
}
