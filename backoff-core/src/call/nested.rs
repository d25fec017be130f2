//! What an attempt means for the calls inside it.
//!
//! On a retry under `inner_retries = false`, they make one attempt each. Inside a breaker's probe they
//! pass that breaker, which would otherwise make the probe wait for itself.
//!
//! The thread is marked only while the attempt's own code runs, which for a future is during a poll.

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Call, Progress};
use crate::clock::Clock;
use crate::guards::{GateId, Guarded};

/// An attempt that code is inside.
#[derive(Clone, Debug)]
pub(super) struct Mark {
    /// It is gone once the attempt has ended, which a task that was spawned there may outlive.
    attempt: Weak<()>,
    /// On the async clock.
    forbids_retries_until: Option<Duration>,
    probe_of: Option<GateId>,
}

impl Mark {
    /// For a retry in another process, whose request this one serves for as long as `request` exists.
    pub(super) fn of_remote_retry(request: &Arc<()>) -> Self {
        let (attempt, forbids_retries_until) = (Arc::downgrade(request), Some(Duration::MAX));
        Self { attempt, forbids_retries_until, probe_of: None }
    }
}

/// A blocking attempt may run a whole runtime, whose other tasks are not inside it.
#[derive(Clone, Copy, PartialEq)]
struct Task(#[cfg(feature = "tokio")] Option<tokio::task::Id>);

impl Task {
    fn current() -> Self {
        Self(
            #[cfg(feature = "tokio")]
            tokio::task::try_id(),
        )
    }
}

thread_local! {
    /// From the outermost attempt inwards.
    static MARKS: RefCell<Vec<(Task, Mark)>> = const { RefCell::new(Vec::new()) };
}

/// A call in the destructor of another thread-local may find the marks gone, and is inside nothing.
fn with_marks<R: Default>(f: impl FnOnce(&mut Vec<(Task, Mark)>) -> R) -> R {
    MARKS.try_with(|marks| f(&mut marks.borrow_mut())).unwrap_or_default()
}

/// Takes the thread's latest marks off again, even after a panic.
#[derive(Debug)]
pub struct Marked {
    outer_marks: usize,
}

impl Drop for Marked {
    fn drop(&mut self) {
        with_marks(|marks| marks.truncate(self.outer_marks));
    }
}

/// Puts the thread inside these attempts too.
pub(super) fn enter(more: impl IntoIterator<Item = Mark>) -> Marked {
    let outer_marks = with_marks(|marks| {
        let outer_marks = marks.len();
        marks.extend(more.into_iter().map(|mark| (Task::current(), mark)));
        outer_marks
    });
    Marked { outer_marks }
}

/// Runs `f` inside no attempt.
#[cfg(feature = "tokio")]
pub(super) fn outside<R>(f: impl FnOnce() -> R) -> R {
    struct PutBack(Vec<(Task, Mark)>);

    impl Drop for PutBack {
        fn drop(&mut self) {
            with_marks(|marks| std::mem::swap(marks, &mut self.0));
        }
    }

    let _put_back = PutBack(with_marks(std::mem::take));
    f()
}

/// `false` is certain, and cheap.
#[inline]
pub(super) fn may_be_inside() -> bool {
    with_marks(|marks| !marks.is_empty())
}

/// The attempts that this code is inside.
pub(super) fn current() -> Vec<Mark> {
    with_marks(|marks| {
        let is_live = |(task, mark): &&(Task, Mark)| {
            *task == Task::current() && mark.attempt.strong_count() > 0
        };
        marks.iter().filter(is_live).map(|(_, mark)| mark.clone()).collect()
    })
}

/// Whether the calls that this code makes may have one attempt each.
pub fn forbids_retries() -> bool {
    current()
        .iter()
        .filter_map(|mark| mark.forbids_retries_until)
        .any(|end| Clock::Async.now() < end)
}

pub(super) fn is_inside_probe(guarded: Guarded<'_>) -> bool {
    current().iter().any(|mark| mark.probe_of.is_some() && mark.probe_of == guarded.gate_id())
}

impl Progress {
    /// Prepares to mark the attempt that begins now, if it means anything to the calls inside it.
    #[inline(always)]
    pub(super) fn prepare_mark(&mut self) {
        if self.forbids_inner_for.is_some() || self.attempt.probe_of().is_some() {
            self.marked_attempt = Some(Arc::default());
        }
    }

    #[cold]
    #[inline(never)]
    fn mark(&self, attempt: &Arc<()>) -> Marked {
        let end = |limit: Duration| {
            Clock::Async.now().saturating_add(limit.saturating_sub(self.stopwatch.attempt_time()))
        };
        enter([Mark {
            attempt: Arc::downgrade(attempt),
            forbids_retries_until: self.forbids_inner_for.map(end),
            probe_of: self.attempt.probe_of(),
        }])
    }
}

impl Call {
    /// Marks the thread, if the attempt means anything to the calls inside it.
    #[inline(always)]
    pub fn enter(&self) -> Option<Marked> {
        let progress = self.begun()?;
        Some(progress.mark(progress.marked_attempt.as_ref()?))
    }
}
