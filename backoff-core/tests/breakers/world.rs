//! Callers and destinations that can be run twice alike, with a breaker and without.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backoff_core::__private::consumers::{Handled, Handler, Position};
use backoff_core::machine::State;
use backoff_core::retry_async;
use fastrand::Rng;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::swaps::install;
use crate::{ms, secs};

/// A server refuses what would wait for longer.
const QUEUE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub(crate) struct World {
    pub(crate) seed: u64,
    pub(crate) retries: &'static str,
    pub(crate) callers: u32,
    /// From the arrival of one to that of the next.
    pub(crate) gap: Duration,
    /// When it is down. With several keys, that is so for the even ones.
    pub(crate) outages: Vec<Range<Duration>>,
    /// The share of attempts that fail while it is up.
    pub(crate) flaky: f64,
    /// The callers that always fail.
    pub(crate) bad: Vec<Range<u32>>,
    /// As a multiple of the rate of arrival.
    pub(crate) capacity: Option<f64>,
    /// With none, the calls have no key.
    pub(crate) keys: u32,
    /// When these settings are added to the policy.
    pub(crate) swaps: Vec<(Duration, &'static str)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Way {
    Calls,
    Messages,
}

/// What became of the good callers.
#[derive(Debug)]
pub(crate) struct Ending {
    pub(crate) lost: u32,
    /// The longest that one took to succeed.
    pub(crate) slowest: Duration,
}

struct Server {
    world: World,
    began: Instant,
    chance: Mutex<Rng>,
    busy_until: Mutex<Instant>,
}

impl World {
    pub(crate) fn is_bad(&self, caller: u32) -> bool {
        self.bad.iter().any(|run| run.contains(&caller))
    }

    /// A consumer is set to run no more at once than its server can queue.
    fn concurrency(&self) -> usize {
        let queued = |capacity| QUEUE.div_duration_f64(self.gap.div_f64(capacity)) as usize;
        self.capacity.map_or(64, queued).max(1)
    }

    /// It installs a policy, so the test must have its turn.
    pub(crate) async fn run(&self, way: Way, breaker: &str) -> Ending {
        let text = format!("{}{breaker}", self.retries);
        install("world", "max = 0");
        install("world", &text);
        let (began, mut chores, mut good) = (Instant::now(), JoinSet::new(), JoinSet::new());
        for (at, settings) in self.swaps.clone() {
            let text = format!("{text}{settings}");
            chores.spawn(async move {
                sleep(at).await;
                install("world", &text);
                None
            });
        }
        let (chance, busy_until) = (Rng::with_seed(self.seed).into(), began.into());
        let server = Arc::new(Server { world: self.clone(), began, chance, busy_until });
        let served = Arc::clone(&server);
        let handler = Handler::new("world", move |caller| Arc::clone(&served).serve(caller));
        let consumer = Arc::new((handler, Semaphore::new(self.concurrency())));
        for caller in 0..self.callers {
            sleep_until(began + self.gap * caller).await;
            let (server, consumer, began) =
                (Arc::clone(&server), Arc::clone(&consumer), Instant::now());
            let tasks = if self.is_bad(caller) { &mut chores } else { &mut good };
            tasks.spawn(async move {
                let has_succeeded = match way {
                    Way::Calls => call(server, caller).await,
                    Way::Messages => deliver(&consumer, caller).await,
                };
                has_succeeded.then(|| began.elapsed())
            });
        }
        let ends = tokio::time::timeout(secs(7 * 86_400), good.join_all()).await;
        let ends = ends.unwrap_or_else(|_| panic!("it never ends: {self:?}{breaker}"));
        chores.shutdown().await;
        let lost = ends.iter().filter(|end| end.is_none()).count() as u32;
        Ending { lost, slowest: ends.into_iter().flatten().max().unwrap_or_default() }
    }
}

async fn call(server: Arc<Server>, caller: u32) -> bool {
    let call = retry_async("world", || Arc::clone(&server).serve(caller)).on_open(|_| "refused");
    let call = call.seed(server.world.seed << 32 | u64::from(caller));
    match caller.checked_rem(server.world.keys) {
        Some(key) => call.key(key).await.is_ok(),
        None => call.await.is_ok(),
    }
}

async fn deliver((handler, slots): &(Handler<u32, &'static str>, Semaphore), caller: u32) -> bool {
    let (began, mut state, mut has_been_tried) = (Instant::now(), State::new(), false);
    loop {
        let (permit, slot) = handler.permit_with(has_been_tried, || slots.acquire()).await;
        let outcome =
            handler.attempt((permit, Position::Free), &caller, caller, state, || began.elapsed());
        let Handled::Retry { wait, state: next } = (match outcome.await.handled {
            Handled::Done => return true,
            other => other,
        }) else {
            return false;
        };
        drop(slot);
        (state, has_been_tried) = (next, true);
        sleep(wait).await;
    }
}

impl Server {
    async fn serve(self: Arc<Self>, caller: u32) -> Result<(), &'static str> {
        let (world, time) = (&self.world, self.began.elapsed());
        let is_down =
            caller.checked_rem(world.keys).is_none_or(|key| key % 2 == 0 || world.keys > 1000)
                && world.outages.iter().any(|outage| outage.contains(&time));
        let is_unlucky = self.chance.lock().unwrap().f64() < world.flaky;
        let queued_for = if is_down { None } else { self.queue() };
        sleep(ms(10) + queued_for.unwrap_or_default()).await;
        (queued_for.is_some() && !is_unlucky && !world.is_bad(caller)).then_some(()).ok_or("down")
    }

    /// How long a request takes to be served, unless it is refused.
    fn queue(&self) -> Option<Duration> {
        let Some(capacity) = self.world.capacity else { return Some(Duration::ZERO) };
        let (mut busy_until, now) = (self.busy_until.lock().unwrap(), Instant::now());
        let wait = busy_until.saturating_duration_since(now);
        (wait <= QUEUE).then(|| {
            *busy_until = now + wait + self.world.gap.div_f64(capacity);
            *busy_until - now
        })
    }
}
