//! The fast path: a first attempt that is *free* has no guard to consult, and one that can *pass*
//! its guards needs only a ticket. Any other must be admitted.
//!
//! That last answer is always safe, and only slower.

use super::Origin;
use crate::guards::{Guarded, Guards, Ticket};
use crate::key::KeyText;
use crate::kind::Kind;
use crate::name;
use crate::policy::Flags;
use crate::registry::{Cell, Override, Site, defaults_have_flags};

/// Where the attribute itself gives the policy.
impl Site {
    /// Whether a first attempt just runs.
    #[inline(always)]
    pub fn is_free(&self, key: Option<&KeyText>) -> bool {
        self.flags() == Some(Flags::NONE)
            || key.is_none() && self.flags() == Some(Flags::BUDGET) && self.has_a_full_budget()
    }

    #[cold]
    #[inline(never)]
    fn has_a_full_budget(&self) -> bool {
        self.guards_if_used().is_some_and(|guards| guards.is_full())
    }

    /// A ticket for one that does not, or else it must be admitted.
    #[inline(always)]
    pub fn pass(&self, key: Option<&KeyText>) -> Option<Ticket> {
        let flags =
            self.flags().filter(|flags| !flags.has(Flags::CLOCK) && !flags.has(Flags::TIMEOUT))?;
        self.guards_if_used()?.of(key).pass(flags)
    }
}

/// Where the policy is chosen at run time.
impl Origin<'_> {
    /// Whether a first attempt just runs.
    ///
    /// Where a name is a constant, inlining this lets the compiler work out its hash.
    #[inline(always)]
    pub fn is_free(&self) -> bool {
        self.is_free_by_hash(self.name_hash())
    }

    /// The same, for a call that has kept its [`name_hash`](Self::name_hash).
    #[inline(always)]
    pub fn is_free_by_hash(&self, name_hash: u64) -> bool {
        self.is_free_under(Cell::candidates(name_hash))
    }

    /// A ticket for one that does not, or else it must be admitted.
    #[inline(always)]
    pub fn pass(&self) -> Option<Ticket> {
        self.pass_by_hash(self.name_hash())
    }

    /// The same, for a call that has kept its [`name_hash`](Self::name_hash).
    #[inline(always)]
    pub fn pass_by_hash(&self, name_hash: u64) -> Option<Ticket> {
        if Override::exists() || self.site.is_some_and(|site| site.attribute.has_flags) {
            return None;
        }
        let (flags, guards) = match self.policy {
            Some(policy) => (policy.flags, policy.guards.get()?),
            None => {
                let mut cells = Cell::candidates(name_hash);
                let cell =
                    cells.next().filter(|_| cells.next().is_none() && !defaults_have_flags())?;
                (cell.flags(), cell.guards_if_used()?)
            }
        };
        if self.is_timed(flags) || self.is_first_caller(flags) {
            return None;
        }
        guards.of(self.key).pass(flags)
    }

    /// Whether a retry must be admitted. It has found its name's cell, if there was one.
    #[inline]
    pub(super) fn retry_needs_admission(&self, cell: Option<&'static Cell>) -> bool {
        self.name.is_some() && cell.is_none() || !self.is_free_under(cell)
    }

    /// Tells the breaker of the success of a first attempt that took the shortcut.
    #[cold]
    pub(super) fn witness_success(&self, ticket: Ticket) {
        let troubled = self.own_guards().filter(|guarded| !guarded.is_calm());
        if let Some(guarded) = troubled.filter(|_| self.kind != Kind::Message) {
            self.report_change(guarded.up(ticket, self.kind.clock().now()));
        }
    }

    /// The guards of the call outside any test scope, found without its policy.
    fn own_guards(&self) -> Option<Guarded<'_>> {
        let guards = match (self.site, self.policy) {
            (_, Some(policy)) => policy.guards.get(),
            (Some(site), _) if self.name.is_none() || self.writes_name() => site.guards_if_used(),
            _ => Cell::find(self.name?).map(Cell::guards),
        };
        Some(guards?.of(self.key))
    }

    /// The hash of the policy's name, or zero if it has none.
    #[inline(always)]
    pub fn name_hash(&self) -> u64 {
        match self.name {
            Some(name) => name::hash(name),
            None => 0,
        }
    }

    /// `cells` are those that may be the name's.
    #[inline(always)]
    fn is_free_under(&self, cells: impl IntoIterator<Item = &'static Cell>) -> bool {
        if self.site.is_some_and(|site| site.attribute.has_flags) {
            return false;
        }
        if let Some(policy) = self.policy {
            return !self.has_work(policy.flags, || policy.guards.get().map(AsRef::as_ref));
        }
        if self.name.is_none() {
            return true;
        }
        for cell in cells {
            if self.has_work(cell.flags(), || Some(cell.guards())) {
                return false;
            }
        }
        !(Override::exists() || defaults_have_flags())
    }

    /// Two flags can be set and still leave nothing to do: a budget that is full, and a timeout that
    /// the call cannot honour and has been warned of.
    #[inline(always)]
    fn has_work<'g>(&self, flags: Flags, guards: impl FnOnce() -> Option<&'g Guards>) -> bool {
        if flags == Flags::NONE {
            return false;
        }
        let is_full =
            |guards: &Guards| self.key.is_none() && guards.is_full() && !Override::exists();
        flags.has(Flags::BREAKER)
            || self.is_timed(flags)
            || self.is_first_caller(flags)
            || flags.has(Flags::BUDGET) && !guards().is_some_and(is_full)
    }

    #[inline(always)]
    fn is_first_caller(&self, flags: Flags) -> bool {
        flags.has(Flags::NO_CALLER) && self.chooses_name_for_each_call()
    }

    #[inline(always)]
    fn is_timed(&self, flags: Flags) -> bool {
        flags.has(Flags::CLOCK)
            || flags.has(Flags::TIMEOUT)
                && (self.kind.can_time_out() || self.owes_timeout_warning())
    }

    /// Lets the attribute's next call take the shortcut, if its policy now allows that.
    pub(super) fn prepare_shortcut(&self) {
        if let Some(site) = self.site.filter(|site| site.flags().is_none()) {
            site.refresh();
        }
    }
}
