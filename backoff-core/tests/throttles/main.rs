//! Throttles, through the public API. Some tests install policies, so they have a binary of their own.
//! How well the rule learns is tested through `backoff simulate limit`.

#![cfg(feature = "tokio")]

mod consumers;
mod learning;
mod server;
mod swaps;
mod waiting;
mod written;

use std::time::Duration;

use backoff_core::Policy;

fn policy(text: &str) -> Policy {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
