//! The counts of every queue: as they are now, and over the last minutes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use backoff_queue::{Error, Stats, Store};

use crate::queue::census::{self, Entry};

pub(super) const PERIOD: Duration = Duration::from_secs(5);
pub(super) const SPAN: Duration = Duration::from_secs(600);
/// Finding the queues of a large Redis is a long scan. The result of one that takes longer than this
/// is kept for a while.
const QUICK_SEARCH: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) at: Instant,
    pub(super) due: u64,
    pub(super) dead: u64,
    pub(super) oldest_due: Duration,
}

impl Sample {
    pub(super) fn now(stats: &Stats) -> Self {
        let oldest_due = stats.oldest_due().unwrap_or_default();
        Self { at: Instant::now(), due: stats.due(), dead: stats.dead(), oldest_due }
    }
}

pub(super) struct Monitor {
    store: Store,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// With the time until which they serve.
    names: Option<(Vec<String>, Instant)>,
    /// Oldest first.
    samples: HashMap<String, VecDeque<Sample>>,
}

impl Monitor {
    pub(super) fn new(store: Store) -> Self {
        Self { store, memory: Mutex::default() }
    }

    /// Takes a sample once a period, for ever. An outage leaves a gap.
    pub(super) async fn watch(&self) {
        loop {
            if let Ok(census) = self.census().await {
                self.remember(census);
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    pub(super) async fn census(&self) -> Result<Vec<Entry>, Error> {
        census::take(&self.store, self.names().await?).await
    }

    pub(super) fn samples(&self, queue: &str) -> Vec<Sample> {
        self.memory().samples.get(queue).into_iter().flatten().copied().collect()
    }

    pub(super) async fn names(&self) -> Result<Vec<String>, Error> {
        let began = Instant::now();
        if let Some((names, _)) = self.memory().names.as_ref().filter(|(_, until)| began < *until) {
            return Ok(names.clone());
        }
        let (names, took) = (self.store.queues().await?, began.elapsed());
        // It may only have waited behind other calls, so past a minute it is kept for less in proportion.
        let until = began + (100 * took).min(Duration::from_secs(60)).max(5 * took);
        self.memory().names = (took > QUICK_SEARCH).then(|| (names.clone(), until));
        Ok(names)
    }

    fn remember(&self, census: Vec<Entry>) {
        let (mut memory, now) = (self.memory(), Instant::now());
        let listed: HashSet<_> = census.iter().map(|(name, _)| name.clone()).collect();
        memory.samples.retain(|name, _| listed.contains(name));
        for (name, stats) in census {
            let samples = memory.samples.entry(name).or_default();
            samples.retain(|sample| now - sample.at < SPAN);
            samples.extend(stats.map(|stats| Sample::now(&stats)));
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
