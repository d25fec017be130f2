//! Async calls wait on any executor, and on tokio's clock wherever it has one.

#![cfg(feature = "std")]

use std::cell::Cell;
use std::future::pending;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use backoff_core::{Backoff, Policy, Reason, retry_async};
use backoff_macros::retry;

/// An executor with no timer, which polls again only when it is woken.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Signal(mpsc::Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let (sender, woken) = mpsc::channel();
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Signal(sender))));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        woken.recv_timeout(Duration::from_secs(30)).expect("the task was never woken");
    }
}

fn policy(text: &str) -> Policy {
    text.parse().unwrap()
}

/// Through the attribute, a closure and a `Backoff`: three attempts and two waits each.
async fn fail_in_every_way(delay: &str) {
    #[retry(using = policy)]
    async fn attribute(policy: &Policy, calls: &Cell<u32>) -> Result<(), u32> {
        Err(calls.replace(calls.get() + 1))
    }
    let (policy, calls) = (policy(&format!("fixed(delay = {delay}), max = 2")), Cell::new(1));
    assert_eq!(attribute(&policy, &calls).await, Err(3));

    let attempt = || async { Err::<(), _>(calls.replace(calls.get() + 1)) };
    assert_eq!(retry_async(&policy, attempt).await, Err(6));

    let mut backoff = Backoff::new(&policy);
    assert_eq!(backoff.wait().await, Ok(()));
    assert_eq!(backoff.wait().await, Ok(()));
    assert_eq!(backoff.wait().await, Err(Reason::RetriesExhausted));
}

/// Through the attribute and a closure: two attempts each, which never end.
async fn time_out_in_every_way(timeout: &str) {
    #[retry(using = policy, attempt_as = attempt, on_timeout = || "too slow")]
    async fn attribute(policy: &Policy, calls: &Cell<u32>) -> Result<(), &'static str> {
        calls.set(attempt);
        pending().await
    }
    let policy = policy(&format!("fixed(delay = 0s), max = 1, timeout = {timeout}"));
    let calls = Cell::new(0);
    assert_eq!((attribute(&policy, &calls).await, calls.get()), (Err("too slow"), 2));
    let closure = retry_async(&policy, pending::<Result<(), _>>).on_timeout(|| "too slow");
    assert_eq!(closure.await, Err("too slow"));
}

#[test]
fn waits_and_timeouts_end_with_no_runtime() {
    block_on(fail_in_every_way("2ms"));
    block_on(time_out_in_every_way("2ms"));
}

#[test]
fn many_threads_wait_at_once() {
    std::thread::scope(|scope| {
        for delay in ["9ms", "1ms", "5ms", "1ms", "100us"] {
            scope.spawn(move || block_on(fail_in_every_way(delay)));
        }
    });
}

#[test]
fn a_wait_with_no_runtime_is_really_made_and_can_be_resumed() {
    let mut backoff = Backoff::new(policy("fixed(delay = 1h)"));
    for _ in 0..2 {
        assert!(pin!(backoff.wait()).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
    assert_eq!(backoff.attempt(), 2);

    let (mut backoff, began) = (Backoff::new(policy("fixed(delay = 20ms)")), Instant::now());
    assert_eq!(block_on(backoff.wait()), Ok(()));
    assert!(began.elapsed() >= Duration::from_millis(20));
}

#[test]
fn waits_and_timeouts_end_in_a_tokio_runtime_that_has_no_timer() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(fail_in_every_way("2ms"));
    runtime.block_on(time_out_in_every_way("2ms"));
}

#[cfg(feature = "tokio")]
#[test]
fn a_runtime_is_asked_once_for_a_timer_that_it_lacks_and_the_next_keeps_its_own() {
    thread_local!(static PANICS: Cell<u32> = const { Cell::new(0) });
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.set(PANICS.get() + 1);
        print(panic);
    }));
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.build().unwrap().block_on(fail_in_every_way("1ms"));
    assert_eq!(PANICS.get(), 1);

    builder.enable_time().start_paused(true).build().unwrap().block_on(async {
        let began = tokio::time::Instant::now();
        fail_in_every_way("1s").await;
        assert_eq!(began.elapsed(), Duration::from_secs(6));
    });
}

#[cfg(feature = "tokio")]
#[test]
fn a_handler_times_out_in_a_tokio_runtime_that_has_no_timer() {
    use backoff_core::__private::consumers::{Handled, Handler, Release};

    let handler =
        Handler::new(policy("max = 0, timeout = 2ms"), |()| pending::<Result<(), &str>>());
    let state = backoff_core::machine::State::new();
    let attempt = handler.attempt_released(Release::default(), "id", (), state, || Duration::ZERO);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let Handled::GiveUp(dead) = runtime.block_on(attempt).handled else { panic!("it goes on") };
    assert_eq!(dead.text, backoff_core::HandlerError::<&str>::TimedOut.to_string());
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn under_tokio_they_follow_its_paused_clock() {
    let began = tokio::time::Instant::now();
    fail_in_every_way("1h").await;
    assert_eq!(began.elapsed(), Duration::from_secs(6 * 3600));
    time_out_in_every_way("1h").await;
    assert_eq!(began.elapsed(), Duration::from_secs(10 * 3600));
}
