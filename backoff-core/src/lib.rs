//! Retry policies, and the machinery that applies them.
//!
//! A [`Policy`] says how long to wait after a failure and when to stop. Most programs apply one
//! with `#[retry]` from `backoff-macros`; [`retry`] and [`retry_async`] do the same for a closure.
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
//! effect. And **`max` counts retries**: `max = 5` allows six calls.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `std` | yes | the text form, named policies, budgets and the drivers. Without it the crate is `no_std` + `alloc`: [`Policy`], its builder and the [`machine`] |
//! | `tokio` | yes | tokio's timer and clock for async calls, and what the message consumers share |
//! | `tracing` | yes | an event for each retry, give-up and reload |
//! | `metrics` | no | the same as counters and a histogram |
//! | `serde` | no | `Serialize` and `Deserialize` for [`Policy`] |

#![cfg_attr(not(test), forbid(unsafe_code))]
#![cfg_attr(not(feature = "std"), no_std)]
#![cfg_attr(not(feature = "std"), allow(rustdoc::broken_intra_doc_links))]

extern crate alloc;

pub mod machine;
mod policy;
#[cfg(feature = "std")]
mod preview;
mod reason;
mod settings;

pub use machine::delays::Delays;
pub use policy::{Amount, Budget, Jitter, Policy};
pub use reason::Reason;
pub use settings::{PolicyBuilder, PolicyError};

#[cfg(feature = "std")]
pub mod closure;
#[cfg(feature = "std")]
mod driver;
#[cfg(feature = "std")]
mod event;
#[cfg(feature = "tokio")]
mod message;
#[cfg(feature = "std")]
mod name;
#[cfg(feature = "std")]
mod registry;
#[cfg(feature = "std")]
mod retry_after;
#[cfg(feature = "std")]
mod telemetry;
#[cfg(feature = "std")]
pub mod testing;

#[cfg(feature = "std")]
pub use closure::{retry, retry_async};
#[cfg(feature = "std")]
pub use driver::{PolicyOrName, TimedOut};
#[cfg(feature = "std")]
pub use event::{GiveUpEvent, RetryEvent};
#[cfg(feature = "tokio")]
pub use message::HandlerError;
#[cfg(feature = "std")]
pub use registry::{InstallError, Policies, Warning, installed};
#[cfg(feature = "std")]
pub use retry_after::parse_retry_after;

#[doc(hidden)]
#[path = "private.rs"]
#[cfg(feature = "std")]
pub mod __private;
