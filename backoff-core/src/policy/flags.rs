//! The work that a policy needs before an attempt.

/// One bit for each kind of work. With none set, a first attempt just runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flags(pub(crate) u8);

impl Flags {
    pub(crate) const NONE: Self = Self(0);
    /// Note when the attempt began, for `deadline` or `reset_after`.
    pub(crate) const CLOCK: Self = Self(1);
    /// Start the attempt's timer.
    pub(crate) const TIMEOUT: Self = Self(2);
    /// Add the call's share to the budget.
    pub(crate) const BUDGET: Self = Self(4);
    /// Ask the breaker, and tell it the outcome.
    pub(crate) const BREAKER: Self = Self(8);
    /// Note that the policy's name is in use. Only a name's cell has this, until its first such call.
    pub(crate) const NO_CALLER: Self = Self(16);

    #[inline]
    pub(crate) fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// These flags, with one set or cleared.
    #[inline]
    pub(crate) fn with(self, flag: Self, set: bool) -> Self {
        Self(if set { self.0 | flag.0 } else { self.0 & !flag.0 })
    }
}
