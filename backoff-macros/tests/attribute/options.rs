//! Each option, blocking and async.

use std::io;
use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_core::{Policy, Reason};
use backoff_macros::retry;
use tokio::time::{Instant, sleep};

use crate::{Busy, Flaky, both_ways, millis, spawned};

both_ways!(
    waits_as_the_policy_says_and_returns_the_last_error,
    #[retry(linear(base = "50ms"), max = 3)]
    fn(flaky: &Flaky) -> Result<u32, Busy> { flaky.call() },
    {
        assert_eq!(run!(&Flaky::new(0)), Ok(1));
        assert!(waits!().is_empty());
        assert_eq!(run!(&Flaky::new(9)), Err(Busy(4)));
        assert_eq!(waits!(), [50, 100, 150]);
    }
);

both_ways!(
    question_mark_return_and_bail_end_only_the_attempt,
    #[retry(fixed(delay = "1ms"), max = 9)]
    fn(flaky: &Flaky) -> anyhow::Result<u32> {
        let call = flaky.call()?;
        if call == 2 {
            return Err(anyhow::anyhow!("returned"));
        }
        if call == 3 {
            anyhow::bail!("bailed");
        }
        Ok(call)
    },
    { assert_eq!(run!(&Flaky::new(1)).unwrap(), 4); }
);

both_ways!(
    when_sees_the_error_and_the_arguments,
    #[retry(max = 9, when = |error| error.0 < limit)]
    fn(flaky: &Flaky, limit: u32) -> Result<u32, Busy> { flaky.call() },
    { assert_eq!(run!(&Flaky::new(9), 3), Err(Busy(3))); }
);

both_ways!(
    when_takes_a_path_and_coerces_its_argument,
    #[retry(max = 9, when = str::is_empty)]
    fn(flaky: &Flaky) -> Result<u32, String> {
        flaky.call().map_err(|busy| if busy.0 < 2 { String::new() } else { busy.to_string() })
    },
    { assert_eq!(run!(&Flaky::new(9)), Err("busy on call 2".into())); }
);

both_ways!(
    fallback_may_use_the_arguments_and_question_mark,
    #[retry(max = 1, fallback = |error| Ok(spare.call()? * 100 + error.0))]
    fn(flaky: &Flaky, spare: &Flaky) -> Result<u32, Busy> { flaky.call() },
    {
        assert_eq!(run!(&Flaky::new(9), &Flaky::new(0)), Ok(102));
        let spare = Flaky::new(9);
        assert_eq!(run!(&Flaky::new(9), &spare), Err(Busy(1)));
        assert_eq!(spare.calls(), 1);
    }
);

both_ways!(
    hooks_are_told_the_error_attempt_name_wait_and_reason,
    #[retry(
        policy = "hooked",
        linear(base = "1s"),
        max = 2,
        on_retry = |error, event| {
            log.push(format!("{error}: {} {:?} {:?}", event.attempt(), event.policy(), event.wait()));
        },
        on_give_up = |error, event| log.push(format!("{error}: {}", event.reason())),
    )]
    fn(flaky: &Flaky, log: &mut Vec<String>) -> Result<u32, Busy> { flaky.call() },
    {
        let mut log = Vec::new();
        assert_eq!(run!(&Flaky::new(9), &mut log), Err(Busy(3)));
        assert_eq!(
            log,
            [
                r#"busy on call 1: 1 Some("hooked") 1s"#,
                r#"busy on call 2: 2 Some("hooked") 2s"#,
                "busy on call 3: retries_exhausted",
            ]
        );
    }
);

both_ways!(
    a_hint_lengthens_the_wait_until_it_is_too_long,
    #[retry(
        fixed(delay = "1500ms"),
        max = 9,
        max_retry_after = "2s",
        retry_after = |error| Some(Duration::from_secs(error.0.into())),
        on_give_up = |_, event| *why = Some(event.reason()),
    )]
    fn(flaky: &Flaky, why: &mut Option<Reason>) -> Result<u32, Busy> { flaky.call() },
    {
        let mut why = None;
        assert_eq!(run!(&Flaky::new(9), &mut why), Err(Busy(3)));
        assert_eq!((waits!(), why), (vec![1500, 2000], Some(Reason::RetryAfterTooLong)));
    }
);

