//! The policy vocabulary, validated in one place.
//!
//! The attribute, the text form, TOML and serde each turn their syntax into a tree of
//! `syntax::Entry`. `vocabulary` reads that tree into [`Settings`], which can be layered, and
//! then resolved into a [`Policy`].

#![cfg_attr(not(feature = "std"), allow(unreachable_pub))]

mod builder;
mod error;

use alloc::{format, string::String, vec::Vec};
use core::time::Duration;

pub use builder::PolicyBuilder;
pub use error::PolicyError;

use crate::policy::{Breaker, Budget, Invalid, Jitter, Policy, Strategy, Throttle};
#[cfg(feature = "std")]
use crate::policy::{Flags, SharedGuards};

#[cfg(feature = "std")]
mod display;
#[cfg(feature = "std")]
mod duration;
#[cfg(feature = "std")]
pub(crate) mod foreign;
#[cfg(feature = "std")]
pub(crate) mod rate;
#[cfg(feature = "std")]
pub(crate) mod scalar;
#[cfg(feature = "std")]
pub(crate) mod suggest;
#[cfg(feature = "std")]
pub(crate) mod syntax;
#[cfg(feature = "std")]
mod text;
#[cfg(feature = "std")]
pub(crate) mod unknown;
#[cfg(feature = "std")]
mod vocabulary;

#[cfg(feature = "std")]
pub use syntax::{Problem, Span};
#[cfg(feature = "serde")]
mod serde;

const DEFAULT_MAX: u32 = 3;
const DEFAULT_BASE: Duration = Duration::from_millis(100);
const DEFAULT_CAP: Duration = Duration::from_secs(30);
const DEFAULT_MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

/// Declares each setting once: its field, its [`Key`], and how it is layered.
macro_rules! settings {
    ($($field:ident: $value:ty => $key:ident,)*) => {
        /// What one layer says about a policy. The outer `None` of a field is "not written"; an
        /// inner one is `false` or `"unlimited"`.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Settings {
            $(pub(crate) $field: Option<$value>,)*
        }

        /// A setting that a layer replaces whole.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(missing_docs)]
        #[cfg_attr(not(feature = "std"), allow(dead_code))]
        pub enum Key {
            $($key,)*
        }

        /// One setting, and its value.
        #[cfg(feature = "std")]
        #[derive(Clone, Debug)]
        pub struct Setting(Written);

        #[cfg(feature = "std")]
        #[derive(Clone, Debug)]
        enum Written {
            $($key($value),)*
        }

        #[cfg(feature = "std")]
        impl Setting {
            /// Which setting it is.
            pub fn key(&self) -> Key {
                match self.0 {
                    $(Written::$key(_) => Key::$key,)*
                }
            }
        }

        #[cfg(feature = "std")]
        impl Key {
            /// Every key, in the order of the text form.
            pub const ALL: &[Self] = &[$(Self::$key,)*];

            /// The key as users write it; the seven strategies share the name `strategy`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$key => stringify!($field),)*
                }
            }
        }

        #[cfg(feature = "std")]
        impl Settings {
            /// Whether this layer writes `key`.
            pub fn has(&self, key: Key) -> bool {
                match key {
                    $(Key::$key => self.$field.is_some(),)*
                }
            }

            /// What this layer writes for `key`.
            pub fn get(&self, key: Key) -> Option<Setting> {
                match key {
                    $(Key::$key => self.$field.clone().map(Written::$key).map(Setting),)*
                }
            }

            /// Writes one setting.
            pub fn put(&mut self, setting: Setting) {
                match setting.0 {
                    $(Written::$key(value) => self.$field = Some(value),)*
                }
            }

            /// Makes `key` unwritten.
            pub(crate) fn clear(&mut self, key: Key) {
                match key {
                    $(Key::$key => self.$field = None,)*
                }
            }

            /// Replaces each setting that `upper` writes.
            pub fn overlay(&mut self, upper: &Self) {
                $(if upper.$field.is_some() {
                    self.$field.clone_from(&upper.$field);
                })*
            }
        }
    };
}

settings! {
    strategy: Strategy => Strategy,
    max: Option<u32> => Max,
    cap: Option<Duration> => Cap,
    jitter: Jitter => Jitter,
    deadline: Option<Duration> => Deadline,
    timeout: Option<Duration> => Timeout,
    reset_after: Option<Duration> => ResetAfter,
    max_retry_after: Option<Duration> => MaxRetryAfter,
    budget: Option<Budget> => Budget,
    breaker: Option<Breaker> => Breaker,
    throttle: Option<Throttle> => Throttle,
    inner_retries: bool => InnerRetries,
    hold: Option<Duration> => Hold,
}

impl Settings {
    /// Settings that resolve to `policy`: its strategy, its `max`, and whatever else is not a default.
    pub fn of(policy: &Policy) -> Self {
        let longest_hint = policy.max_retry_after;
        Self {
            strategy: Some(policy.strategy.clone()),
            max: Some(policy.max),
            cap: (policy.cap.is_some() || policy.must_state_cap()).then_some(policy.cap),
            jitter: Some(policy.jitter).filter(|&jitter| jitter != Jitter::None),
            deadline: policy.deadline.map(Some),
            timeout: policy.timeout,
            reset_after: policy.reset_after.map(Some),
            max_retry_after: (longest_hint != Some(DEFAULT_MAX_RETRY_AFTER))
                .then_some(longest_hint),
            budget: policy.budget.map(Some),
            breaker: policy.breaker.map(Some),
            throttle: policy.throttle.map(Some),
            inner_retries: (!policy.inner_retries).then_some(false),
            hold: policy.hold.map(Some),
        }
    }

