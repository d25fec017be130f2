//! The events and metrics of a reload.

use std::fmt::Display;

/// Reports that a set of policies was loaded from `source` and installed.
pub fn reloaded(
    source: &str,
    environment: Option<&str>,
    switched_from: Option<&str>,
    policies: usize,
) {
    #[cfg(feature = "tracing")]
    tracing::info!(target: "backoff", source, environment, switched_from, policies, "policies installed");
    #[cfg(feature = "metrics")]
    metrics::counter!("backoff_reloads_total", "outcome" => "installed").increment(1);
}

/// Reports that `source` was refused, and the policies stay as they were.
pub fn reload_failed(source: &str, error: &dyn Display) {
    #[cfg(feature = "tracing")]
    tracing::error!(target: "backoff", source, error = error.to_string(), "policies refused");
    #[cfg(feature = "metrics")]
    metrics::counter!("backoff_reloads_total", "outcome" => "refused").increment(1);
}
