//! The names of warnings, which `allow` takes.

use backoff_core::__private::config::canonical_name;

macro_rules! warning_names {
    ($($variant:ident => $name:literal,)*) => {
        /// A kind of warning. The manual says when each is given.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(missing_docs)]
        pub enum WarningName {
            $($variant,)*
        }

        impl WarningName {
            /// Every name.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name as `allow` takes it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

warning_names! {
    NoJitter => "no_jitter",
    UnlimitedRetries => "unlimited_retries",
    UnreachableRetries => "unreachable_retries",
    LowCap => "low_cap",
    LongWorstCase => "long_worst_case",
    UnreachableSetting => "unreachable_setting",
    LongTimeout => "long_timeout",
    ZeroWaits => "zero_waits",
    TouchyBreaker => "touchy_breaker",
    ShortBreakerWait => "short_breaker_wait",
    LooserAll => "looser_all",
    LooserSwitch => "looser_switch",
    DoubtfulName => "doubtful_name",
    SpecialName => "special_name",
    UnknownExcept => "unknown_except",
    UnknownAllow => "unknown_allow",
    ChainedSwitch => "chained_switch",
}

impl WarningName {
    pub(super) fn find(name: &str) -> Option<Self> {
        let name = canonical_name(name.trim());
        Self::ALL.iter().copied().find(|known| known.as_str() == name)
    }
}

/// The warnings that some layers silence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Allowed(u32);

impl Allowed {
    /// Whether this warning is silenced.
    pub fn contains(self, name: WarningName) -> bool {
        self.0 & 1 << name as u32 != 0
    }

    pub(super) fn insert(&mut self, name: WarningName) {
        self.0 |= 1 << name as u32;
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
