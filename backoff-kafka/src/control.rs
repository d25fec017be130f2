//! What other threads ask of the poller, and which of the client's errors stop it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::warn;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tokio::sync::watch;

use crate::{Error, ErrorKind};

/// While a broker is down, librdkafka reports it many times a second.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Control {
    pub(crate) poller: OnceLock<Thread>,
    /// Whether the group has ever been joined.
    pub(crate) joined: AtomicBool,
    pub(crate) failure: OnceLock<Error>,
    grace: Duration,
    commit_wanted: AtomicBool,
    stop_at: watch::Sender<Option<Instant>>,
    warned_at: Mutex<Option<Instant>>,
}

impl Control {
    pub(crate) fn new(grace: Duration) -> Self {
        Self { grace, ..Self::default() }
    }

    pub(crate) fn wake(&self) {
        self.poller.get().into_iter().for_each(Thread::unpark);
    }

    /// Asks for a commit ahead of the interval, because a crash would repeat more than a success.
    pub(crate) fn commit_soon(&self) {
        self.commit_wanted.store(true, Relaxed);
        self.wake();
    }

    pub(crate) fn take_commit_wanted(&self) -> bool {
        self.commit_wanted.swap(false, Relaxed)
    }

    /// Takes no more records, and gives running handlers at most this long.
    pub(crate) fn stop(&self, grace: Duration) {
        let at = Instant::now() + grace;
        self.stop_at.send_modify(|it| *it = Some(it.map_or(at, |earlier| earlier.min(at))));
        self.wake();
    }

    pub(crate) fn stop_at(&self) -> Option<Instant> {
        *self.stop_at.borrow()
    }

    /// Calls `stopping` once a stop is asked for, and returns when its grace is over.
    pub(crate) async fn grace_ends(&self, stopping: impl FnOnce()) {
        let mut stop_at = self.stop_at.subscribe();
        drop(stop_at.wait_for(Option::is_some).await);
        stopping();
        // A later stop may allow less.
        while let Some(at) = { *stop_at.borrow_and_update() } {
            if tokio::time::timeout_at(at.into(), stop_at.changed()).await.is_err() {
                return;
            }
        }
    }

    /// Stops gracefully, and has `run` return the first such error.
    pub(crate) fn fail(&self, error: Error) {
        let _ = self.failure.set(error);
        self.stop(self.grace);
    }

    /// Warns of an error that librdkafka will recover from, and fails on any other.
    pub(crate) fn survives(&self, error: &KafkaError) -> bool {
        use RDKafkaErrorCode::*;
        let (kind, advice) = match (error, error.rdkafka_error_code()) {
            (KafkaError::PartitionEOF(_), _) => return true,
            (KafkaError::MessageConsumptionFatal(_), _) | (_, Some(AutoOffsetReset)) => {
                (ErrorKind::Other, "")
            }
            // librdkafka would go on with the records after these.
            (_, Some(BadCompression | NotImplemented | BadMessage)) => {
                (ErrorKind::Other, "; if the topic uses zstd, turn on rdkafka's `zstd` feature")
            }
            (_, Some(TopicAuthorizationFailed | GroupAuthorizationFailed)) => {
                (ErrorKind::Denied, "")
            }
            (_, Some(InvalidSessionTimeout)) => {
                (ErrorKind::InvalidInput, "; set `session.timeout.ms` within the broker's limits")
            }
            // Later, this may be no more than a broker that went away while we logged in.
            (_, Some(Authentication)) if !self.joined.load(Relaxed) => (ErrorKind::Denied, ""),
            _ => {
                let mut warned_at = lock(&self.warned_at);
                if warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
                    *warned_at = Some(Instant::now());
                    warn(&format_args!("{error}; trying again"));
                }
                return true;
            }
        };
        self.fail(Error::new(kind, format_args!("{error}{advice}")));
        false
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
