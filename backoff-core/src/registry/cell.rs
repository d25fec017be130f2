//! The cell of each name, and the swap that changes them all.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arc_swap::{ArcSwapOption, Cache, Guard};

use super::all::All;
use super::counts::Counts;
use crate::guards::Guards;
use crate::name::{self, canonical_name, is_spelling_of};
use crate::policy::{Flags, Policy};
use crate::table::Table;

/// All that belongs to one name. It lasts as long as the process, so a call can keep it and see
/// every swap.
///
/// Only a name that is installed, or written in an attribute, gets a cell. Any other may come from
/// a user's input, and must take no memory.
#[derive(Debug)]
pub(crate) struct Cell {
    /// In its canonical form.
    name: String,
    /// The name as it was first written, which is most likely how calls write it.
    written: String,
    policy: ArcSwapOption<Policy>,
    /// These two repeat what `policy` says, and cost one load.
    is_installed: AtomicBool,
    flags: AtomicU8,
    /// The flags of the inline defaults of the attributes that name it.
    inline_flags: AtomicU8,
    /// The first function that chose the name at run time. Nothing says when such a function has
    /// made its last call, so the name is in use from then on.
    caller: OnceLock<&'static str>,
    guards: OnceLock<Arc<Guards>>,
    pub(crate) counts: Counts,
}

static CELLS: Table<Cell> = Table::new();
/// Every cell. Whoever adds a cell or swaps policies holds this lock.
static WRITER: Mutex<Vec<&'static Cell>> = Mutex::new(Vec::new());
/// Set while some cells have their new policy, and others their old.
static SWAPPING: AtomicBool = AtomicBool::new(false);

static OVER_DEFAULTS: ArcSwapOption<All> = ArcSwapOption::const_empty();
static OVER_DEFAULTS_HAS_FLAGS: AtomicBool = AtomicBool::new(false);

impl Cell {
    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        Self::candidates(name::hash(name))
            .find(|cell| name == cell.written || is_spelling_of(name, &cell.name))
    }

    /// The cells whose names have this hash. What is true of them all is true of the one that a name
    /// means, which saves comparing it.
    #[inline(always)]
    pub(crate) fn candidates(name_hash: u64) -> impl Iterator<Item = &'static Self> {
        CELLS.get(name_hash)
    }

    pub(super) fn find_or_add(name: &str) -> &'static Self {
        Self::find(name).unwrap_or_else(|| Self::find_or_add_to(&mut writer(), name))
    }

    fn find_or_add_to(cells: &mut Vec<&'static Self>, name: &str) -> &'static Self {
        Self::find(name).unwrap_or_else(|| {
            let cell = Self {
                name: canonical_name(name).into_owned(),
                written: name.into(),
                policy: ArcSwapOption::empty(),
                is_installed: AtomicBool::new(false),
                flags: AtomicU8::new(Flags::NONE.0),
                inline_flags: AtomicU8::new(Flags::NONE.0),
                caller: OnceLock::new(),
                guards: OnceLock::new(),
                counts: Counts::default(),
            };
            let cell = CELLS.insert(name::hash(name), cell);
            cells.push(cell);
            cell
        })
    }

    /// The installed policy. The guard must not be held across an await.
    pub(crate) fn policy(&self) -> Guard<Option<Arc<Policy>>> {
        wait_for_swap();
        self.policy.load()
    }

    pub(crate) fn is_installed(&self) -> bool {
        self.is_installed.load(Relaxed)
    }

    /// The flags of the installed policy, or none.
    #[inline]
    pub(crate) fn flags(&self) -> Flags {
        Flags(self.flags.load(Relaxed))
    }

    #[inline]
    pub(crate) fn guards(&self) -> &Arc<Guards> {
        self.guards.get_or_init(|| Arc::new(Guards::new(&self.name)))
    }

    #[inline]
    pub(crate) fn guards_if_used(&self) -> Option<&Arc<Guards>> {
        self.guards.get()
    }

    /// Which of a breaker and a throttle the installed policy has or, with none, an inline default or
    /// `all` gives.
    fn line_flags(&self) -> Flags {
        if self.is_installed() {
            return Flags(self.flags().0 & Flags::LINE.0);
        }
        let (all, inline) = (OVER_DEFAULTS.load(), Flags(self.inline_flags.load(Relaxed)));
        let all = all.as_ref().and_then(|all| all.over(&self.name));
        let has = |flag, said: Option<bool>| said.unwrap_or(inline.has(flag));
        Flags::NONE
            .with(
                Flags::BREAKER,
                has(Flags::BREAKER, all.and_then(|all| Some(all.breaker?.is_some()))),
            )
            .with(
                Flags::THROTTLE,
                has(Flags::THROTTLE, all.and_then(|all| Some(all.throttle?.is_some()))),
            )
    }

    pub(super) fn note_inline_default(&self, flags: Flags) {
        self.inline_flags.fetch_or(flags.0, Relaxed);
    }

    /// Notes that a call of `function` has chosen the name at run time.
    pub(crate) fn note_caller(&self, function: &'static str) {
        self.caller.get_or_init(|| function);
        self.flags.fetch_and(!Flags::NO_CALLER.0, Relaxed);
    }

    pub(super) fn caller(&self) -> Option<&'static str> {
        self.caller.get().copied()
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn written(&self) -> &str {
        &self.written
    }
}

