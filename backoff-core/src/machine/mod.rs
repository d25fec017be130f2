//! The state machine that makes every retry decision.
//!
//! It does no I/O. It is told the policy, the time and the randomness, and answers "wait this
//! long" or "stop, for this reason". The attribute, the closure API, the queue and the simulator
//! only drive it; so can a loop of your own, on any clock and without `std`.
//!
//! ```
//! use backoff_core::machine::{Decision, Failure, Randomness, State};
//! use backoff_core::{Policy, Reason};
//! use core::time::Duration;
//!
//! let second = Duration::from_secs(1);
//! let policy = Policy::builder().fixed(second).max(1).build()?;
//! let (mut state, mut randomness) = (State::new(), Randomness::seeded(1));
//!
//! let first = state.decide(&policy, Failure::at(Duration::ZERO), &mut randomness);
//! assert_eq!(first, Decision::Wait(second));
//! let last = state.decide(&policy, Failure::at(second), &mut randomness);
//! assert_eq!(last, Decision::Stop(Reason::RetriesExhausted));
//! # Ok::<(), backoff_core::PolicyError>(())
//! ```

pub(crate) mod delays;
mod failure;
mod randomness;
mod state;

use core::time::Duration;

pub use failure::Failure;
pub use randomness::Randomness;
#[cfg(feature = "tokio")]
pub(crate) use state::Countdown;
#[cfg(feature = "std")]
pub(crate) use state::Excuse;
pub use state::State;

pub use crate::reason::Reason;

#[cfg(feature = "std")]
mod bucket;
#[cfg(feature = "std")]
pub use bucket::Bucket;

/// What to do after a failure. These are the only two answers, so the enum will not grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Decision {
    /// Try again after this long.
    Wait(Duration),
    /// Give up now.
    Stop(Reason),
}
