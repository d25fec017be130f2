//! The kinds of error that `backoff queue errors` counts, and the filters that find their jobs.
//!
//! An input is an error, and the bytes after a `0xff` are a stream to count. The code is private, so its
//! files are compiled here under the names that they expect.

#![no_main]

#[path = "../../backoff-queue/src/errors/kind.rs"]
mod kind;
#[path = "../../backoff-queue/src/errors/pattern.rs"]
mod pattern;
#[path = "../../backoff-queue/src/errors/tally.rs"]
mod tally;

use std::collections::HashMap;

use backoff_fuzz::split;
use pattern::{Excerpt, Likeness};
use tally::Tally;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (error, stream) = split(input);
    let error = String::from_utf8_lossy(error);
    check_kind(&error);
    check_ids(&error);
    check_excerpts(&error);
    check_tally(stream);
});

/// A kind is one short line, which `--like` takes back to find the error.
fn check_kind(error: &str) {
    let kind = kind::of(error);
    assert!((1..=500).contains(&kind.chars().count()), "{kind:?}");
    assert!(!kind.contains(char::is_control), "{kind:?}");
    assert!(Likeness::new(&kind).fits(error), "{kind:?} does not find {error:?}");
}

/// Errors that differ only in a UUID are of one kind.
fn check_ids(error: &str) {
    let start = String::from_iter(error.chars().take(200));
    let ids = ["550e8400-e29b-41d4-a716-446655440000", "deadbeef-face-4bad-beef-0123abcdefab"];
    let [one, other] = ids.map(|id| kind::of(&format!("{start} job {id} failed")));
    assert_eq!(one, other);
}

/// An error is found by its own text, and by its two ends as a list shows them.
fn check_excerpts(error: &str) {
    let whole = Excerpt::new(error.into());
    assert!(whole.is_empty() || whole.is_in(error));
    let words = Vec::from_iter(error.split_whitespace());
    if let [first, _, .., last] = words[..]
        && first.contains(char::is_alphabetic)
        && !error.contains(['\\', '…'])
    {
        assert!(Excerpt::new(format!("{first} […] {last}")).is_in(error));
    }
}

/// No count is too high, and no item that is over `2 / ROOM` of the stream is lost.
fn check_tally(stream: &[u8]) {
    const ROOM: usize = 8;
    let (mut tally, mut counts) = (Tally::new(ROOM), HashMap::<u8, u64>::new());
    for &item in stream {
        tally.add(item, || ());
        *counts.entry(item).or_default() += 1;
    }
    let tallied: HashMap<_, _> = tally.iter().map(|(&item, count, ())| (item, count)).collect();
    assert!(tallied.len() <= ROOM && (counts.len() > ROOM || tallied == counts));
    for (item, &count) in &counts {
        let is_common = count as usize * ROOM > 2 * stream.len();
        assert!(tallied.get(item).map_or(!is_common, |&tallied| tallied <= count), "{item}");
    }
}
