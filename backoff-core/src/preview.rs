//! Lets the command line ask the state machine about a policy without running all of it.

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

/// `state`, as if it had made this many retries.
pub fn skip_to(state: State, retries: u32) -> State {
    State { retries, ..state }
}
