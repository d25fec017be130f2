//! A destination with limits, which notes what reaches it, and calls to it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use backoff_core::{BreakerOpen, PolicyOrName, Reason, retry_async};
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, sleep, timeout};

use crate::{ms, secs};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// With any hint.
    Busy(Option<Duration>),
    /// Worth a retry, but not because of the load.
    Conflict,
    Refused(Reason),
}

pub(crate) type Reply = Result<(), Fault>;

impl Fault {
    pub(crate) fn hint(&self) -> Option<Duration> {
        if let Self::Busy(hint) = self { *hint } else { None }
    }

    pub(crate) fn is_busy(&self) -> bool {
        matches!(self, Self::Busy(_))
    }
}

impl From<BreakerOpen> for Fault {
    fn from(open: BreakerOpen) -> Self {
        Self::Refused(open.reason())
    }
}

#[derive(Clone)]
pub(crate) struct Server(Arc<Mutex<State>>);

pub(crate) struct State {
    /// In requests a second, of which it saves up five.
    pub(crate) rate: f64,
    pub(crate) at_once: u32,
    pub(crate) latency: Duration,
    /// When each request came, from the server's start.
    pub(crate) requests: Vec<Duration>,
    pub(crate) most_running: u32,
    began: Instant,
    tokens: f64,
    running: u32,
}

struct Running(Server);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.state().running -= 1;
    }
}

impl Server {
    /// One that takes anything, and answers in 10 ms.
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            rate: f64::INFINITY,
            at_once: u32::MAX,
            latency: ms(10),
            requests: Vec::new(),
            most_running: 0,
            began: Instant::now(),
            tokens: 5.0,
            running: 0,
        })))
    }

    pub(crate) fn with(self, change: impl FnOnce(&mut State)) -> Self {
        change(&mut self.state());
        self
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// When each request came, in milliseconds.
    pub(crate) fn times(&self) -> Vec<u128> {
        self.state().requests.iter().map(Duration::as_millis).collect()
    }

    pub(crate) async fn request(&self) -> Reply {
        let Some((_running, latency)) = self.take() else {
            sleep(ms(2)).await;
            return Err(Fault::Busy(None));
        };
        sleep(latency).await;
        Ok(())
    }

    fn take(&self) -> Option<(Running, Duration)> {
        let state = &mut *self.state();
        let now = state.began.elapsed();
        let since = now - state.requests.last().copied().unwrap_or_default();
        // With no limit the product may be no number, which `min` passes over.
        state.tokens = (state.tokens + since.as_secs_f64() * state.rate).min(5.0);
        state.requests.push(now);
        (state.tokens >= 1.0 && state.running < state.at_once).then(|| {
            (state.tokens, state.running) = (state.tokens - 1.0, state.running + 1);
            state.most_running = state.most_running.max(state.running);
            // From a half to one and a half of the latency, unless that is the default.
            let share =
                if state.latency == ms(10) { 8 } else { 4 + state.requests.len() as u32 * 7 % 9 };
            (Running(self.clone()), state.latency * share / 8)
        })
    }

    pub(crate) async fn call(&self, policy: impl PolicyOrName) -> Reply {
        retry_async(policy, || self.request()).on_open(Fault::from).await
    }

    /// Starts so many clients, which each make `calls` in turn, and lets each run until it waits.
    pub(crate) async fn spawn<P>(&self, policy: P, clients: usize, calls: usize) -> Clients
    where
        P: PolicyOrName + Clone + Send + Sync + 'static,
    {
        let mut tasks = JoinSet::new();
        for _ in 0..clients {
            let (server, policy) = (self.clone(), policy.clone());
            tasks.spawn(async move {
                let mut replies = Vec::new();
                for _ in 0..calls {
                    replies.push(server.call(&policy).await);
                }
                replies
            });
            yield_now().await;
        }
        Clients(tasks)
    }
}

pub(crate) struct Clients(JoinSet<Vec<Reply>>);

impl Clients {
    pub(crate) async fn faults(self) -> Vec<Fault> {
        let replies = timeout(secs(86_400), self.0.join_all()).await.unwrap();
        replies.into_iter().flatten().filter_map(Result::err).collect()
    }
}

/// One attempt that fails with this, and no retry.
pub(crate) async fn fail_once(policy: impl PolicyOrName, key: Option<&str>, fault: Fault) {
    let call = retry_async(policy, || async { Reply::Err(fault) }).when(|_| false);
    let call = call.busy_when(Fault::is_busy).retry_after(Fault::hint);
    let reply = match key {
        Some(key) => call.key(key).await,
        None => call.await,
    };
    assert_eq!(reply, Err(fault));
}
