//! What an attempt means for the calls inside it.
//!
//! On a retry under `inner_retries = false`, they make one attempt each. Inside a breaker's probe they
//! pass that breaker, which would otherwise make the probe wait for itself. For the same reason, an
//! attempt gives up its slot at a throttle to a call inside it that comes to the same one, and gets a slot
//! back from the last such call to end.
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
    /// Those of the attempts that this thread is inside.
    static SEATS: RefCell<Vec<Seat>> = const { RefCell::new(Vec::new()) };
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

/// What an attempt keeps in place of a slot that it has given up. Each call inside it that waits for a
/// slot has a clone.
#[derive(Clone, Debug)]
pub(super) struct Vacancy(Arc<Weak<Gate>>);

impl Vacancy {
    fn is_at(&self, gate: &Arc<Gate>) -> bool {
        self.0.as_ptr() == Arc::as_ptr(gate)
    }
}

type Seat = (Option<Slot>, Option<Vacancy>);

/// Keeps an attempt's slot, or its vacancy, where the calls inside it can reach it, and then puts it back.
#[derive(Debug)]
pub(super) struct Lent<'a>(&'a mut Option<Slot>, &'a mut Option<Vacancy>);

impl<'a> Lent<'a> {
    pub(super) fn new(
        slot: &'a mut Option<Slot>,
        vacancy: &'a mut Option<Vacancy>,
    ) -> Option<Self> {
        (slot.is_some() || vacancy.is_some()).then_some(())?;
        SEATS.try_with(|seats| seats.borrow_mut().push((slot.take(), vacancy.take()))).ok()?;
        Some(Self(slot, vacancy))
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        let seat = SEATS.try_with(|seats| seats.borrow_mut().pop());
        (*self.0, *self.1) = seat.ok().flatten().unwrap_or_default();
    }
}

/// Calls `f` with the seat of the innermost attempt that this code is inside at this gate.
fn with_seat<R>(gate: &Arc<Gate>, f: impl FnOnce(&mut Seat) -> R) -> Option<R> {
    let is_here = |(slot, vacancy): &&mut Seat| {
        slot.as_ref().is_some_and(|slot| Arc::ptr_eq(slot.gate(), gate))
            || vacancy.as_ref().is_some_and(|vacancy| vacancy.is_at(gate))
    };
    SEATS.try_with(|seats| seats.borrow_mut().iter_mut().rfind(is_here).map(f)).ok()?
}

/// Gives back the slot at this gate of an attempt that this code is inside.
pub(super) fn give_up_slot(gate: &Arc<Gate>) -> Option<Vacancy> {
    let new = || Vacancy(Arc::new(Arc::downgrade(gate)));
    // The slot is dropped after the borrow, since that wakes others.
    let (_slot, vacancy) =
        with_seat(gate, |(slot, vacancy)| (slot.take(), vacancy.get_or_insert_with(new).clone()))?;
    Some(vacancy)
}

/// Gives the slot of an attempt that has ended to the one that it was inside, if that has none and no
/// other call there is waiting for one.
pub(super) fn hand_back(slot: &mut Option<Slot>) {
    let Some(gate) = slot.as_ref().map(|slot| Arc::clone(slot.gate())) else { return };
    with_seat(&gate, |(outer, vacancy)| {
        if vacancy.take_if(|vacancy| Arc::strong_count(&vacancy.0) == 1).is_some() {
            *outer = slot.take();
        }
    });
}
