//! Every `tracing` event and metric of a retry or a reload. Their names and fields are public API.
//!
//! Any text of a user's goes through `without_secrets`.

#![cfg_attr(not(all(feature = "tracing", feature = "metrics")), allow(unused_variables))]

pub(crate) mod reloads;

use std::borrow::Cow;
use std::convert::identity;
use std::fmt::Display;
use std::time::Duration;

use crate::error_text::ErrorText;
use crate::event::Event;
use crate::key::KeyText;
#[cfg(any(feature = "tracing", feature = "metrics"))]
use crate::reason::Reason;
#[cfg(feature = "tracing")]
use crate::secrets::without_secrets;
use crate::table::{self, Table};

/// Reports a decision. `label` stands for the policy in metrics, where its values must be bounded.
#[inline(always)]
pub(crate) fn decided<'a>(
    function: &str,
    self_type: Option<fn() -> &'static str>,
    key: Option<&KeyText>,
    label: impl FnOnce() -> Cow<'a, str>,
    event: &Event<'_>,
    error: ErrorText<'_>,
) {
    #[cfg(feature = "tracing")]
    {
        // A string field is escaped by subscribers; one recorded through `Display` is not.
        macro_rules! event {
            ($level:ident, $event:ident, $($rest:tt)*) => {
                tracing::$level!(
                    target: "backoff",
                    function = without_closures(function),
                    self_type = self_type.map(|name| name()),
                    policy = $event.policy.map(without_secrets).as_deref(),
                    key = key.map(KeyText::shown).as_deref(),
                    message_id = $event.message_id.map(without_secrets).as_deref(),
                    attempt = $event.attempt,
                    error = error.render().as_deref().map(without_secrets).as_deref(),
                    error_chain = error.chain().as_deref().map(without_secrets).as_deref(),
                    $($rest)*
                )
            };
        }
        match event {
            Event::Retry(event) => {
                event!(info, event, wait_ms = event.wait.as_nanos() as f64 / 1e6, "retrying");
            }
            // An error that was never meant to be retried is the caller's ordinary business. A
            // breaker has an event of its own, and an outer call one for its retry.
            Event::GiveUp(event)
                if matches!(
                    event.reason,
                    Reason::NotRetryable | Reason::BreakerOpen | Reason::CallerRetries
                ) && event.message_id.is_none() =>
            {
                event!(debug, event, reason = event.reason.as_str(), "giving up");
            }
            Event::GiveUp(event) => {
                event!(warn, event, reason = event.reason.as_str(), "giving up");
            }
        }
    }
    #[cfg(feature = "metrics")]
    {
        let mut labels = vec![
            metrics::Label::new("function", without_closures(function).to_owned()),
            metrics::Label::new("policy", label().into_owned()),
        ];
        match event {
            Event::Retry(event) => {
                metrics::counter!("backoff_retries_total", labels.clone()).increment(1);
                metrics::histogram!("backoff_wait_seconds", labels).record(event.wait);
            }
            Event::GiveUp(event) => {
                if event.reason == Reason::BreakerOpen {
                    metrics::counter!("backoff_breaker_refusals_total", labels.clone())
                        .increment(1);
                }
                labels.push(metrics::Label::new("reason", event.reason.as_str()));
                metrics::counter!("backoff_give_ups_total", labels).increment(1);
            }
        }
    }
}

/// Reports that a breaker has opened, after so many failures.
pub(crate) fn breaker_opened(
    function: &str,
    policy: Option<&str>,
    key: Option<&KeyText>,
    failures: u32,
) {
    #[cfg(feature = "tracing")]
    tracing::warn!(
        target: "backoff",
        function = without_closures(function),
        policy = policy.map(without_secrets).as_deref(),
        key = key.map(KeyText::shown).as_deref(),
        failures,
        "breaker opened",
    );
}

