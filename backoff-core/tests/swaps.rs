//! Installing named policies. The set is the process's, so these tests have a binary of their own.

#![cfg(feature = "tokio")]

#[allow(dead_code)]
#[path = "core/harness/mod.rs"]
mod harness;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_core::{Backoff, Policies, PolicyOrName, Reason, installed, retry, retry_async};
use harness::{
    Fault, Outcome, Scenario, WRITTEN_NAME, block_on_paused, not_ready, outage, policy, secs,
};

/// Each install replaces the whole set, so the tests take turns.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    Policies::new().install_allowing_missing_names();
    turn
}

fn install(name: &str, text: &str) {
    let policies = Policies::from_iter([(WRITTEN_NAME, policy("")), (name, policy(text))]);
    assert_eq!(policies.install(), Ok(vec![]));
}

/// Runs a call that always fails. Each policy is installed during the attempt beside it, where
/// zero is before the call.
fn run_swapping(swaps: &[(u32, &str)]) -> Outcome {
    run_swapping_in(Scenario::default(), outage, swaps)
}

fn run_swapping_in(
    scenario: Scenario,
    script: fn(u32) -> Result<u32, Fault>,
    swaps: &[(u32, &str)],
) -> Outcome {
    let _turn = take_turn();
    let swap = |call| {
        swaps
            .iter()
            .filter(|(at, _)| *at == call)
            .for_each(|(_, text)| install(WRITTEN_NAME, text));
    };
    let choose = || {
        swap(0);
        WRITTEN_NAME
    };
    scenario.run_with(choose, |call| {
        swap(call);
        script(call)
    })
}

fn waits(policy: impl PolicyOrName) -> Vec<Duration> {
    let mut waits = Vec::new();
    let _ = retry(policy, || Err::<(), _>(())).sleep(|wait| waits.push(wait)).run();
    waits
}

#[test]
fn a_swap_reaches_a_running_loop_and_its_count_carries_on() {
    let swaps = [(0, "fixed(delay = 1s), max = 99"), (3, "linear(base = 10s), max = 4")];
    assert_eq!(run_swapping(&swaps).told.waits, [1, 1, 30, 40].map(secs));
}

#[test]
fn a_swap_reaches_a_loop_with_until_cancel_or_a_caller() {
    let swaps = [(0, "fixed(delay = 1s), max = 99"), (2, "fixed(delay = 1m), max = 99")];
    let cancelled = Scenario { cancelled_in: Some(3), ..Scenario::default() };
    let in_caller = Scenario { callers_deadline: Some(secs(150)), ..Scenario::default() };
    for scenario in [cancelled, in_caller] {
        for script in [outage, not_ready] {
            assert_eq!(run_swapping_in(scenario, script, &swaps).waits, [1, 60, 60].map(secs));
        }
    }
}

#[test]
fn a_name_that_is_installed_during_a_call_is_followed() {
    let _turn = take_turn();
    let mut backoff = Backoff::new("installed-late");
    assert!(backoff.next_wait().unwrap() < secs(1));
    install("Installed_Late", "linear(base = 1m)");
    assert_eq!(backoff.next_wait(), Ok(secs(120)));
}

#[test]
fn reset_after_added_during_a_retry_counts_all_of_that_attempt() {
    let _turn = take_turn();
    install("db", "linear(base = 1s)");
    let mut waits = Vec::new();
    let mut lengths = [0, 3600, 0].into_iter();
    let attempt = || {
        let length = lengths.next();
        async move {
            let Some(length) = length else { return Ok(()) };
            tokio::time::sleep(secs(length)).await;
            if length > 0 {
                install("db", "linear(base = 1s), reset_after = 1m");
            }
            Err(())
        }
    };
    let call = retry_async("db", attempt).on_retry(|(), event| waits.push(event.wait())).run();
    assert_eq!(block_on_paused(call), Ok(()));
    assert_eq!(waits, [1, 1, 2].map(secs));
}

#[test]
fn a_max_lowered_below_the_count_stops_the_loop() {
    let outcome = run_swapping(&[(0, "max = unlimited"), (5, "max = 1")]);
    assert_eq!((outcome.calls, outcome.told.reason), (5, Some(Reason::RetriesExhausted)));
}

#[test]
fn a_deadline_added_meanwhile_starts_there() {
    let swaps = [(0, "fixed(delay = 1h)"), (3, "fixed(delay = 1m), max = 99, deadline = 150s")];
    let told = run_swapping(&swaps).told;
    assert_eq!(told.waits, [3600, 3600, 60, 60].map(secs));
    assert_eq!(told.reason, Some(Reason::DeadlineExceeded));
}

#[test]
fn a_deadline_that_is_changed_keeps_its_start() {
    let with = |deadline| format!("fixed(delay = 1m), max = 99, deadline = {deadline}");
    assert_eq!(run_swapping(&[(0, &with("1h")), (3, &with("210s"))]).told.waits.len(), 3);
}

#[test]
fn an_unlimited_loop_goes_on_after_a_hold_from_where_it_was() {
    let normal = "linear(base = 1s), max = unlimited, cap = 1h";
    let swaps = [(0, normal), (3, &format!("{normal}, hold = 1m")), (5, normal), (7, "max = 0")];
    assert_eq!(run_swapping(&swaps).told.waits, [1, 2, 60, 60, 3, 4].map(secs));
}

