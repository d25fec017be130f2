//! Retry policies, and the machinery that applies them.
//!
//! A [`Policy`] says how long to wait after a failure and when to stop. Most programs apply one
//! with `#[retry]` from `backoff-macros`; [`retry`] and [`retry_async`] do the same for a closure,
//! and a [`Backoff`] for a loop of your own.
//!
//! ```
//! use backoff_core::{Policy, retry};
//!
//! let policy: Policy = r#"linear(base = "1ms"), max = 5, jitter"#.parse()?;
//!
//! let mut calls = 0;
//! let answer = retry(&policy, || {
//!     calls += 1;
//!     if calls < 3 { Err("busy") } else { Ok(42) }
//! })
//! .run();
//!
//! assert_eq!((answer, calls), (Ok(42), 3));
//! # Ok::<(), backoff_core::PolicyError>(())
//! ```
//!
//! **Whatever is retried must be safe to run twice.** A call that failed may still have taken
//! effect. And **`max` counts retries**: `max = 5` allows six attempts.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `std` | yes | the text form, named policies, budgets, breakers, throttles and every way of calling. Without it the crate is `no_std` + `alloc`: [`Policy`], its builder and the [`machine`] |
//! | `tokio` | yes | tokio's timer and clock for async calls inside its runtime, and what the message consumers share |
//! | `tracing` | yes | an event for each retry, give-up and reload, and as a breaker or a throttle begins and ends holding calls up |
//! | `metrics` | no | the same as counters, gauges and a histogram |
//! | `serde` | no | `Serialize` and `Deserialize` for [`Policy`] |

#![cfg_attr(not(test), forbid(unsafe_code))]
#![cfg_attr(not(feature = "std"), no_std)]
#![cfg_attr(not(feature = "std"), allow(rustdoc::broken_intra_doc_links))]

extern crate alloc;

// The modules are in layers, from the leaves up. Each imports only from those before it.
mod reason;

#[cfg(feature = "std")]
mod table;

#[cfg(feature = "std")]
mod secrets;

#[cfg(feature = "std")]
mod name;

#[cfg(feature = "std")]
mod clock;

#[cfg(feature = "std")]
mod timer;

#[cfg(feature = "std")]
mod kind;

#[cfg(feature = "std")]
mod error_text;

#[cfg(feature = "std")]
mod key;

#[cfg(feature = "std")]
mod event;

#[cfg(feature = "std")]
mod telemetry;

#[cfg(feature = "std")]
mod retry_after;

mod policy;

mod settings;

pub mod machine;

#[cfg(feature = "std")]
// Only the consumers of messages use one from outside.
#[cfg_attr(not(feature = "tokio"), allow(dead_code, unreachable_pub))]
mod destination;

#[cfg(feature = "std")]
mod guards;

#[cfg(feature = "std")]
mod registry;

#[cfg(feature = "std")]
pub mod testing;

#[cfg(feature = "std")]
mod call;

#[cfg(feature = "std")]
mod backoff;
#[cfg(feature = "std")]
pub mod closure;
#[cfg(feature = "std")]
mod expansion;
#[cfg(feature = "tokio")]
mod message;
#[cfg(feature = "std")]
mod preview;

#[doc(hidden)]
#[path = "private.rs"]
#[cfg(feature = "std")]
pub mod __private;

#[cfg(all(test, feature = "tokio"))]
mod first_try;

pub use machine::delays::Delays;
#[cfg(feature = "tokio")]
pub use message::{ErrorRules, HandlerError};
pub use policy::{Amount, Breaker, Budget, Jitter, Policy, Throttle};
pub use reason::Reason;
pub use settings::{PolicyBuilder, PolicyError};
#[cfg(feature = "std")]
pub use {
    backoff::Backoff,
    call::{PolicyOrName, TimedOut, caller::Caller},
    closure::{retry, retry_async},
    event::{GiveUpEvent, RetryEvent},
    guards::{BreakerOpen, HeldUp},
    key::AsKey,
    registry::{
        InstallError, Policies, PolicyStats, Stats, UnknownPolicy, Warning, installed, stats,
    },
    retry_after::parse_retry_after,
};
