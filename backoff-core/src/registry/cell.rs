//! The cell of each name, and the swap that changes them all.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arc_swap::{ArcSwapOption, Guard};

use crate::guards::Guards;
use crate::name::{self, canonical_name, is_spelling_of};
use crate::policy::{Flags, Policy};
use crate::settings::Settings;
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
    policy: ArcSwapOption<Policy>,
    /// These two repeat what `policy` says, and cost one load.
    is_installed: AtomicBool,
    flags: AtomicU8,
    guards: OnceLock<Arc<Guards>>,
}

static CELLS: Table<Cell> = Table::new();
/// Every cell. Whoever adds a cell or swaps policies holds this lock.
static WRITER: Mutex<Vec<&'static Cell>> = Mutex::new(Vec::new());
/// Set while some cells have their new policy, and others their old.
static SWAPPING: AtomicBool = AtomicBool::new(false);

/// An environment's `all`, for the names that are not installed. The others have it already.
static OVER_DEFAULTS: ArcSwapOption<Settings> = ArcSwapOption::const_empty();
static OVER_DEFAULTS_HAS_FLAGS: AtomicBool = AtomicBool::new(false);

impl Cell {
    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        Self::candidates(name).find(|cell| is_spelling_of(name, &cell.name))
    }

    /// The name's cell, if it has one, and any other whose name has the same hash. What is true of
    /// them all is true of the name, which saves comparing it.
    #[inline]
    pub(crate) fn candidates(name: &str) -> impl Iterator<Item = &'static Self> + use<> {
        CELLS.get(name::hash(name))
    }

    pub(super) fn find_or_add(name: &str) -> &'static Self {
        Self::find(name).unwrap_or_else(|| Self::find_or_add_to(&mut writer(), name))
    }

    fn find_or_add_to(cells: &mut Vec<&'static Self>, name: &str) -> &'static Self {
        Self::find(name).unwrap_or_else(|| {
            let cell = Self {
                name: canonical_name(name).into_owned(),
                policy: ArcSwapOption::empty(),
                is_installed: AtomicBool::new(false),
                flags: AtomicU8::new(Flags::NONE.0),
                guards: OnceLock::new(),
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

    pub(crate) fn guards(&self) -> &Arc<Guards> {
        self.guards.get_or_init(Arc::default)
    }
}

/// Gives each cell the policy that is listed under its canonical name, or none.
pub(super) fn swap(mut policies: HashMap<String, Policy>, over_defaults: Option<Settings>) {
    let mut cells = writer();
    for (name, policy) in &mut policies {
        let cell = Cell::find_or_add_to(&mut cells, name);
        policy.guards.share(|| cell.guards());
    }
    // Readers wait while cells are written, so only those that change are.
    let changes: Vec<_> = cells
        .iter()
        .map(|&cell| (cell, policies.remove(&cell.name)))
        .filter(|(cell, policy)| cell.policy.load().as_deref() != policy.as_ref())
        .map(|(cell, policy)| (cell, policy.map(Arc::new)))
        .collect();

    SWAPPING.store(true, SeqCst);
    for (cell, policy) in changes {
        cell.is_installed.store(policy.is_some(), Relaxed);
        cell.flags.store(policy.as_ref().map_or(Flags::NONE, |policy| policy.flags).0, Relaxed);
        cell.policy.store(policy);
    }
    OVER_DEFAULTS_HAS_FLAGS.store(over_defaults.as_ref().is_some_and(Settings::has_flags), Relaxed);
    OVER_DEFAULTS.store(over_defaults.map(Arc::new));
    SWAPPING.store(false, SeqCst);
}

pub(super) fn over_defaults() -> Guard<Option<Arc<Settings>>> {
    wait_for_swap();
    OVER_DEFAULTS.load()
}

/// Whether the policy of a name that is not installed has flags.
#[inline]
pub(crate) fn defaults_have_flags() -> bool {
    OVER_DEFAULTS_HAS_FLAGS.load(Relaxed)
}

/// Makes a swap one step: whoever has seen one name's new policy cannot then see another's old.
fn wait_for_swap() {
    if SWAPPING.load(SeqCst) {
        drop(writer());
    }
}

fn writer() -> MutexGuard<'static, Vec<&'static Cell>> {
    WRITER.lock().unwrap_or_else(PoisonError::into_inner)
}