#[test]
fn a_hold_stops_a_limited_call_at_its_next_failure() {
    let outcome = run_swapping(&[(0, "max = 9"), (2, "max = 9, hold = 1m")]);
    assert_eq!((outcome.calls, outcome.told.reason), (2, Some(Reason::OnHold)));
}

#[test]
fn a_timeout_added_meanwhile_limits_the_next_attempt() {
    let _turn = take_turn();
    install("db", "max = 1");
    let mut lengths = [0, 3600].into_iter();
    let attempt = || {
        install("db", "max = 1, timeout = 1s");
        let length = secs(lengths.next().unwrap());
        async move {
            tokio::time::sleep(length).await;
            Err::<(), _>("failed")
        }
    };
    let call = retry_async("db", attempt).on_timeout(|| "slow").run();
    assert_eq!(block_on_paused(call), Err("slow"));
}

#[test]
fn a_timeout_changed_during_a_wait_applies_from_the_next_attempt() {
    let _turn = take_turn();
    let with = |timeout| format!("fixed(delay = 10s), max = 2, timeout = {timeout}");
    install("db", &with("1s"));
    let took = block_on_paused(async {
        let began = tokio::time::Instant::now();
        let call = retry_async("db", std::future::pending::<Result<(), ()>>).on_timeout(|| ());
        let swap = async {
            tokio::time::sleep(secs(5)).await;
            install("db", &with("100s"));
        };
        assert_eq!(tokio::join!(call, swap), (Err(()), ()));
        began.elapsed()
    });
    assert_eq!(took, secs(1 + 10 + 100 + 10 + 100));
}

#[test]
fn a_budget_belongs_to_its_name_and_survives_a_swap() {
    let _turn = take_turn();
    let with_max = |max| format!("max = {max}, budget(ratio = 0%, per_second = 0, burst = 5)");
    install("paid-for", &with_max(2));
    assert_eq!(waits("paid-for").len(), 2);

    let replace =
        |name| Policies::from_iter([(name, policy(&with_max(9)))]).install_allowing_missing_names();
    replace("another");
    assert_eq!(waits("another").len(), 5);

    replace("PAID_FOR");
    assert_eq!(waits(installed("paid-for").unwrap()).len(), 3);
    assert_eq!(waits("paid-for").len(), 0);
}

#[test]
fn installing_again_replaces_the_whole_set() {
    let _turn = take_turn();
    install("old", "max = 1");
    install("new", "max = 2");
    assert_eq!((installed("old"), installed("new")), (None, Some(policy("max = 2"))));
    assert_eq!(waits("old").len(), 3);
}

#[test]
fn a_scope_overrides_an_installed_name_and_sees_the_others() {
    let _turn = take_turn();
    install("db", "fixed(delay = 1s), max = 1");
    for (name, wait) in [("db", 2), ("another", 1)] {
        let scope = Scope::new().policy(name, policy("fixed(delay = 2s), max = 1"));
        scope.run(|| waits("db"));
        assert_eq!(scope.waits(), [secs(wait)]);
    }
}

#[test]
fn no_decision_sees_half_a_policy() {
    // The first's delay under the second's cap would be 5s, and the default policy's is under 1s.
    let texts = ["fixed(delay = 5s), cap = 2s", "fixed(delay = 3s), cap = 9s"];
    let _turn = take_turn();
    install("db", texts[0]);
    let done = AtomicBool::new(false);
    let seen: Vec<_> = std::thread::scope(|threads| {
        threads.spawn(|| {
            let swaps = texts.iter().cycle().take_while(|_| !done.load(Relaxed));
            swaps.for_each(|text| install("db", text));
        });
        let caller = || (0..2000).flat_map(|_| waits("db")).collect::<Vec<_>>();
        let callers: Vec<_> = (0..4).map(|_| threads.spawn(caller)).collect();
        let seen = callers.into_iter().map(|caller| caller.join()).collect();
        done.store(true, Relaxed);
        seen
    });
    for waits in seen.into_iter().map(Result::unwrap) {
        assert_eq!(waits.len(), 3 * 2000);
        assert!(waits.iter().all(|wait| [secs(2), secs(3)].contains(wait)));
    }
}

#[test]
fn whoever_has_seen_one_names_new_policy_never_sees_anothers_old() {
    let _turn = take_turn();
    let names: Vec<_> = (0..50).map(|n| format!("name-{n}")).collect();
    let install = |max| {
        let policy = policy(&format!("fixed(delay = 1s), max = {max}"));
        let named = names.iter().map(|name| (name, policy.clone()));
        Policies::from_iter(named).install().unwrap();
    };
    install(0);
    std::thread::scope(|threads| {
        let swaps = threads.spawn(|| (1..=500).for_each(install));
        let mut newest = 0;
        for name in names.iter().cycle().take_while(|_| !swaps.is_finished()) {
            let max = installed(name).unwrap().max().unwrap();
            assert!(max >= newest, "{name} has {max}, after {newest} was seen");
            newest = max;
        }
    });
}
