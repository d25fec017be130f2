//! Lets the command line ask the state machine about a policy without running all of it.

use std::time::Duration;

use crate::call::default_wait;
use crate::machine::State;
use crate::policy::{Policy, Strategy};
use crate::settings::{Key, Settings};

/// `policy` with these limits switched off.
pub fn without(policy: &Policy, keys: &[Key]) -> Policy {
    let mut settings = Settings::of(policy);
    keys.iter().for_each(|&key| settings.clear(key));
    settings.complete()
}

/// After this many retries, the shortest and the longest waits depend on the retry's number alone,
/// and change smoothly with it.
pub fn irregular_retries(policy: &Policy) -> u32 {
    match &policy.strategy {
        Strategy::Schedule { delays } => delays.len() as u32,
        // By then, tripling has taken one nanosecond to the longest duration.
        Strategy::Decorrelated { .. } => 64,
        _ => 0,
    }
}

/// The longest that a call can wait in line, whatever its deadline, if the policy has a breaker.
pub fn longest_in_line(policy: &Policy) -> Option<Duration> {
    Some(policy.breaker?.wait().unwrap_or_else(|| default_wait(policy)))
}

/// How many retries it takes to use all that a strategy says.
#[derive(Clone, Copy, Debug)]
pub enum Reach {
    /// Its last wait is that of this retry.
    Schedule(u32),
    /// Its exponential part starts at this retry.
    Hybrid(u32),
    /// Its waits grow for as long as there are retries.
    Growing,
    /// Its waits are all alike.
    Level,
}

/// How far the strategy of `policy` reaches.
pub fn reach(policy: &Policy) -> Reach {
    match &policy.strategy {
        Strategy::Schedule { delays } => Reach::Schedule(delays.len() as u32),
        Strategy::Hybrid { after, .. } => Reach::Hybrid(after.saturating_add(1)),
        strategy if strategy.grows() => Reach::Growing,
        _ => Reach::Level,
    }
}

/// `state`, as if it had made this many retries.
pub fn skip_to(state: State, retries: u32) -> State {
    State { retries, ..state }
}
