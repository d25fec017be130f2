//! Waits that end, however loaded the machine is.

use std::time::Duration;

/// How long anything may take before its test fails.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Awaits `future`, and panics if it takes longer than [`PATIENCE`].
pub async fn in_time<F: Future>(what: &str, future: F) -> F::Output {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks until `holds` does, and panics after [`PATIENCE`].
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let ask = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    in_time(what, ask).await;
}
