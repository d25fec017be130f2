//! The tests that leave the process's named policies and its subscriber alone.

#![cfg(feature = "tokio")]

mod budgets;
mod builder;
mod closures;
mod errors;
mod futures;
mod harness;
mod jitter;
mod limits;
mod messages;
#[cfg(feature = "metrics")]
mod metrics;
mod properties;
mod retry_after;
mod scopes;
#[cfg(feature = "serde")]
mod serde;
mod strategies;
mod text;