both_ways!(
    a_deadline_stops_an_unlimited_loop,
    #[retry(fixed(delay = "1h"), max = "unlimited", deadline = "150m")]
    fn(flaky: &Flaky) -> Result<u32, Busy> { flaky.call() },
    { assert_eq!(run!(&Flaky::new(9)), Err(Busy(3))); }
);

both_ways!(
    a_call_site_has_one_budget,
    #[retry(max = 9, budget(ratio = "50%", per_second = 0, burst = 2))]
    fn(flaky: &Flaky) -> Result<u32, Busy> { flaky.call() },
    {
        assert_eq!(run!(&Flaky::new(9)), Err(Busy(3)));
        assert_eq!(run!(&Flaky::new(9)), Err(Busy(1)));
        assert_eq!(run!(&Flaky::new(9)), Err(Busy(2)));
    }
);

both_ways!(
    using_takes_a_policy,
    #[retry(using = policy)]
    fn(flaky: &Flaky, policy: &Policy) -> Result<u32, Busy> { flaky.call() },
    {
        let policy = r#"schedule(delays = ["1s", "5s"])"#.parse().unwrap();
        assert_eq!(run!(&Flaky::new(9), &policy), Err(Busy(3)));
        assert_eq!(waits!(), [1000, 5000]);
    }
);

#[test]
fn using_takes_a_name_from_a_field_while_the_body_changes_self() {
    struct Client {
        policy: String,
        calls: u32,
    }
    impl Client {
        #[retry(using = self.policy, max = 0)]
        fn send(&mut self) -> Result<(), u32> {
            self.calls += 1;
            Err(self.calls)
        }
    }
    let scope = Scope::new().policy("known", "max = 4".parse().unwrap());
    let send = |name: &str| scope.run(|| Client { policy: name.into(), calls: 0 }.send());
    assert_eq!((send("KNOWN"), send("unknown")), (Err(5), Err(1)));
}

