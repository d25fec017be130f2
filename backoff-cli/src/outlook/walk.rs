//! Counts and adds up a policy's waits, without making four billion decisions.

use std::time::Duration;

use backoff_core::__private::cli::{irregular_retries, skip_to};
use backoff_core::Policy;
use backoff_core::machine::{Decision, Failure, Randomness, State};

/// The waits, at one end of their windows, that fit in a time. Times are in nanoseconds.
pub(super) struct Walk {
    /// `None` if there is no end to them.
    pub(super) retries: Option<u128>,
    pub(super) total: u128,
}

/// Retries up to here are added one by one.
const EXACT: u32 = 64;

/// `policy` has no deadline of its own: `limit` stands for it.
pub(super) fn walk(policy: &Policy, randomness: Randomness, limit: u128) -> Walk {
    let mut walker = Walker { policy, randomness, state: State::new(), done: 0, total: 0, limit };
    let retries = walker.run();
    Walk { retries, total: walker.total }
}

struct Walker<'a> {
    policy: &'a Policy,
    randomness: Randomness,
    state: State,
    done: u32,
    total: u128,
    limit: u128,
}

impl Walker<'_> {
    fn run(&mut self) -> Option<u128> {
        let last = self.policy.max().unwrap_or(u32::MAX);
        while self.done < last.min(irregular_retries(self.policy).max(EXACT)) {
            let mut state = self.state;
            if !self.decide(&mut state).is_some_and(|wait| self.take(1, wait)) {
                return Some(self.done.into());
            }
            self.state = state;
        }
        if (self.done < last && !self.stride(last)) || self.policy.max().is_some() {
            return Some(self.done.into());
        }
        // The machine's count stops here, so every later wait is the same.
        let wait = self.wait(last);
        let more = (self.limit - self.total).checked_div(wait)?;
        self.total += more * wait;
        Some(more.saturating_add(last.into()))
    }

    /// Goes on through retry `last`, or says that the limit came first.
    ///
    /// A stretch whose samples lie on a line, to a millionth, is added as a whole. Any other is halved.
    fn stride(&mut self, last: u32) -> bool {
        let (first, steps) = (self.done + 1, last - self.done - 1);
        let (low, high) = (self.wait(first), self.wait(last));
        let straight = steps < 2
            || [steps / 3, steps - steps / 3 - 1, steps / 2].into_iter().all(|step| {
                let line =
                    (low * u128::from(steps - step) + high * u128::from(step)) / u128::from(steps);
                self.wait(first + step).abs_diff(line) <= line / 1_000_000 + 1
            });
        if straight && self.take(steps + 1, (low + high) * u128::from(steps + 1) / 2) {
            return true;
        }
        steps > 0 && self.stride(first + steps / 2) && self.stride(last)
    }

    /// Adds waits, if they fit.
    fn take(&mut self, count: u32, sum: u128) -> bool {
        let fits = sum <= self.limit - self.total;
        if fits {
            (self.done, self.total) = (self.done + count, self.total + sum);
        }
        fits
    }

    fn wait(&mut self, retry: u32) -> u128 {
        self.decide(&mut skip_to(self.state, retry - 1)).unwrap_or_default()
    }

    fn decide(&mut self, state: &mut State) -> Option<u128> {
        match state.decide(self.policy, Failure::at(Duration::ZERO), &mut self.randomness) {
            Decision::Wait(wait) => Some(wait.as_nanos()),
            Decision::Stop(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use backoff_core::__private::cli::{Key, without};

    use super::*;

    #[test]
    fn it_agrees_with_making_every_decision() {
        let strategies = [
            r#"fixed(delay = "3ms")"#,
            r#"linear(base = "1ms", step = "7us"), jitter = "equal""#,
            r#"exponential(base = "1ms", factor = 1.001), jitter"#,
            r#"hybrid(base = "1ms", after = 700), jitter(add = "1s")"#,
            r#"fibonacci(base = "1ns"), jitter = "full""#,
            r#"decorrelated(base = "1ns")"#,
            r#"schedule(delays = ["1s", "0s", "5ms"])"#,
        ];
        let limits = [
            "max = 0",
            "max = 65",
            "max = 5000",
            r#"max = 5000, cap = "20ms""#,
            r#"max = 5000, deadline = "9s""#,
            r#"max = 5000, hold = "1s""#,
        ];
        for text in strategies.iter().flat_map(|it| limits.map(|limit| format!("{it}, {limit}"))) {
            let policy: Policy = text.parse().unwrap();
            let limit = policy.deadline().map_or(u128::MAX, |it| it.as_nanos());
            for end in [Randomness::shortest, Randomness::longest] {
                let waits: Vec<_> = policy.delays_with(end()).map(|it| it.as_nanos()).collect();
                let walked = walk(&without(&policy, &[Key::Deadline]), end(), limit);
                let total: u128 = waits.iter().sum();
                assert_eq!(walked.retries, Some(waits.len() as u128), "{text}");
                assert!(walked.total.abs_diff(total) <= total / 1_000_000, "{text}");
            }
        }
    }
}
