//! What an attempt means for the calls inside it.
//!
//! On a retry under `inner_retries = false`, they make one attempt each. Inside a breaker's probe they
//! pass that breaker, which would otherwise make the probe wait for itself. For the same reason, an
//! attempt gives up its slot at a throttle to a call inside it that comes to the same one.
//!
//! The thread is marked only while the attempt's own code runs, which for a future is during a poll.

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::clock::Clock;
use crate::guards::{Gate, Permit, Slot};

/// An attempt that code is inside.
#[derive(Clone, Debug)]
pub(super) struct Mark {
    /// It is gone once the attempt has ended, which a task that was spawned there may outlive.
    attempt: Weak<()>,
    /// On the async clock.
    forbids_retries_until: Option<Duration>,
    probe_of: Weak<Gate>,
}

impl Mark {
    /// For a retry in another process, whose request this one serves for as long as `request` exists.
    pub(super) fn of_remote_retry(request: &Arc<()>) -> Self {
        let (attempt, forbids_retries_until) = (Arc::downgrade(request), Some(Duration::MAX));
        Self { attempt, forbids_retries_until, probe_of: Weak::new() }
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
    /// The slots of the attempts that this thread is inside, unless they have been given up.
    static SLOTS: RefCell<Vec<Option<Slot>>> = const { RefCell::new(Vec::new()) };
}

/// A call in the destructor of another thread-local may find the marks gone, and is inside nothing.
fn with_marks<R: Default>(f: impl FnOnce(&mut Vec<(Task, Mark)>) -> R) -> R {
    MARKS.try_with(|marks| f(&mut marks.borrow_mut())).unwrap_or_default()
}

/// Takes the thread's latest marks off again, even after a panic.
#[derive(Debug)]
pub(super) struct Marked {
    outer_marks: usize,
}

impl Drop for Marked {
    #[cold]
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
#[inline]
pub fn forbids_retries() -> bool {
    with_marks(|marks| !marks.is_empty())
        && current()
            .iter()
            .filter_map(|mark| mark.forbids_retries_until)
            .any(|end| Clock::Async.now() < end)
}

pub(super) fn is_inside_probe(gate: &Arc<Gate>) -> bool {
    current().iter().any(|mark| mark.probe_of.as_ptr() == Arc::as_ptr(gate))
}

/// What an attempt holds if it means something to the calls inside it.
#[derive(Debug)]
pub(super) struct Marker {
    mark: Mark,
    _alive: Arc<()>,
}

impl Marker {
    /// For an attempt that begins now. One that outlives `reset_after` forbids retries no longer.
    pub(super) fn new(
        permit: &Permit,
        forbids_retries: bool,
        reset_after: Option<Duration>,
    ) -> Option<Self> {
        (forbids_retries || permit.is_probe()).then(|| {
            let (alive, lasts) = (Arc::default(), reset_after.unwrap_or(Duration::MAX));
            let mark = Mark {
                attempt: Arc::downgrade(&alive),
                forbids_retries_until: forbids_retries
                    .then(|| Clock::Async.now().saturating_add(lasts)),
                probe_of: permit.probed().map(Arc::downgrade).unwrap_or_default(),
            };
            Self { mark, _alive: alive }
        })
    }

    pub(super) fn enter(&self) -> Marked {
        enter([self.mark.clone()])
    }
}

/// Keeps an attempt's slot where the calls inside it can reach it, and then puts it back.
#[derive(Debug)]
pub(super) struct Lent<'a>(&'a mut Option<Slot>);

impl<'a> Lent<'a> {
    pub(super) fn new(slot: &'a mut Option<Slot>) -> Option<Self> {
        slot.as_ref()?;
        SLOTS.try_with(|slots| slots.borrow_mut().push(slot.take())).ok()?;
        Some(Self(slot))
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        *self.0 = SLOTS.try_with(|slots| slots.borrow_mut().pop()).ok().flatten().flatten();
    }
}

/// Gives back any slot at this gate of an attempt that this code is inside.
pub(super) fn give_up_slots(gate: &Arc<Gate>) {
    // They are dropped after the borrow, since that wakes others.
    let _given_up: Result<Vec<_>, _> = SLOTS.try_with(|slots| {
        let mut slots = slots.borrow_mut();
        slots.iter_mut().filter_map(|slot| slot.take_if(|slot| slot.is_at(gate))).collect()
    });
}
