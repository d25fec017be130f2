//! What hooks and telemetry are told of a failed attempt.

use std::time::Duration;

use crate::reason::Reason;

/// An attempt has failed, and another will follow.
///
/// ```
/// let policy: backoff_core::Policy = r#"linear(base = "1ms"), max = 2"#.parse()?;
/// let mut seen = Vec::new();
/// let _ = backoff_core::retry(&policy, || Err::<(), _>("busy"))
///     .on_retry(|_error, event| seen.push((event.attempt(), event.wait().as_millis())))
///     .run();
/// assert_eq!(seen, [(1, 1), (2, 2)]);
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RetryEvent<'a> {
    pub(crate) attempt: u32,
    pub(crate) policy: Option<&'a str>,
    pub(crate) message_id: Option<&'a str>,
    pub(crate) wait: Duration,
}

impl<'a> RetryEvent<'a> {
    /// The number of the attempt that failed, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The policy's name, if it has one.
    pub fn policy(&self) -> Option<&'a str> {
        self.policy
    }

    /// The id of the job, record or message, if it was a handler that failed.
    pub fn message_id(&self) -> Option<&'a str> {
        self.message_id
    }

    /// The wait before the next attempt.
    pub fn wait(&self) -> Duration {
        self.wait
    }
}

/// An attempt has failed, and it was the last.
///
/// ```
/// use backoff_core::{Policy, Reason, retry};
///
/// let mut why = None;
/// let _ = retry(Policy::default(), || Err::<(), _>("forbidden"))
///     .when(|error| *error == "busy")
///     .on_give_up(|_error, event| why = Some(event.reason()))
///     .run();
/// assert_eq!(why, Some(Reason::NotRetryable));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct GiveUpEvent<'a> {
    pub(crate) attempt: u32,
    pub(crate) policy: Option<&'a str>,
    pub(crate) message_id: Option<&'a str>,
    pub(crate) reason: Reason,
}

impl<'a> GiveUpEvent<'a> {
    /// The number of the attempt that failed, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The policy's name, if it has one.
    pub fn policy(&self) -> Option<&'a str> {
        self.policy
    }

    /// The id of the job, record or message, if it was a handler that failed.
    pub fn message_id(&self) -> Option<&'a str> {
        self.message_id
    }

    /// Why there will be no other attempt.
    pub fn reason(&self) -> Reason {
        self.reason
    }
}

/// Either event.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Event<'a> {
    Retry(RetryEvent<'a>),
    GiveUp(GiveUpEvent<'a>),
}