/// Reports that a breaker has closed.
pub(crate) fn breaker_closed(
    function: &str,
    policy: Option<&str>,
    key: Option<&KeyText>,
    open_for: Duration,
) {
    #[cfg(feature = "tracing")]
    tracing::info!(
        target: "backoff",
        function = without_closures(function),
        policy = policy.map(without_secrets).as_deref(),
        key = key.map(KeyText::shown).as_deref(),
        open_ms = open_for.as_nanos() as f64 / 1e6,
        "breaker closed",
    );
}

/// Reports that a destination has said "slow down" to a throttle that had no limit for it.
pub(crate) fn throttle_slowed(function: &str, policy: Option<&str>, key: Option<&KeyText>) {
    #[cfg(feature = "tracing")]
    tracing::warn!(
        target: "backoff",
        function = without_closures(function),
        policy = policy.map(without_secrets).as_deref(),
        key = key.map(KeyText::shown).as_deref(),
        "throttle slowed",
    );
}

/// Reports that a throttle has forgotten its limit.
pub(crate) fn throttle_freed(
    function: &str,
    policy: Option<&str>,
    key: Option<&KeyText>,
    slowed_for: Duration,
) {
    #[cfg(feature = "tracing")]
    tracing::info!(
        target: "backoff",
        function = without_closures(function),
        policy = policy.map(without_secrets).as_deref(),
        key = key.map(KeyText::shown).as_deref(),
        slowed_ms = slowed_for.as_nanos() as f64 / 1e6,
        "throttle freed",
    );
}

/// Records a wait in line that has ended with an attempt or a refusal.
pub(crate) fn waited_in_line(label: &str, wait: Duration) {
    #[cfg(feature = "metrics")]
    metrics::histogram!("backoff_line_wait_seconds", "policy" => label.to_owned()).record(wait);
}

/// Adds to the gauges of a policy's open breakers, and of its calls in line.
pub(crate) fn breakers_changed(label: &str, opened: isize, joined: isize) {
    #[cfg(feature = "metrics")]
    for (name, change) in [("backoff_breakers_open", opened), ("backoff_calls_in_line", joined)] {
        if change != 0 {
            metrics::gauge!(name, "policy" => label.to_owned()).increment(change as f64);
        }
    }
}

/// A closure's type is named after the function that it is written in.
pub(crate) fn without_closures(function: &str) -> &str {
    function.trim_end_matches("::{{closure}}")
}

/// Reports something that works, but probably not as its author meant.
pub fn warn(warning: &dyn Display) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "backoff", "{}", without_secrets(&warning.to_string()));
}

/// Reports that a consumer's store or broker answers again.
#[cfg(feature = "tokio")]
pub(crate) fn reconnected() {
    #[cfg(feature = "tracing")]
    tracing::info!(target: "backoff", "reconnected");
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

/// The functions that [`warn_of_timeout`] was given, by the hashes of their names.
static WARNED_OF_TIMEOUT: Table<()> = Table::new();

/// Warns that a blocking function's calls run without their policy's timeout.
pub(crate) fn warn_of_timeout(function: &str) {
    WARNED_OF_TIMEOUT.insert(table::hash(function.as_bytes(), identity), ());
    warn_once(format_args!(
        "`{function}` blocks, so its policy's `timeout` cannot interrupt it; set a timeout on the \
         call inside it",
    ));
}

/// Warns that an attempt of an async function goes on past its timeout.
pub(crate) fn warn_of_overrun(function: &str) {
    warn_once(format_args!(
        "an attempt of `{}` goes on past its `timeout`, since the call has no error to give for \
         that; add `on_timeout`",
        without_closures(function),
    ));
}

/// Whether a blocking function has had its warning. Every first attempt asks, so this takes no lock.
#[inline(always)]
pub(crate) fn warned_of_timeout(function: &str) -> bool {
    WARNED_OF_TIMEOUT.get(table::hash(function.as_bytes(), identity)).next().is_some()
}
