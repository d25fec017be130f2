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

    /// Ask the throttle, and tell it the outcome.
    pub(crate) const THROTTLE: Self = Self(32);
    /// Count the attempt against a written `rate`, even at a healthy destination.
    pub(crate) const RATE: Self = Self(64);
    /// The same for a written `concurrency`.
    pub(crate) const CONCURRENCY: Self = Self(128);
    /// Those of a written limit.
    pub(crate) const LIMIT: Self = Self(Self::RATE.0 | Self::CONCURRENCY.0);
    /// Those under which a destination hears of each outcome.
    pub(crate) const LINE: Self = Self(Self::BREAKER.0 | Self::THROTTLE.0);
    /// Those that need work before each attempt, even at a healthy destination.
    pub(crate) const BEFORE_ATTEMPT: Self = Self(Self::CLOCK.0 | Self::TIMEOUT.0 | Self::LIMIT.0);
    /// Those that keep a state for each key.
    pub(crate) const GUARDS: Self = Self(Self::LINE.0 | Self::BUDGET.0);

    /// Whether it has any of these.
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
