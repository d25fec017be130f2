//! What every scenario offers, and the results that it gives.

use backoff_core::Policy;
use serde::Serialize;

/// One policy's results.
#[derive(Serialize)]
pub(super) struct Row<'a, R> {
    /// As the user wrote it.
    pub(super) policy: &'a str,
    #[serde(flatten)]
    pub(super) results: R,
}

/// A scenario that can be run under any policy.
pub(super) trait Model {
    type Results: Serialize;

    /// A generous guess at the requests of one trial, or why it is too large whatever the policy.
    fn requests(&self, policy: &Policy) -> Result<f64, String>;
    /// Calls `advance` with each share of a trial that it gets through.
    fn run(
        &self,
        policy: &Policy,
        trials: u32,
        seed: u64,
        advance: impl FnMut(f64),
    ) -> Self::Results;
}
