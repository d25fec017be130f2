//! The retry state that a row, a header or Kafka's commit metadata carries.
//!
//! An input is the stored text, and on a second line the policy that then decides.

#![no_main]

#[path = "../../backoff-kafka/src/checkpoint.rs"]
mod checkpoint;

use std::time::Duration;

use backoff_core::machine::State;
use backoff_fuzz::{check_decisions, split};
use checkpoint::{Checkpoint, Retry};
use libfuzzer_sys::arbitrary::Unstructured;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.splitn(2, |&byte| byte == b'\n');
    let stored = lines.next().unwrap_or_default();
    let (policy, choices) = split(lines.next().unwrap_or_default());
    for state in [read_state(stored), read_metadata(stored)].into_iter().flatten() {
        let policy = String::from_utf8_lossy(policy).parse().unwrap_or_default();
        check_decisions(&policy, state, choices).unwrap();
        check_written(state, Unstructured::new(choices).arbitrary().unwrap());
    }
});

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

/// What is committed reads back, with a wait that ends no sooner and under a millisecond later.
fn check_written(state: State, (nanos, lost): (u64, u8)) {
    let due = Duration::from_nanos(nanos.max(1));
    let written = Checkpoint { offset: 7, retry: Some(Retry { state, due }), lost };
    let metadata = written.metadata().unwrap();
    assert!(metadata.len() <= 4096, "a broker would refuse {metadata}");
    let read = Checkpoint::read(7, &metadata).unwrap();
    let retry = read.retry.unwrap();
    assert_eq!((retry.state, read.lost), (state, lost));
    assert!((due..due + Duration::from_millis(1)).contains(&retry.due), "{metadata}");
}
