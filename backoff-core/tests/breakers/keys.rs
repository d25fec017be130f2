//! Each key has its own breaker and budget, up to a limit.

use backoff_core::{Backoff, Policy, Reason, retry};
use backoff_macros::retry;

use crate::server::{Fault, Reply};
use crate::ways::every_way;
use crate::{policy, secs};

const DOWN: &[Reply] = &[Err(Fault::Down)];
const UP: &[Reply] = &[Ok(())];
const MOST_KEYS: u32 = 10_000;

/// The call's result, and its requests.
fn call(policy: &Policy, key: u32, reply: Reply) -> (Reply, u32) {
    let mut requests = 0;
    let attempt = || {
        requests += 1;
        reply
    };
    (retry(policy, attempt).key(key).on_open(Fault::from).run(), requests)
}

#[test]
fn a_dead_key_stops_no_other_and_a_healthy_one_does_not_hide_it() {
    let text = r#"max = 0, breaker(after = 2, probe = "1h", wait = "0s")"#;
    let seen =
        every_way(text, &[("a", DOWN), ("b", UP), ("a", DOWN), ("b", UP), ("a", UP), ("A", UP)]);
    let replies: Vec<_> = seen[3..].iter().map(|(reply, ..)| *reply).collect();
    assert_eq!(replies, [Ok(()), Err(Fault::Refused), Ok(())]);
}

#[test]
fn each_key_has_its_own_budget() {
    let text = r#"max = 9, budget(ratio = "50%", per_second = 0, burst = 2)"#;
    let seen = every_way(text, &[("a", DOWN), ("a", DOWN), ("b", DOWN), ("a", DOWN)]);
    assert!(seen.iter().all(|(.., reason)| *reason == Some(Reason::BudgetEmpty)));
    assert_eq!(seen.iter().map(|(_, requests, _)| *requests).collect::<Vec<_>>(), [3, 1, 3, 2]);
}

#[test]
fn a_method_takes_its_key_from_self_or_an_argument_that_the_body_consumes() {
    struct Client {
        host: String,
    }
    impl Client {
        #[retry(
            max = 0,
            breaker(after = 1, probe = "1h", wait = "0s"),
            key = format_args!("{}{path}", self.host),
            clone(path),
        )]
        fn get(&mut self, path: String) -> Reply {
            self.host.push_str("");
            drop(path);
            Err(Fault::Down)
        }
    }
    let get = |host: &str, path: &str| Client { host: host.into() }.get(path.into()).unwrap_err();
    assert_eq!([get("a", "/1"), get("a", "/2"), get("b", "/1")], [Fault::Down; 3]);
    assert_eq!(get("a", "/1"), Fault::Refused);
}

#[test]
fn closed_keys_are_evicted_and_open_ones_stay() {
    let policy = policy(r#"max = 0, breaker(after = 2, probe = "1h", wait = "0s")"#);
    let opens = |key| {
        let replies = [(); 3].map(|()| call(&policy, key, Err(Fault::Down)).0);
        replies == [Err(Fault::Down), Err(Fault::Down), Err(Fault::Refused)]
    };
    assert!(opens(0));
    (1..5 * MOST_KEYS).for_each(|key| assert_eq!(call(&policy, key, Err(Fault::Down)).1, 1));
    assert_eq!(call(&policy, 0, Ok(())), (Err(Fault::Refused), 0));
    assert!(opens(u32::MAX));
}

#[test]
fn a_new_key_has_a_breaker_even_when_every_idle_one_is_open() {
    let policy = policy(r#"max = 0, breaker(after = 1, probe = "1h", wait = "0s")"#);
    for key in 0..2 * MOST_KEYS {
        assert_eq!([(); 2].map(|()| call(&policy, key, Err(Fault::Down)).1), [1, 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_closing_discounts_the_slow_failures_of_its_own_key_alone() {
    let policy = policy(r#"max = 0, breaker(after = 1, wait = "0s")"#);
    let begin = |key: u32| Backoff::new(&policy).key(key);
    let slow_attempts = [begin(1), begin(2)];

    assert!(begin(1).next_wait().is_err());
    tokio::time::sleep(secs(2)).await;
    let mut probe = begin(1);
    probe.ready().await.unwrap();
    probe.succeeded();

    slow_attempts.into_iter().for_each(|mut slow| assert!(slow.next_wait().is_err()));
    assert_eq!(
        [begin(1).ready().await, begin(2).ready().await],
        [Ok(()), Err(Reason::BreakerOpen)]
    );
}
