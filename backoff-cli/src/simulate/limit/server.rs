//! A server that says "slow down", in one of the ways that real ones do.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::simulate::process::{SECOND, Time};

/// What a server takes.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::simulate) struct Limits {
    pub(super) rate: Option<Rate>,
    /// What the rate becomes once half of the calls could have been served.
    pub(super) later_rate: Option<Rate>,
    /// The most tokens that it saves up. The default is a second's, and at least one.
    pub(super) burst: Option<u32>,
    /// Whether its tokens all come at the start of each of the rate's periods, and not little by little.
    pub(super) has_windows: bool,
    pub(super) concurrency: Option<u32>,
    /// The share of requests that it refuses at random.
    pub(super) flaky: f64,
    /// Whether a refusal has a `Retry-After`, in whole seconds.
    pub(super) has_hint: bool,
}

/// So many requests in so long.
#[derive(Clone, Copy, Debug)]
pub(in crate::simulate) struct Rate {
    pub(in crate::simulate) count: u32,
    pub(in crate::simulate) period: Time,
}

impl Rate {
    pub(super) fn per_second(self) -> f64 {
        f64::from(self.count) * SECOND as f64 / self.period as f64
    }
}

impl Limits {
    /// The most requests that it takes in one instant, at this rate.
    pub(super) fn burst(&self, rate: Rate) -> f64 {
        match self.has_windows {
            true => rate.count.into(),
            false => self.burst.map_or(rate.per_second().max(1.0), f64::from),
        }
    }
}

pub(super) struct Limiter {
    limits: Limits,
    /// When `later_rate` takes over.
    changes_at: Time,
    tokens: f64,
    counted_at: Time,
    /// When each request that it has taken ends.
    running: BinaryHeap<Reverse<Time>>,
}

impl Limiter {
    pub(super) fn new(limits: Limits, changes_at: Time) -> Self {
        let tokens = limits.rate.map_or(0.0, |rate| limits.burst(rate));
        Self { limits, changes_at, tokens, counted_at: 0, running: BinaryHeap::new() }
    }

    pub(super) fn rate_at(&self, now: Time) -> Option<Rate> {
        self.limits.later_rate.filter(|_| now >= self.changes_at).or(self.limits.rate)
    }

    /// Takes a request that would end at `ends`, or refuses it with any hint.
    pub(super) fn take(
        &mut self,
        now: Time,
        ends: Time,
        is_unlucky: bool,
    ) -> Result<(), Option<Time>> {
        while self.running.peek().is_some_and(|first| first.0 <= now) {
            self.running.pop();
        }
        let is_full =
            self.limits.concurrency.is_some_and(|most| self.running.len() >= most as usize);
        let wait = self.wait_for_token(now);
        if wait > 0 || is_full || is_unlucky {
            return Err(self.limits.has_hint.then(|| wait.next_multiple_of(SECOND).max(SECOND)));
        }
        self.tokens -= 1.0;
        self.running.push(Reverse(ends));
        Ok(())
    }

    fn wait_for_token(&mut self, now: Time) -> Time {
        let Some(rate) = self.rate_at(now) else { return 0 };
        let then = std::mem::replace(&mut self.counted_at, now);
        let earned = match self.limits.has_windows {
            true => (now / rate.period - then / rate.period) as f64 * f64::from(rate.count),
            false => (now - then) as f64 / SECOND as f64 * rate.per_second(),
        };
        self.tokens = (self.tokens + earned).min(self.limits.burst(rate));
        // A client that keeps exactly to the rate must not be refused for our rounding.
        match (1.0 - self.tokens, self.limits.has_windows) {
            (..1e-3, _) => 0,
            (_, true) => rate.period - now % rate.period,
            (lacking, false) => (lacking / rate.per_second() * SECOND as f64).ceil() as Time,
        }
    }
}
