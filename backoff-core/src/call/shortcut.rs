//! The fast path: telling, from flags alone, that admitting a first attempt would do nothing.
//!
//! An answer of "it needs admission" is always safe, and only slower.

use super::Origin;
use crate::guards::Guards;
use crate::name;
use crate::policy::Flags;
use crate::registry::{Cell, Override, Site, defaults_have_flags};

impl Site {
    /// Whether a first attempt must be admitted, where the attribute itself gives the policy.
    #[inline]
    pub fn needs_admission(&self) -> bool {
        self.flags() != Some(Flags::NONE) && !self.has_only_a_full_budget()
    }

    #[cold]
    #[inline(never)]
    fn has_only_a_full_budget(&self) -> bool {
        self.flags() == Some(Flags::BUDGET) && self.guards().bucket.is_full()
    }
}

impl Origin<'_> {
    /// Whether a first attempt must be admitted, where the policy is chosen at run time.
    ///
    /// Where a name is a constant, inlining this lets the compiler work out its hash.
    #[inline(always)]
    pub fn needs_admission(&self) -> bool {
        self.needs_admission_by_hash(self.name_hash())
    }

    /// The same, for a call that has kept its [`name_hash`](Self::name_hash).
    #[inline(always)]
    pub(crate) fn needs_admission_by_hash(&self, name_hash: u64) -> bool {
        self.needs_admission_under(Cell::candidates(name_hash))
    }

    /// The same for a retry, which has found its name's cell if there was one.
    #[inline]
    pub(super) fn retry_needs_admission(&self, cell: Option<&'static Cell>) -> bool {
        self.name.is_some() && cell.is_none() || self.needs_admission_under(cell)
    }

    /// The hash of the policy's name, or zero if it has none.
    #[inline(always)]
    pub(crate) fn name_hash(&self) -> u64 {
        match self.name {
            Some(name) => name::hash(name),
            None => 0,
        }
    }

    /// `cells` are those that may be the name's.
    #[inline(always)]
    fn needs_admission_under(&self, cells: impl IntoIterator<Item = &'static Cell>) -> bool {
        if self.site.is_some_and(|site| site.attribute.has_flags) {
            return true;
        }
        if let Some(policy) = self.policy {
            return self.has_work(policy.flags, || policy.guards.get().map(AsRef::as_ref));
        }
        if self.name.is_none() {
            return false;
        }
        for cell in cells {
            if self.has_work(cell.flags(), || Some(cell.guards())) {
                return true;
            }
        }
        Override::exists() || defaults_have_flags()
    }

    /// Two flags can be set and still leave nothing to do: a budget that is full, and a timeout that
    /// the call cannot honour and has been warned of.
    #[inline(always)]
    fn has_work<'g>(&self, flags: Flags, guards: impl FnOnce() -> Option<&'g Guards>) -> bool {
        if flags == Flags::NONE {
            return false;
        }
        let is_full = |guards: &Guards| guards.bucket.is_full() && !Override::exists();
        flags.has(Flags::CLOCK)
            || flags.has(Flags::TIMEOUT)
                && (self.kind.can_time_out() || self.owes_timeout_warning())
            || flags.has(Flags::BUDGET) && !guards().is_some_and(is_full)
    }

    /// Lets the attribute's next call take the shortcut, if its policy now allows that.
    pub(super) fn prepare_shortcut(&self) {
        if let Some(site) = self.site.filter(|site| site.flags().is_none()) {
            site.refresh();
        }
    }
}
