//! Retry budgets.

use std::cell::Cell;
use std::future::ready;
use std::sync::Barrier;
use std::time::Duration;

use backoff_core::machine::{Bucket, Decision, Failure, Randomness, State};
use backoff_core::{Policy, Reason, retry, retry_async};

use crate::harness::{ms, outage, policy, run, secs};

/// Makes one call that always fails, and counts its retries.
fn retries(policy: &Policy) -> u32 {
    let mut retries = 0;
    let _ = retry(policy, || Err::<(), _>(())).sleep(|_| retries += 1).run();
    retries
}

/// Takes every whole token that `bucket` holds at `now`, and counts them.
fn drain(bucket: &Bucket, text: &str, now: Duration) -> usize {
    let (policy, failure) = (policy(text), Failure::at(now).paying_from(bucket, now));
    let decide = |_| State::new().decide(&policy, failure, &mut Randomness::shortest());
    (0..10_000).map(decide).take_while(|decision| matches!(decision, Decision::Wait(_))).count()
}

#[test]
fn an_empty_budget_stops_the_call() {
    let outcome = run("max = 9, budget(burst = 2, per_second = 0)", outage);
    assert_eq!((outcome.calls, outcome.told.reason), (3, Some(Reason::BudgetEmpty)));
}

#[test]
fn a_first_attempt_always_runs() {
    let policy = policy("budget(ratio = 0%, per_second = 0, burst = 1)");
    assert_eq!([retries(&policy), retries(&policy)], [1, 0]);
    assert_eq!(retry(&policy, || Ok::<_, ()>(7)).run(), Ok(7));
}

#[test]
fn the_ratio_is_exact() {
    for (ratio, expected) in [("60%", 600), ("10%", 100), ("0.1%", 1), ("29%", 290), ("250%", 2500)]
    {
        let policy =
            policy(&format!("max = 99, budget(ratio = {ratio}, per_second = 0, burst = 9)"));
        assert_eq!(retries(&policy), 9);
        assert_eq!((0..1000).map(|_| retries(&policy)).sum::<u32>(), expected, "{ratio}");
    }
}

#[test]
fn successes_refill_the_bucket_up_to_its_burst() {
    let policy = policy("max = 99, budget(ratio = 50%, per_second = 0, burst = 5)");
    assert_eq!(retries(&policy), 5);
    for (successes, expected) in [(5, 3), (1000, 5)] {
        (0..successes).for_each(|_| retry(&policy, || Ok::<_, ()>(())).run().unwrap());
        assert_eq!(retries(&policy), expected);
    }
}

#[test]
fn time_refills_the_bucket_up_to_its_burst() {
    let (bucket, text) = (Bucket::new(), "budget(per_second = 2, burst = 10)");
    let tokens = [0, 499, 500, 2000, 3_600_000].map(|now| drain(&bucket, text, ms(now)));
    assert_eq!(tokens, [10, 0, 1, 3, 10]);
}

#[test]
fn a_clock_that_steps_back_earns_nothing_twice() {
    let (bucket, text) = (Bucket::new(), "budget(per_second = 1, burst = 10)");
    assert_eq!([100, 95, 100, 101].map(|now| drain(&bucket, text, secs(now))), [10, 0, 0, 1]);
}

#[test]
fn a_smaller_burst_applies_at_once() {
    let bucket = Bucket::new();
    let failure = Failure::at(secs(0)).paying_from(&bucket, secs(0));
    let decision = State::new().decide(&policy("budget"), failure, &mut Randomness::shortest());
    assert_eq!(decision, Decision::Wait(ms(50)));
    assert_eq!(drain(&bucket, "budget(burst = 3)", secs(0)), 3);
}

#[test]
fn a_call_that_stops_anyway_takes_no_token() {
    let (bucket, now) = (Bucket::new(), secs(0));
    for (limit, reason) in [
        ("max = 0", Reason::RetriesExhausted),
        ("deadline = 1ms", Reason::DeadlineExceeded),
        ("max_retry_after = 1ms", Reason::RetryAfterTooLong),
        ("hold = 1s", Reason::OnHold),
    ] {
        let policy = policy(&format!("budget(burst = 5), {limit}"));
        let failure = Failure::at(now).retry_after(Some(secs(1))).paying_from(&bucket, now);
        let decision = State::new().decide(&policy, failure, &mut Randomness::shortest());
        assert_eq!(decision, Decision::Stop(reason));
    }
    assert_eq!(drain(&bucket, "budget(burst = 5)", now), 5);
}

#[tokio::test(start_paused = true)]
async fn the_refill_follows_the_paused_clock() {
    let policy = policy("fixed(delay = 0s), max = 99, budget(ratio = 0%, burst = 10)");
    for (idle, expected) in [(0, 10), (0, 0), (4, 4), (3600, 10)] {
        tokio::time::advance(secs(idle)).await;
        let mut retries = 0;
        let call = retry_async(&policy, || ready(Err::<(), _>(())));
        let _ = call.on_retry(|(), _| retries += 1).run().await;
        assert_eq!(retries, expected, "after {idle}s");
    }
}

#[test]
fn clones_share_a_bucket_and_equal_policies_do_not() {
    let text = "max = 9, budget(ratio = 0%, per_second = 0, burst = 2)";
    let original = policy(text);
    assert_eq!([retries(&original.clone()), retries(&original), retries(&policy(text))], [2, 0, 2]);
    assert_eq!(original, policy(text));
}

#[test]
fn threads_neither_overdraw_nor_lose_a_deposit() {
    let policy =
        policy("fixed(delay = 0s), max = 9999, budget(ratio = 25%, per_second = 0, burst = 5000)");
    assert_eq!(retries(&policy), 5000);

    let start = Barrier::new(8);
    let caller = || {
        start.wait();
        (0..2000).map(|_| retries(&policy)).sum::<u32>()
    };
    let total: u32 = std::thread::scope(|threads| {
        let callers: Vec<_> = (0..8).map(|_| threads.spawn(caller)).collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).sum()
    });
    assert_eq!(total, 8 * 2000 / 4);
}

/// Counts the requests that reach a dead service when 1,000 calls go through three layers.
fn requests_through_three_layers(text: &str) -> u32 {
    let (requests, [top, middle, bottom]) = (Cell::new(0), [text; 3].map(policy));
    let service = || Err::<(), _>(requests.replace(requests.get() + 1));
    let client = || retry(&bottom, service).sleep(drop).run();
    let backend = || retry(&middle, client).sleep(drop).run();
    for _ in 0..1000 {
        retry(&top, backend).sleep(drop).run().unwrap_err();
    }
    requests.get()
}

#[test]
fn nested_layers_multiply_an_outage_without_a_budget() {
    assert_eq!(requests_through_three_layers("fixed(delay = 1s), max = 3"), 64_000);
}

#[test]
fn nested_layers_send_a_bounded_load_with_a_budget() {
    let text = "fixed(delay = 1s), max = 3, budget(ratio = 20%, per_second = 0, burst = 100)";
    // Each layer passes on its calls, a fifth more, and its burst.
    let bound = (0..3).fold(1000, |calls, _| calls + calls / 5 + 100);
    let requests = requests_through_three_layers(text);
    assert!((bound - 10..=bound).contains(&requests), "{requests} requests, against {bound}");
}