    /// The policy that these settings make, once every layer is in.
    ///
    /// The one thing that can be wrong by then is a wait that grows for ever, which callers
    /// report at [`Key::Max`].
    pub fn resolve(&self) -> Result<Policy, String> {
        let policy = self.complete();
        if policy.must_state_cap() && self.cap.is_none() && policy.cap.is_none() {
            return Err("with unlimited retries this wait grows for ever; add a cap such as \
                `cap = \"30s\"`, a `deadline`, or `cap = false` if you mean it"
                .into());
        }
        Ok(policy)
    }

    /// Fills in the defaults.
    pub(crate) fn complete(&self) -> Policy {
        let (strategy, jitter, cap) = match self.strategy.clone() {
            Some(strategy) => (strategy, Jitter::None, None),
            None => (
                Strategy::Exponential { base: DEFAULT_BASE, factor: Strategy::DEFAULT_FACTOR },
                Jitter::STANDARD,
                Some(DEFAULT_CAP),
            ),
        };
        Policy {
            jitter: match strategy {
                Strategy::Decorrelated { .. } => Jitter::None,
                _ => self.jitter.unwrap_or(jitter),
            },
            max: self.max.unwrap_or(match &strategy {
                Strategy::Schedule { delays } => u32::try_from(delays.len()).ok(),
                _ => Some(DEFAULT_MAX),
            }),
            strategy,
            cap: self.cap.unwrap_or(cap),
            deadline: self.deadline.flatten(),
            timeout: self.timeout,
            reset_after: self.reset_after.flatten(),
            max_retry_after: self.max_retry_after.unwrap_or(Some(DEFAULT_MAX_RETRY_AFTER)),
            budget: self.budget.flatten(),
            breaker: self.breaker.flatten(),
            throttle: self.throttle.flatten(),
            inner_retries: self.inner_retries.unwrap_or(true),
            hold: self.hold.flatten(),
            #[cfg(feature = "std")]
            flags: self.flags(),
            #[cfg(feature = "std")]
            guards: SharedGuards::new(self.flags().has(Flags::GUARDS)),
        }
    }

    /// What is wrong within this one layer.
    pub(crate) fn validate(&self) -> Vec<(Key, Invalid)> {
        let above_zero = |key, name: &'static str, limit: Option<Option<Duration>>| {
            let message = || format!("`{name}` is zero; write a longer time, or `false` for none");
            let zero = limit == Some(Some(Duration::ZERO));
            (key, zero.then(|| Invalid::new(name, message())))
        };
        let jittered_twice = matches!(self.strategy, Some(Strategy::Decorrelated { .. }))
            && self.jitter.is_some_and(|jitter| jitter != Jitter::None);
        let twice = || Invalid::new("jitter", "`decorrelated` is random already; remove `jitter`");
        [
            (Key::Strategy, self.strategy.as_ref().and_then(|it| it.validate().err())),
            (Key::Jitter, self.jitter.and_then(|it| it.validate().err())),
            (Key::Jitter, jittered_twice.then(twice)),
            (Key::Budget, self.budget.flatten().and_then(|it| it.validate().err())),
            (Key::Breaker, self.breaker.flatten().and_then(|breaker| breaker.validate().err())),
            (Key::Throttle, self.throttle.flatten().and_then(|it| it.validate().err())),
            above_zero(Key::Timeout, "timeout", self.timeout),
            above_zero(Key::ResetAfter, "reset_after", self.reset_after),
            above_zero(Key::Hold, "hold", self.hold),
        ]
        .into_iter()
        .filter_map(|(key, invalid)| Some((key, invalid?)))
        .collect()
    }
}

#[cfg(feature = "std")]
impl Settings {
    /// Whether a call under these settings may need work before its first attempt.
    pub fn has_flags(&self) -> bool {
        self.flags() != Flags::NONE
    }

    /// Whether these settings limit the time of an attempt.
    pub fn has_timeout(&self) -> bool {
        self.timeout.flatten().is_some()
    }

    /// Whether these settings have a breaker.
    pub fn has_breaker(&self) -> bool {
        self.breaker.flatten().is_some()
    }

    /// Whether these settings have a throttle.
    pub fn has_throttle(&self) -> bool {
        self.throttle.flatten().is_some()
    }

    /// Whether these settings forbid the calls inside a retry to retry.
    pub fn forbids_inner_retries(&self) -> bool {
        self.inner_retries == Some(false)
    }

    pub(crate) fn flags(&self) -> Flags {
        let throttle = self.throttle.flatten().unwrap_or_default();
        Flags::NONE
            .with(Flags::CLOCK, self.deadline.flatten().or(self.reset_after.flatten()).is_some())
            .with(Flags::TIMEOUT, self.has_timeout())
            .with(Flags::BUDGET, self.budget.flatten().is_some())
            .with(Flags::BREAKER, self.has_breaker())
            .with(Flags::THROTTLE, self.has_throttle())
            .with(Flags::RATE, throttle.rate().is_some())
            .with(Flags::CONCURRENCY, throttle.concurrency().is_some())
    }
}

/// `exponential(base = "100ms"), max = 3, cap = "30s", jitter`.
impl Default for Policy {
    fn default() -> Self {
        Settings::default().complete()
    }
}

impl Policy {
    fn must_state_cap(&self) -> bool {
        self.max.is_none() && self.deadline.is_none() && self.strategy.grows()
    }
}