/// One call's view of a cell. It holds the policy that it last saw, so that looking again costs a
/// comparison unless there has been a swap.
#[derive(Debug)]
pub(crate) struct Follower {
    cell: &'static Cell,
    seen: Cache<&'static ArcSwapOption<Policy>, Option<Arc<Policy>>>,
}

impl Follower {
    pub(crate) fn new(cell: &'static Cell) -> Self {
        Self { cell, seen: Cache::new(&cell.policy) }
    }

    pub(crate) fn cell(&self) -> &'static Cell {
        self.cell
    }

    /// The installed policy.
    #[inline(always)]
    pub(crate) fn policy(&mut self) -> Option<&Policy> {
        wait_for_swap();
        self.seen.load().as_deref()
    }
}

/// A copy of the policy that is installed under this name. It shares the name's budget.
pub fn installed(name: &str) -> Option<Policy> {
    Cell::find(name)?.policy().as_deref().cloned()
}

/// Gives each cell the policy that is listed under its canonical name, or none. Beside each policy is
/// its name as written.
pub(super) fn swap(mut policies: HashMap<String, (String, Policy)>, over_defaults: Option<All>) {
    let mut cells = writer();
    for (name, policy) in policies.values_mut() {
        let cell = Cell::find_or_add_to(&mut cells, name);
        policy.guards.replace(|_| Arc::clone(cell.guards()));
    }
    // Readers wait while cells are written, so only those that change are.
    let changes: Vec<_> = cells
        .iter()
        .map(|&cell| (cell, policies.remove(&cell.name).map(|(_, policy)| policy)))
        .filter(|(cell, policy)| cell.policy.load().as_deref() != policy.as_ref())
        .map(|(cell, policy)| (cell, policy.map(Arc::new)))
        .collect();

    let before: Vec<_> = cells.iter().map(|&cell| (cell, cell.line_flags())).collect();

    SWAPPING.store(true, SeqCst);
    for (cell, policy) in changes {
        cell.is_installed.store(policy.is_some(), Relaxed);
        let flags = |policy: &Policy| policy.flags.with(Flags::NO_CALLER, cell.caller().is_none());
        cell.flags.store(policy.as_deref().map_or(Flags::NONE, flags).0, Relaxed);
        cell.policy.store(policy);
    }
    OVER_DEFAULTS_HAS_FLAGS
        .store(over_defaults.as_ref().is_some_and(|all| all.settings.has_flags()), Relaxed);
    OVER_DEFAULTS.store(over_defaults.map(Arc::new));
    SWAPPING.store(false, SeqCst);

    // A waker is the user's code, and may look a name up.
    drop(cells);
    // A call that joins a line too late to be woken finds from this that it must ask again.
    super::generation::advance();
    for (cell, had) in before.into_iter().filter(|&(_, had)| had != Flags::NONE) {
        let lost = had.with(cell.line_flags(), false);
        cell.guards_if_used().into_iter().for_each(|guards| guards.follow_swap(lost));
    }
}

pub(super) fn all() -> Vec<&'static Cell> {
    writer().clone()
}

pub(super) fn over_defaults() -> Guard<Option<Arc<All>>> {
    wait_for_swap();
    OVER_DEFAULTS.load()
}

/// Whether the policy of a name that is not installed may have flags.
#[inline]
pub(crate) fn defaults_have_flags() -> bool {
    OVER_DEFAULTS_HAS_FLAGS.load(Relaxed)
}

/// Makes a swap one step: whoever has seen one name's new policy cannot then see another's old.
#[inline]
fn wait_for_swap() {
    #[cold]
    fn wait() {
        drop(writer());
    }
    if SWAPPING.load(SeqCst) {
        wait();
    }
}

fn writer() -> MutexGuard<'static, Vec<&'static Cell>> {
    WRITER.lock().unwrap_or_else(PoisonError::into_inner)
}
