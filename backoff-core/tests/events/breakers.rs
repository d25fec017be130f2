//! A breaker has an event for each opening and closing, and none above DEBUG for a call that it refuses.
//! A throttle has two as well.

use backoff_core::retry;

use crate::{events, field, policy};

#[test]
fn an_opening_and_a_closing_are_one_event_each() {
    let policy = policy(r#"max = 0, breaker(after = 2, wait = "1m")"#);
    let mut replies = [Err(()), Err(()), Err(()), Ok(()), Ok(())].into_iter();
    let all = events(|| {
        for _ in 0..5 {
            let _ = retry(&policy, || replies.next().unwrap()).key("a\nERROR forged").run();
        }
    });
    let breakers: Vec<_> = all.iter().filter(|line| line.contains(": breaker ")).collect();
    let whose = r#"function="events::breakers::an_opening_and_a_closing_are_one_event_each" key="a\nERROR forged""#;
    let [opened, closed] = breakers[..] else { panic!("{all:?}") };
    assert_eq!(*opened, format!("WARN backoff: breaker opened {whose} failures=2"));
    assert!(
        closed.starts_with(&format!("INFO backoff: breaker closed {whose} open_ms=")),
        "{closed}"
    );
    assert_eq!(field("key", &all), [r"a\nERROR forged"; 5]);
}

#[test]
fn a_refusal_is_a_debug_event_and_a_long_key_is_cut() {
    let (policy, key) =
        (policy(r#"max = 0, breaker(after = 1, probe = "1h", wait = "0s")"#), "k".repeat(1 << 20));
    let call = || retry(&policy, || Err::<(), _>("down")).key(&key).on_open(|_| "refused").run();
    let all = events(|| [call(), call()]);
    let refusal = all.last().unwrap();
    assert!(refusal.starts_with("DEBUG backoff: giving up "), "{refusal}");
    assert!(refusal.ends_with(r#"attempt=0 reason="breaker_open""#), "{refusal}");
    assert_eq!(field("key", &all).iter().map(String::len).collect::<Vec<_>>(), [96; 3]);
}

#[test]
fn a_throttle_has_one_event_as_it_slows_and_one_as_it_is_freed() {
    let policy = policy(r#"schedule(delays = ["1s", "1s", "1s", "1h"]), throttle"#);
    let mut replies = [Err(()), Err(()), Err(()), Err(()), Ok(())].into_iter();
    let all = events(|| retry(&policy, || replies.next().unwrap()).key("api.example").run());
    let throttles: Vec<_> = all.iter().filter(|line| line.contains(": throttle ")).collect();
    let whose = r#"function="events::breakers::a_throttle_has_one_event_as_it_slows_and_one_as_it_is_freed" key="api.example""#;
    let [slowed, freed] = throttles[..] else { panic!("{all:?}") };
    assert_eq!(*slowed, format!("WARN backoff: throttle slowed {whose}"));
    assert!(
        freed.starts_with(&format!("INFO backoff: throttle freed {whose} slowed_ms=")),
        "{freed}"
    );
}
