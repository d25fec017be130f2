//! The options of a [`Retry`](super::Retry), chained in one type parameter.

use std::error::Error;
use std::fmt::Display;
use std::task::Context;
use std::time::Duration;

use crate::error_text::ErrorText;
use crate::event::{Event, GiveUpEvent, RetryEvent};
use crate::guards::BreakerOpen;
use crate::key::KeyText;

/// The options that have been given to a [`Retry`](super::Retry). This trait is sealed.
pub trait Hooks<E>: Hook<E> {}

impl<E, H: Hook<E>> Hooks<E> for H {}

/// Each option overrides what it needs, and a pair asks both of its halves.
pub trait Hook<E> {
    const HAS_WHEN: bool = false;
    const HAS_TIMEOUT_ERROR: bool = false;
    const CAN_BE_REFUSED: bool = false;

    fn when(&mut self, _: &E) -> bool {
        true
    }
    fn retry_after(&mut self, _: &E) -> Option<Duration> {
        None
    }
    fn tell(&mut self, _: &E, _: &Event<'_>) {}
    fn timeout_error(&mut self) -> Option<E> {
        None
    }
    fn text<'e>(&self, _: &'e E) -> Option<ErrorText<'e>> {
        None
    }
    fn take_seed(&mut self) -> Option<u64> {
        None
    }
    fn key(&self) -> Option<&KeyText> {
        None
    }
    fn down_when(&mut self, _: &E) -> Option<bool> {
        None
    }
    fn busy_when(&mut self, _: &E) -> Option<bool> {
        None
    }
    fn refusal_error(&mut self, _: BreakerOpen) -> Option<E> {
        None
    }
    fn is_cancelled(&mut self, _: &mut Context<'_>) -> bool {
        false
    }
    fn end_wait(&mut self) {}
}

impl<E> Hook<E> for () {}

impl<E, A: Hook<E>, B: Hook<E>> Hook<E> for (A, B) {
    const HAS_WHEN: bool = A::HAS_WHEN || B::HAS_WHEN;
    const HAS_TIMEOUT_ERROR: bool = A::HAS_TIMEOUT_ERROR || B::HAS_TIMEOUT_ERROR;
    const CAN_BE_REFUSED: bool = A::CAN_BE_REFUSED || B::CAN_BE_REFUSED;

    fn when(&mut self, error: &E) -> bool {
        self.0.when(error) && self.1.when(error)
    }
    fn retry_after(&mut self, error: &E) -> Option<Duration> {
        self.0.retry_after(error).max(self.1.retry_after(error))
    }
    fn tell(&mut self, error: &E, event: &Event<'_>) {
        self.0.tell(error, event);
        self.1.tell(error, event);
    }
    fn timeout_error(&mut self) -> Option<E> {
        self.1.timeout_error().or_else(|| self.0.timeout_error())
    }
    fn text<'e>(&self, error: &'e E) -> Option<ErrorText<'e>> {
        match self.0.text(error) {
            caused @ Some(ErrorText::Caused(..)) => caused,
            plain => self.1.text(error).or(plain),
        }
    }
    fn take_seed(&mut self) -> Option<u64> {
        self.1.take_seed().or(self.0.take_seed())
    }
    #[inline]
    fn key(&self) -> Option<&KeyText> {
        self.1.key().or(self.0.key())
    }
    fn down_when(&mut self, error: &E) -> Option<bool> {
        both([self.0.down_when(error), self.1.down_when(error)])
    }
    fn busy_when(&mut self, error: &E) -> Option<bool> {
        both([self.0.busy_when(error), self.1.busy_when(error)])
    }
    fn refusal_error(&mut self, open: BreakerOpen) -> Option<E> {
        self.1.refusal_error(open).or_else(|| self.0.refusal_error(open))
    }
    fn is_cancelled(&mut self, cx: &mut Context<'_>) -> bool {
        self.0.is_cancelled(cx) || self.1.is_cancelled(cx)
    }
    fn end_wait(&mut self) {
        self.0.end_wait();
        self.1.end_wait();
    }
}

/// Whether all the answers that were given are yes, if any was.
fn both(answers: [Option<bool>; 2]) -> Option<bool> {
    answers.into_iter().flatten().reduce(|one, other| one && other)
}

pub(super) struct When<F>(pub(super) F);
impl<E, F: FnMut(&E) -> bool> Hook<E> for When<F> {
    const HAS_WHEN: bool = true;

    fn when(&mut self, error: &E) -> bool {
        (self.0)(error)
    }
}

pub(super) struct RetryAfter<F>(pub(super) F);
impl<E, F: FnMut(&E) -> Option<Duration>> Hook<E> for RetryAfter<F> {
    fn retry_after(&mut self, error: &E) -> Option<Duration> {
        (self.0)(error)
    }
}

pub(super) struct OnRetry<F>(pub(super) F);
impl<E, F: FnMut(&E, &RetryEvent<'_>)> Hook<E> for OnRetry<F> {
    fn tell(&mut self, error: &E, event: &Event<'_>) {
        if let Event::Retry(event) = event {
            (self.0)(error, event);
        }
    }
}

pub(super) struct OnGiveUp<F>(pub(super) F);
impl<E, F: FnMut(&E, &GiveUpEvent<'_>)> Hook<E> for OnGiveUp<F> {
    fn tell(&mut self, error: &E, event: &Event<'_>) {
        if let Event::GiveUp(event) = event {
            (self.0)(error, event);
        }
    }
}

pub(super) struct OnTimeout<F>(pub(super) F);
impl<E, F: FnMut() -> E> Hook<E> for OnTimeout<F> {
    const HAS_TIMEOUT_ERROR: bool = true;

    fn timeout_error(&mut self) -> Option<E> {
        Some((self.0)())
    }
}

impl<E> Hook<E> for KeyText {
    #[inline]
    fn key(&self) -> Option<&KeyText> {
        Some(self)
    }
}

pub(super) struct DownWhen<F>(pub(super) F);
impl<E, F: FnMut(&E) -> bool> Hook<E> for DownWhen<F> {
    fn down_when(&mut self, error: &E) -> Option<bool> {
        Some((self.0)(error))
    }
}

pub(super) struct BusyWhen<F>(pub(super) F);
impl<E, F: FnMut(&E) -> bool> Hook<E> for BusyWhen<F> {
    fn busy_when(&mut self, error: &E) -> Option<bool> {
        Some((self.0)(error))
    }
}

pub(super) struct OnOpen<F>(pub(super) F);
impl<E, F: FnMut(BreakerOpen) -> E> Hook<E> for OnOpen<F> {
    const CAN_BE_REFUSED: bool = true;

    fn refusal_error(&mut self, open: BreakerOpen) -> Option<E> {
        Some((self.0)(open))
    }
}

pub(super) struct TraceErrors;
impl<E: Display> Hook<E> for TraceErrors {
    fn text<'e>(&self, error: &'e E) -> Option<ErrorText<'e>> {
        Some(ErrorText::Display(error))
    }
}

pub(super) struct Causes<F>(pub(super) F);
impl<E: Display, F: Fn(&E) -> Option<&(dyn Error + 'static)>> Hook<E> for Causes<F> {
    fn text<'e>(&self, error: &'e E) -> Option<ErrorText<'e>> {
        Some(ErrorText::caused(error, (self.0)(error)))
    }
}

pub(super) struct Seed(pub(super) Option<u64>);
impl<E> Hook<E> for Seed {
    fn take_seed(&mut self) -> Option<u64> {
        self.0.take()
    }
}
