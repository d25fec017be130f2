//! Keeps a panic in a user's code from ending the consumer.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::HandlerError;
use crate::call::caller;
use crate::telemetry;

/// Runs a user's hook. A panic in it must not cost the message.
pub(super) fn contain<R>(hook: impl FnOnce() -> R) -> Option<R> {
    let outcome = catch_unwind(AssertUnwindSafe(hook));
    outcome.map_err(|_| telemetry::warn(&"a hook of a message handler panicked")).ok()
}

/// Runs part of a handler. A panic in it is a failed attempt, and no `Caller` is waiting for it.
pub(super) fn isolate<R, E>(part: impl FnOnce() -> R) -> Result<R, HandlerError<E>> {
    caller::outside(|| catch_unwind(AssertUnwindSafe(part))).map_err(panicked)
}

fn panicked<E>(payload: Box<dyn Any + Send>) -> HandlerError<E> {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    HandlerError::Panicked(text.or(payload.downcast_ref().copied()).unwrap_or_default().to_owned())
}
