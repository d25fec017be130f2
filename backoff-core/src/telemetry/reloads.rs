//! The events and metrics of a reload.

use std::fmt::Display;

#[cfg(feature = "tracing")]
use crate::secrets::without_secrets;

/// Reports that a set of policies was loaded from `source` and installed.
pub fn reloaded(
    source: &str,
    environment: Option<&str>,
    switched_from: Option<&str>,
    policies: usize,
    revision: &str,
) {
    #[cfg(feature = "tracing")]
    tracing::info!(target: "backoff", source, environment, switched_from, policies, revision, "policies installed");
    #[cfg(feature = "metrics")]
    metrics::counter!("backoff_reloads_total", "outcome" => "installed").increment(1);
}

/// Moves the gauge to the revision that is now in force. Calls must come in the order of the installs.
pub fn revision_changed(before: Option<&str>, now: &str) {
    #[cfg(feature = "metrics")]
    {
        let gauge = |revision: &str| metrics::gauge!("backoff_policies_revision", "revision" => revision.to_owned());
        gauge(now).set(1);
        if let Some(before) = before.filter(|&before| before != now) {
            gauge(before).set(0);
        }
    }
}

/// Reports that `source` was refused, and the policies stay as they were.
pub fn reload_failed(source: &str, error: &dyn Display) {
    #[cfg(feature = "tracing")]
    tracing::error!(target: "backoff", source, error = &*without_secrets(&error.to_string()), "policies refused");
    #[cfg(feature = "metrics")]
    metrics::counter!("backoff_reloads_total", "outcome" => "refused").increment(1);
}
