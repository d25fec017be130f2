//! Every `tracing` event and metric of a retry or a reload. Their names and fields are public API.

#![cfg_attr(not(all(feature = "tracing", feature = "metrics")), allow(unused_variables))]

use std::fmt::Display;

use crate::driver::{ErrorText, Verdict};

/// Reports a decision. `label` stands for the policy in metrics, where its values must be bounded.
pub(crate) fn decided(function: &str, label: &str, verdict: &Verdict<'_>, error: ErrorText<'_>) {
    #[cfg(feature = "tracing")]
    {
        // A string field is escaped by subscribers; one recorded through `Display` is not.
        macro_rules! event {
            ($level:ident, $event:ident, $($rest:tt)*) => {
                tracing::$level!(
                    target: "backoff",
                    function,
                    policy = $event.policy,
                    message_id = $event.message_id,
                    attempt = $event.attempt,
                    error = error.render().as_deref(),
                    $($rest)*
                )
            };
        }
        match verdict {
            Verdict::Retry(event) => {
                event!(info, event, wait_ms = event.wait.as_nanos() as f64 / 1e6, "retrying");
            }
            // An error that was never meant to be retried is the caller's ordinary business.
            Verdict::GiveUp(event)
                if event.reason == crate::Reason::NotRetryable && event.message_id.is_none() =>
            {
                event!(debug, event, reason = event.reason.as_str(), "giving up");
            }
            Verdict::GiveUp(event) => {
                event!(warn, event, reason = event.reason.as_str(), "giving up");
            }
        }
    }
    #[cfg(feature = "metrics")]
    {
        let mut labels = vec![
            metrics::Label::new("function", function.to_owned()),
            metrics::Label::new("policy", label.to_owned()),
        ];
        match verdict {
            Verdict::Retry(event) => {
                metrics::counter!("backoff_retries_total", labels.clone()).increment(1);
                metrics::histogram!("backoff_wait_seconds", labels).record(event.wait);
            }
            Verdict::GiveUp(event) => {
                labels.push(metrics::Label::new("reason", event.reason.as_str()));
                metrics::counter!("backoff_give_ups_total", labels).increment(1);
            }
        }
    }
}

/// Reports that a set of policies was loaded from `source` and installed.
pub fn reloaded(source: &str, environment: Option<&str>, policies: usize) {
    #[cfg(feature = "tracing")]
    tracing::info!(target: "backoff", source, environment, policies, "policies installed");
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

/// Reports something that works, but probably not as its author meant.
pub fn warn(warning: &dyn Display) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "backoff", "{warning}");
}

/// Warns the first time that it is given each text.
pub(crate) fn warn_once(warning: std::fmt::Arguments<'_>) {
    use std::collections::BTreeSet;
    use std::sync::{Mutex, PoisonError};

    /// Names can come from run-time input, so the memory of them is bounded.
    const MAX_WARNINGS: usize = 1000;
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    if given.len() < MAX_WARNINGS && given.insert(warning.to_string()) {
        // A subscriber may itself retry something.
        drop(given);
        warn(&warning);
    }
}
