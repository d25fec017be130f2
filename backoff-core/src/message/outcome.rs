//! What a consumer is told of an attempt at a message.

use std::fmt::Display;
use std::time::Duration;

use super::HandlerError;
use super::panics::contain;
use crate::destination::Evidence;
use crate::machine::State;
use crate::reason::Reason;
use crate::secrets::without_secrets;

/// What is to become of a message after an attempt.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Handled<E> {
    Done,
    /// Keep `state` with the message, and hand it over again after `wait`.
    Retry {
        wait: Duration,
        state: State,
    },
    /// Store a dead letter, and only then call [`gave_up`](super::Handler::gave_up).
    GiveUp(GiveUp<E>),
}

/// Why a message is to be a dead letter.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct GiveUp<E> {
    pub attempts: u32,
    pub reason: Reason,
    /// The error's text, cut to a length that fits a header.
    pub text: String,
    pub(super) error: HandlerError<E>,
}

impl<E: Display> GiveUp<E> {
    /// `attempts` counts those that were made.
    pub fn new(attempts: u32, reason: Reason, error: HandlerError<E>) -> Self {
        Self { attempts, reason, text: describe(&error, None), error }
    }
}

/// One attempt, as a consumer with breakers is told it.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Outcome<E> {
    pub handled: Handled<E>,
    /// The error's text, cut as in [`GiveUp`], if the message is to be retried.
    pub error: String,
    /// Whether the destination has answered, with a success or with an error that shows it to be up.
    pub is_answered: bool,
    /// For a store's breaker.
    pub evidence: Option<Evidence>,
}

impl<E> From<Handled<E>> for Outcome<E> {
    fn from(handled: Handled<E>) -> Self {
        Self { handled, error: String::new(), is_answered: false, evidence: None }
    }
}

/// The error's text, or its `chain` of causes if it has one, as it is stored: without secrets, and cut to
/// a length that fits a header.
pub(super) fn describe(error: &dyn Display, chain: Option<String>) -> String {
    const LONGEST_TEXT: usize = 1000;
    let text = chain.or_else(|| contain(|| format!("{error:#}"))).unwrap_or_default();
    without_secrets(&text).chars().take(LONGEST_TEXT).collect()
}
