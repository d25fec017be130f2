//! A destination that a test brings up and down, and calls to it.

use std::future::{pending, ready};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backoff_core::{BreakerOpen, Policy, PolicyOrName, retry_async};
use tokio::task::{JoinHandle, yield_now};
use tokio::time::{Instant, sleep};

use crate::ms;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    Down,
    /// An answer, which is not worth a retry.
    NotFound,
    /// The destination is down, but the request may not be sent again.
    Unsafe,
    TooSlow,
    Refused,
}

pub(crate) type Reply = Result<(), Fault>;

impl Fault {
    pub(crate) fn is_transient(&self) -> bool {
        *self == Self::Down
    }

    pub(crate) fn is_down(&self) -> bool {
        matches!(self, Self::Down | Self::Unsafe)
    }
}

impl From<BreakerOpen> for Fault {
    fn from(_: BreakerOpen) -> Self {
        Self::Refused
    }
}

/// It is down at first, and answers in 10 ms.
#[derive(Clone, Default)]
pub(crate) struct Server {
    is_up: Arc<AtomicBool>,
    requests: Arc<Mutex<Vec<Instant>>>,
}

impl Server {
    pub(crate) fn come_back(&self) {
        self.is_up.store(true, SeqCst);
    }

    pub(crate) fn reply(&self) -> Reply {
        self.requests.lock().unwrap().push(Instant::now());
        if self.is_up.load(SeqCst) { Ok(()) } else { Err(Fault::Down) }
    }

    pub(crate) async fn request(&self) -> Reply {
        let reply = self.reply();
        sleep(ms(10)).await;
        reply
    }

    pub(crate) fn requests(&self) -> Vec<Instant> {
        self.requests.lock().unwrap().clone()
    }

    /// One call that can be refused, and how long it took.
    pub(crate) async fn call(&self, policy: impl PolicyOrName) -> (Reply, Duration) {
        let began = Instant::now();
        (retry_async(policy, || self.request()).on_open(Fault::from).await, began.elapsed())
    }

    /// Starts so many calls, and lets each run until it waits.
    pub(crate) async fn spawn<P>(&self, policy: P, calls: usize) -> Vec<Task>
    where
        P: PolicyOrName + Clone + Send + Sync + 'static,
    {
        let mut tasks = Vec::new();
        for _ in 0..calls {
            let (server, policy) = (self.clone(), policy.clone());
            tasks.push(tokio::spawn(async move { server.call(policy).await }));
            yield_now().await;
        }
        tasks
    }
}

pub(crate) type Task = JoinHandle<(Reply, Duration)>;

pub(crate) async fn join(tasks: Vec<Task>) -> Vec<(Reply, Duration)> {
    let mut ends = Vec::new();
    for task in tasks {
        ends.push(tokio::time::timeout(Duration::from_secs(86_400), task).await.unwrap().unwrap());
    }
    ends
}

/// One attempt with this reply, and no retry.
pub(crate) async fn once(policy: impl PolicyOrName, reply: Reply) -> Reply {
    let call = retry_async(policy, || ready(reply)).when(|_| false).down_when(Fault::is_down);
    call.on_open(Fault::from).await
}

/// Opens a breaker with `after = 1`.
pub(crate) async fn open(policy: impl PolicyOrName) {
    assert_eq!(once(policy, Err(Fault::Down)).await, Err(Fault::Down));
}

/// Whether an attempt may not begin now. If one may, it is dropped, which shows the breaker nothing.
pub(crate) async fn holds_calls(policy: &Policy) -> bool {
    let mut has_begun = false;
    let attempt = || {
        has_begun = true;
        pending::<Reply>()
    };
    tokio::select! {
        biased;
        _ = retry_async(policy, attempt).on_open(Fault::from).run() => {}
        () = ready(()) => {}
    }
    !has_begun
}