#[test]
fn a_named_policy_replaces_the_inline_default_whole() {
    #[retry(policy = "replaced", fixed(delay = "1s"), max = 1, cap = "1s")]
    fn call(flaky: &Flaky) -> Result<u32, Busy> {
        flaky.call()
    }
    let scope = Scope::new().policy("replaced", r#"linear(base = "2s")"#.parse().unwrap());
    assert_eq!(scope.run(|| call(&Flaky::new(9))), Err(Busy(4)));
    assert_eq!(millis(&scope), [2000, 4000, 6000]);
}

#[test]
fn sleep_replaces_the_timer() {
    #[retry(linear(base = "1h"), max = 2, sleep = |wait| slept.push(wait.as_secs()))]
    fn blocking(slept: &mut Vec<u64>) -> Result<(), ()> {
        Err(())
    }
    #[retry(linear(base = "1h"), max = 2, sleep = |wait| async move { slept.send(wait.as_secs()) })]
    async fn asynchronous(slept: &std::sync::mpsc::Sender<u64>) -> Result<(), ()> {
        Err(())
    }
    let mut slept = Vec::new();
    assert_eq!(blocking(&mut slept), Err(()));
    assert_eq!(slept, [3600, 7200]);

    // No runtime: the future must not touch tokio's timer.
    let (sender, receiver) = std::sync::mpsc::channel();
    assert_eq!(futures_util::FutureExt::now_or_never(asynchronous(&sender)), Some(Err(())));
    assert_eq!(receiver.try_iter().collect::<Vec<_>>(), slept);
}

#[test]
fn crate_names_a_renamed_core() {
    use backoff_core as renamed;
    #[retry(crate = renamed, policy = "renamed", fixed(delay = "0s"))]
    fn call(flaky: &Flaky) -> Result<u32, Busy> {
        flaky.call()
    }
    assert_eq!(call(&Flaky::new(2)), Ok(3));
}

#[test]
fn an_async_fallback_may_await() {
    #[retry(max = 1, fallback = |_| Flaky::new(0).call_async().await)]
    async fn inline() -> Result<u32, Busy> {
        Err(Busy(0))
    }
    #[retry(max = 1, fallback = |error| async move { Ok(error.0 + 7) })]
    async fn in_a_block() -> Result<u32, Busy> {
        Err(Busy(0))
    }
    assert_eq!((spawned(inline()), spawned(in_a_block())), (Ok(1), Ok(7)));
}

#[tokio::test(start_paused = true)]
async fn timeout_cuts_off_each_attempt() {
    #[retry(fixed(delay = "1s"), max = 2, timeout = "5s")]
    async fn from_timed_out() -> io::Result<()> {
        sleep(Duration::from_secs(60)).await;
        Ok(())
    }
    let start = Instant::now();
    assert_eq!(from_timed_out().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert_eq!(start.elapsed(), Duration::from_secs(17));
}

#[tokio::test(start_paused = true)]
async fn the_attributes_timeout_holds_until_the_named_policy_sets_another() {
    struct Client(u32);
    impl Client {
        #[retry(policy = "slow", max = 0, timeout = "5s", on_timeout = || Busy(self.0))]
        async fn call(&mut self) -> Result<(), Busy> {
            self.0 += 1;
            sleep(Duration::from_secs(60)).await;
            Ok(())
        }
    }
    for (policy, outcome, seconds) in [
        ("max = 0", Err(Busy(1)), 5),
        (r#"max = 0, timeout = "9s""#, Err(Busy(1)), 9),
        ("max = 0, timeout = false", Ok(()), 60),
    ] {
        let (scope, start) = (Scope::new().policy("slow", policy.parse().unwrap()), Instant::now());
        assert_eq!(scope.run_async(Client(0).call()).await, outcome);
        assert_eq!(start.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn with_on_timeout_alone_the_policy_says_whether_there_is_a_timeout() {
    #[retry(policy = "left", max = 0, on_timeout = || Busy(0))]
    async fn named() -> Result<(), Busy> {
        sleep(Duration::from_secs(60)).await;
        Ok(())
    }
    #[retry(using = policy, on_timeout = || Busy(0))]
    async fn chosen(policy: impl backoff_core::PolicyOrName) -> Result<(), Busy> {
        sleep(Duration::from_secs(60)).await;
        Ok(())
    }
    async fn timed(call: impl Future<Output = Result<(), Busy>>) -> (Result<(), Busy>, u64) {
        let start = Instant::now();
        (call.await, start.elapsed().as_secs())
    }

    assert_eq!(timed(named()).await, (Ok(()), 60));
    for (text, expected) in [
        ("max = 1", (Ok(()), 60)),
        ("max = 0, timeout = 9s", (Err(Busy(0)), 9)),
        ("fixed(delay = 0s), max = 2, timeout = 9s", (Err(Busy(0)), 27)),
    ] {
        let policy: Policy = text.parse().unwrap();
        let scope = Scope::new().policy("left", policy.clone());
        assert_eq!(timed(scope.run_async(named())).await, expected, "{text}");
        assert_eq!(timed(scope.run_async(chosen("left"))).await, expected, "{text}");
        assert_eq!(timed(chosen(&policy)).await, expected, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn reset_after_starts_a_reconnect_loop_afresh() {
    #[retry(linear(base = "1s"), max = 2, reset_after = "1m")]
    async fn stay_connected(sessions: &mut std::slice::Iter<'_, u64>) -> Result<(), ()> {
        sleep(Duration::from_secs(*sessions.next().unwrap())).await;
        Err(())
    }
    let start = Instant::now();
    assert_eq!(stay_connected(&mut [0, 0, 100, 0, 0].iter()).await, Err(()));
    assert_eq!(start.elapsed().as_secs(), 1 + 2 + 100 + 1 + 2);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_future_during_a_wait_ends_the_call() {
    #[retry(fixed(delay = "1s"), max = "unlimited")]
    async fn call(flaky: &Flaky) -> Result<u32, Busy> {
        flaky.call()
    }
    let flaky = Flaky::new(99);
    assert!(tokio::time::timeout(Duration::from_millis(2500), call(&flaky)).await.is_err());
    sleep(Duration::from_secs(60)).await;
    assert_eq!(flaky.calls(), 3);
}
