//! What keys cost in memory. While any test has a `Scope`, every call in its process allocates, so
//! this test has a binary of its own.

#![cfg(feature = "std")]

use std::ops::Range;

use backoff_core::{Policy, retry};

const MOST_KEYS: u32 = 10_000;

#[test]
fn memory_stays_flat_as_keys_pass() {
    let policy: Policy = "max = 0, breaker, budget".parse().unwrap();
    let pass = |keys: Range<u32>, reply: Result<(), &str>| {
        let call = |key| {
            let mut requests = 0;
            let attempt = || {
                requests += 1;
                reply
            };
            (retry(&policy, attempt).key(key).on_open(|_| "refused").run(), requests)
        };
        allocation_counter::measure(|| keys.for_each(|key| assert_eq!(call(key), (reply, 1))))
    };
    assert_eq!(pass(0..MOST_KEYS, Ok(())).bytes_total, 0);
    let full = pass(0..10 * MOST_KEYS, Err("down")).bytes_current;
    let more = pass(10 * MOST_KEYS..30 * MOST_KEYS, Err("down")).bytes_current;
    assert!(full < 8 << 20 && more < full / 10, "{full} bytes, and then {more} more");
}

#[test]
fn so_does_it_under_a_throttle() {
    for (text, reply) in
        [("throttle", Err(())), (r#"throttle(rate = "1/h", concurrency = 1)"#, Ok(()))]
    {
        let policy: Policy = format!("max = 0, {text}").parse().unwrap();
        let pass = |keys: Range<u32>| {
            let call = |key| assert_eq!(retry(&policy, || reply).key(key).run(), reply);
            allocation_counter::measure(|| keys.for_each(call)).bytes_current
        };
        let (full, more) = (pass(0..5 * MOST_KEYS), pass(5 * MOST_KEYS..15 * MOST_KEYS));
        assert!(full < 12 << 20 && more < full / 10, "{text}: {full} bytes, and then {more} more");
    }
}
