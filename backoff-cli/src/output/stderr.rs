//! Standard error for `run` and `queue work`, whose timeouts and signals must act though nobody
//! reads it. Once it is detached, a thread does the writing, and the rest only add to a backlog.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use super::stream::Stream;

/// With this much in the backlog, a command's output waits in its pipe.
const ROOM_BYTES: usize = 256 << 10;
/// With this much, whatever cannot wait is dropped and counted.
const MOST_BYTES: usize = 16 << 20;
/// How long a reader is waited for, when it is not waited for without limit.
const PATIENCE: Duration = Duration::from_secs(1);

static BACKLOG: Mutex<Backlog> =
    Mutex::new(Backlog { entries: VecDeque::new(), bytes: 0, dropped: 0, is_stalled: false });
static CHANGED: Condvar = Condvar::new();
static SHRUNK: Notify = Notify::const_new();
static IS_DETACHED: AtomicBool = AtomicBool::new(false);
/// Set by [`hurry`], and by a signal that asks to stop.
pub(crate) static IS_HURRIED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

struct Backlog {
    /// Each source, and the memory that it takes.
    entries: VecDeque<(Box<dyn Read + Send>, usize)>,
    /// The memory of the entries, and of the one that is being written.
    bytes: usize,
    dropped: usize,
    /// Whether the reader has outlasted our patience, and not caught up since.
    is_stalled: bool,
}

pub(crate) fn detach() -> io::Result<()> {
    std::thread::Builder::new().spawn(write_backlog)?;
    IS_DETACHED.store(true, Ordering::Relaxed);
    Ok(())
}

pub(super) fn is_detached() -> bool {
    IS_DETACHED.load(Ordering::Relaxed)
}

pub(crate) fn send(bytes: Vec<u8>) {
    let length = bytes.len();
    send_from(Cursor::new(bytes), length);
}

/// Sends all that `source` gives. It takes `memory` bytes until then.
pub(crate) fn send_from(source: impl Read + Send + 'static, memory: usize) {
    // An entry of no size would not show that the writer is busy.
    let (mut backlog, memory) = (lock(), memory.max(1));
    if backlog.bytes >= MOST_BYTES {
        backlog.dropped += 1;
    } else {
        backlog.bytes += memory;
        backlog.entries.push_back((Box::new(source), memory));
        CHANGED.notify_all();
    }
}

/// Waits until the backlog is short.
pub(crate) async fn room() {
    loop {
        let shrunk = SHRUNK.notified();
        if lock().bytes < ROOM_BYTES {
            return;
        }
        shrunk.await;
    }
}

/// Waits a moment for the backlog to be written, and says whether it has been.
pub(crate) fn catch_up() -> bool {
    let patience = if lock().is_stalled { Duration::ZERO } else { PATIENCE };
    is_written_within(patience)
}

/// Waits for the backlog before an exit: without limit, unless we are or become hurried.
pub(crate) fn flush() {
    while !is_written_within(PATIENCE) && !IS_HURRIED.load(Ordering::Relaxed) {}
}

/// Keeps a reader that has stalled from holding up the exit.
pub(crate) fn hurry() {
    IS_HURRIED.store(true, Ordering::Relaxed);
}

fn is_written_within(limit: Duration) -> bool {
    let waited = CHANGED.wait_timeout_while(lock(), limit, |backlog| backlog.bytes > 0);
    let (mut backlog, _) = waited.unwrap_or_else(PoisonError::into_inner);
    backlog.is_stalled = backlog.bytes > 0;
    !backlog.is_stalled
}

fn lock() -> MutexGuard<'static, Backlog> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write_backlog() {
    loop {
        let waited = CHANGED.wait_while(lock(), |backlog| backlog.entries.is_empty());
        let entry = waited.unwrap_or_else(PoisonError::into_inner).entries.pop_front();
        let Some((mut source, memory)) = entry else { continue };
        // With standard error gone there is nowhere to complain.
        let _ = io::copy(&mut source, &mut Stream::Error);
        let dropped = std::mem::take(&mut lock().dropped);
        if dropped > 0 {
            let warning = format!(
                "\nwarning: standard error was read too slowly, and {dropped} writes to it are lost\n"
            );
            let _ = Stream::Error.write_all(warning.as_bytes());
        }
        let mut backlog = lock();
        backlog.bytes -= memory;
        backlog.is_stalled &= backlog.bytes > 0;
        CHANGED.notify_all();
        SHRUNK.notify_waiters();
    }
}
