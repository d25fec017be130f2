//! Breakers, through the public API. Some tests install policies, so they have a binary of their own.

#![cfg(feature = "tokio")]

mod consumers;
mod evidence;
mod keys;
mod law;
mod outage;
mod probes;
mod server;
mod swaps;
mod threads;
mod waiting;
mod ways;
mod world;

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
