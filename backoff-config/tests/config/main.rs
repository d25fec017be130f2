//! The crate's behaviour through its public API, in one binary to keep builds short.

mod errors;
mod incidents;
mod layering;
mod limits;
mod properties;
mod revisions;
mod slips;
mod spellings;
mod swapping;
mod tables;
mod variables;
mod watching;
#[cfg(target_os = "linux")]
mod writers;

use std::sync::{Mutex, MutexGuard, PoisonError};

use backoff_config::{Loader, Policies, Policy};

const NO_VARIABLES: [(&str, &str); 0] = [];

/// A loader that the variables of whoever runs the tests cannot disturb.
fn loader(text: &str) -> Loader {
    Loader::from_text(text).variables(NO_VARIABLES)
}

#[track_caller]
fn assert_policy(policies: &Policies, name: &str, expected: &str) {
    assert_eq!(policies.get(name), Some(&expected.parse::<Policy>().unwrap()));
}

/// The lines of the loader's error, without the name that every text has.
#[track_caller]
fn refusal(loader: &Loader) -> Vec<String> {
    let error = loader.load().unwrap_err().to_string();
    error.lines().map(|line| line.trim_start_matches("<text>:").trim_start().into()).collect()
}

/// The installed policies belong to the process, so a test that installs holds this.
fn registry() -> MutexGuard<'static, ()> {
    static REGISTRY: Mutex<()> = Mutex::new(());
    let turn = REGISTRY.lock().unwrap_or_else(PoisonError::into_inner);
    Policies::new().install_allowing_missing_names();
    turn
}
