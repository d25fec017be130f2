//! The fast path: telling, from flags alone, that admitting a first attempt would do nothing.
//!
//! An answer of "it needs admission" is always safe, and only slower.

use super::{Choice, Origin};
use crate::guards::Guards;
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
    #[inline]
    pub fn needs_admission(&self) -> bool {
        if self.site.is_some_and(|site| site.attribute.has_flags) {
            return true;
        }
        match self.choice {
            None => false,
            Some(Choice::Policy(policy)) => {
                self.has_work(policy.flags, || policy.guards.get().map(AsRef::as_ref))
            }
            Some(Choice::Name(name)) => {
                Override::exists()
                    || defaults_have_flags()
                    || Cell::candidates(name)
                        .any(|cell| self.has_work(cell.flags(), || Some(cell.guards())))
            }
        }
    }

    /// Two flags can be set and still leave nothing to do: a budget that is full, and a timeout that
    /// the call cannot honour and has been warned of.
    #[inline]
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
