//! Wakes a worker when its file has changed.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use super::database::{Database, File};
use crate::store::{IfMissing, Wake};
use crate::threads;

/// How often it looks for the commits of other processes.
const TICK: Duration = Duration::from_millis(10);

/// The workers of this process, by file and queue. They hear of its own changes at once.
static LISTENERS: Mutex<Vec<(PathBuf, String, Weak<Wake>)>> = Mutex::new(Vec::new());

/// A thread with a connection, which has closed once this is dropped.
pub(super) struct Watcher(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Watcher {
    pub(super) fn start(file: &File, queue: &str, wake: Weak<Wake>) -> Self {
        let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        listeners.retain(|(.., wake)| wake.strong_count() > 0);
        listeners.push((file.path.clone(), queue.into(), wake.clone()));

        let (mut database, (stop, stopped)) =
            (Database::new(file, IfMissing::Leave), mpsc::channel());
        let thread = threads::for_io("backoff-queue-wake", move || {
            let mut last = None;
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let version = database.data_version();
                if std::mem::replace(&mut last, version).is_some_and(|last| Some(last) != version) {
                    wake.upgrade().inspect(|wake| wake());
                }
            }
        });
        Self(Some(stop).zip(thread.ok()))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

pub(super) fn wake_workers(file: &Path, queue: &str) {
    let listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
    let ours = listeners.iter().filter(|(path, name, _)| name == queue && path == file);
    ours.filter_map(|(.., wake)| wake.upgrade()).for_each(|wake| wake());
}
