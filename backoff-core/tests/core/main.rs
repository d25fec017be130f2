//! The tests that leave the process's named policies and its subscriber alone.

#![cfg(feature = "tokio")]

mod budgets;
mod builder;
mod callers;
mod cancel;
mod closures;
mod errors;
mod excuses;
mod futures;
mod harness;
mod jitter;
mod layers;
mod limits;
mod messages;
#[cfg(feature = "metrics")]
mod metrics;
mod nested;
mod own_loops;
mod properties;
mod retry_after;
mod scopes;
#[cfg(feature = "serde")]
mod serde;
mod strategies;
mod text;
mod until;
