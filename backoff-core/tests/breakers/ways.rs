//! Runs a series of calls through every way of calling, and insists that they agree.

use std::cell::{Cell, RefCell};
use std::future::ready;

use backoff_core::testing::Scope;
use backoff_core::{Backoff, Policy, Reason, retry, retry_async};
use backoff_macros::retry;

use crate::policy;
use crate::server::{Fault, Reply};

/// What is seen of one call: its result, its requests, and why it gave up.
pub(crate) type Seen = (Reply, usize, Option<Reason>);

/// One call: its key, and the replies to its attempts, of which the last repeats.
pub(crate) type Script<'a> = (&'a str, &'a [Reply]);

struct Probe<'a> {
    key: &'a str,
    replies: &'a [Reply],
    requests: Cell<usize>,
    reason: RefCell<Option<Reason>>,
}

impl Probe<'_> {
    fn request(&self) -> Reply {
        let index = self.requests.replace(self.requests.get() + 1);
        assert!(index < 1000, "the call does not end");
        self.replies[index.min(self.replies.len() - 1)]
    }

    fn gave_up(&self, reason: Reason) {
        assert_eq!(self.reason.replace(Some(reason)), None, "it gave up twice");
    }
}

macro_rules! attributes {
    ($([$($head:tt)*] |$policy:ident| $($choice:ident = $value:expr),*;)*) => {$(
        #[retry(
            $($choice = $value,)*
            key = probe.key,
            when = Fault::is_transient,
            down_when = Fault::is_down,
            on_open = Fault::from,
            on_give_up = |_, event| probe.gave_up(event.reason()),
        )]
        $($head)*($policy: &Policy, probe: &Probe<'_>) -> Reply {
            probe.request()
        }
    )*};
}

attributes! {
    [fn using] |policy| using = policy;
    [async fn using_async] |policy| using = policy;
    [fn named] |_policy| policy = "every-way", max = 3;
    [async fn named_async] |_policy| policy = "every-way", max = 3;
    [fn cancellable] |policy| using = policy, cancel = std::future::pending::<()>(), until = |()| true;
    [async fn cancellable_async] |policy| using = policy, cancel = std::future::pending::<()>();
}

macro_rules! with_hooks {
    ($retry:expr, $probe:ident) => {
        $retry
            .key($probe.key)
            .when(Fault::is_transient)
            .down_when(Fault::is_down)
            .on_open(Fault::from)
            .on_give_up(|_, event| $probe.gave_up(event.reason()))
    };
}

async fn own_loop(policy: &Policy, probe: &Probe<'_>, blocks: bool) -> Reply {
    let mut backoff = Backoff::new(policy).key(probe.key);
    loop {
        let ready = if blocks { backoff.ready_blocking() } else { backoff.ready().await };
        ready.map_err(|reason| probe.gave_up(reason)).map_err(|()| Fault::Refused)?;
        let Err(fault) = probe.request() else {
            backoff.succeeded();
            return Ok(());
        };
        backoff.down(fault.is_down());
        if !fault.is_transient() {
            backoff.refused();
            probe.gave_up(Reason::NotRetryable);
            return Err(fault);
        }
        backoff.next_wait().map_err(|reason| probe.gave_up(reason)).map_err(|()| fault)?;
    }
}

const WAYS: usize = 10;

async fn call(way: usize, policy: &Policy, probe: &Probe<'_>) -> Reply {
    match way {
        0 => with_hooks!(retry(policy, || probe.request()), probe).run(),
        1 => with_hooks!(retry_async(policy, || ready(probe.request())), probe).await,
        2 => using(policy, probe),
        3 => using_async(policy, probe).await,
        4 => named(policy, probe),
        5 => named_async(policy, probe).await,
        6 => cancellable(policy, probe),
        7 => cancellable_async(policy, probe).await,
        _ => own_loop(policy, probe, way == 8).await,
    }
}

/// Makes the calls one after another, in a test scope.
pub(crate) fn every_way(text: &str, calls: &[Script<'_>]) -> Vec<Seen> {
    let (policy, runtime) = (policy(text), tokio::runtime::Builder::new_current_thread().build());
    let runtime = runtime.unwrap();
    let run = |way| {
        let scope = Scope::new().seed(1).policy("every-way", policy.clone());
        let each = calls.iter().map(|&(key, replies)| {
            let probe = Probe { key, replies, requests: 0.into(), reason: None.into() };
            let reply = runtime.block_on(scope.run_async(call(way, &policy, &probe)));
            (reply, probe.requests.get(), probe.reason.take())
        });
        each.collect::<Vec<_>>()
    };
    let expected = run(0);
    (1..WAYS).for_each(|way| assert_eq!(run(way), expected, "way {way}"));
    expected
}
