//! Helpers that exist only to make the code that `#[retry]` writes type-check well.

#![allow(missing_docs, missing_debug_implementations)]

use std::error::Error;
use std::fmt::{Debug, Display};
use std::marker::PhantomData;
use std::ops::Deref;
pub use std::thread::sleep as sleep_on_thread;

use crate::call::TimedOut;
use crate::error_text::ErrorText;
use crate::guards::BreakerOpen;

/// Implemented by `Result` alone, to explain why anything else is refused.
#[diagnostic::on_unimplemented(
    message = "`#[retry]` needs a function that returns `Result`, not `{Self}`",
    label = "expected a `Result`",
    note = "to retry on a value, wrap it in `Ok` and write `until = |value| …`"
)]
pub trait IsResult<T, E> {
    fn into_result(self) -> Result<T, E>;
    fn from_result(result: Result<T, E>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E> IsResult<T, E> for Result<T, E> {
    #[inline(always)]
    fn into_result(self) -> Self {
        self
    }

    #[inline(always)]
    fn from_result(result: Self) -> Self {
        result
    }
}

#[diagnostic::on_unimplemented(
    message = "`timeout` needs an error to return, and `{Self}` has no `From<TimedOut>`",
    label = "add `on_timeout = || …`, or implement `From<backoff_core::TimedOut>`"
)]
pub trait FromTimedOut {
    fn timed_out() -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<TimedOut>> FromTimedOut for E {
    fn timed_out() -> Self {
        TimedOut.into()
    }
}

#[diagnostic::on_unimplemented(
    message = "`breaker` needs an error for a call that it refuses, and `{Self}` has no `From<BreakerOpen>`",
    label = "add `on_open = |open| …`, or implement `From<backoff_core::BreakerOpen>`"
)]
pub trait FromBreakerOpen {
    fn refused(open: BreakerOpen) -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<BreakerOpen>> FromBreakerOpen for E {
    fn refused(open: BreakerOpen) -> Self {
        open.into()
    }
}

/// Stands for `R`, the result of an attempt, so that the makers below can be asked about its error.
///
/// The declared type may have an `impl Trait`, which only the body fills in. So the body's result goes
/// through one of the two methods here, and a maker is asked only after that.
pub struct Output<R>(PhantomData<fn() -> R>);

impl<R> Output<R> {
    pub const NEW: Self = Self(PhantomData);

    #[inline(always)]
    pub fn is_value(&self, result: R) -> R {
        result
    }

    #[inline(always)]
    pub fn is_future<F: Future<Output = R>>(&self, attempt: F) -> F {
        attempt
    }
}

/// Writes a trait that finds `From` for an error without a bound. Method lookup on `&&Output` tries the
/// first impl, and takes the second if that one's bound does not hold.
macro_rules! maker {
    ($name:ident::$method:ident from $cause:ty) => {
        pub trait $name<R> {
            #[inline(always)]
            fn $method(&self) -> Option<fn($cause) -> R> {
                None
            }
        }

        impl<T, E: From<$cause>> $name<Result<T, E>> for &Output<Result<T, E>> {
            #[inline(always)]
            fn $method(&self) -> Option<fn($cause) -> Result<T, E>> {
                Some(|cause| Err(cause.into()))
            }
        }

        impl<R> $name<R> for Output<R> {}
    };
}

maker!(TimeoutMaker::timeout_maker from TimedOut);
maker!(RefusalMaker::refusal_maker from BreakerOpen);

/// The result of a call that a breaker has refused, which it does only to one that has a maker.
pub fn made<R>(maker: Option<fn(BreakerOpen) -> R>, open: BreakerOpen) -> R {
    maker.expect("the call said that it could be refused")(open)
}

/// The error of such a result.
pub fn error_of<T, E>(refused: Result<T, E>) -> E {
    refused.err().expect("a refusal is an error")
}

/// Calls `on_open`, whose parameter then needs no annotation.
#[inline(always)]
pub fn on_open<R>(open: BreakerOpen, f: impl FnOnce(BreakerOpen) -> R) -> R {
    f(open)
}

/// The future that `cancel` takes, to explain why anything else is refused.
#[diagnostic::on_unimplemented(
    message = "`cancel` takes a future, not `{Self}`",
    label = "write one that is ready when the call should stop, such as `token.cancelled()`"
)]
pub trait Signal<F> {
    fn into_signal(self) -> F;
}

#[diagnostic::do_not_recommend]
impl<I: IntoFuture<IntoFuture = F>, F> Signal<F> for I {
    fn into_signal(self) -> F {
        self.into_future()
    }
}

/// Runs one blocking attempt. As `FnOnce`, the closure may return borrows of what it captures.
#[inline(always)]
pub fn attempt<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Calls a closure whose parameter types are then known, so that it needs no annotations.
#[inline(always)]
pub fn call1<'a, A: ?Sized, R>(a: &'a A, f: impl FnOnce(&'a A) -> R) -> R {
    f(a)
}

#[inline(always)]
pub fn call2<'a, A, B, R>(a: &'a A, b: &'a B, f: impl FnOnce(&'a A, &'a B) -> R) -> R {
    f(a, b)
}

/// Finds an error's text without a bound. Method lookup on `&&&&&Probe(error)` tries the impls
/// below in turn, and takes the first whose bound holds.
pub struct Probe<'a, E>(pub &'a E);

pub trait ErrorTextOf<'a> {
    fn error_text(&self) -> ErrorText<'a>;
}

impl<'a, E: Error> ErrorTextOf<'a> for &&&&Probe<'a, E> {
    fn error_text(&self) -> ErrorText<'a> {
        ErrorText::caused(self.0, self.0.source())
    }
}

/// A boxed error, or anyhow's, is no `Error` itself but points to one.
impl<'a, E: Display + Deref<Target: Error>> ErrorTextOf<'a> for &&&Probe<'a, E> {
    fn error_text(&self) -> ErrorText<'a> {
        ErrorText::caused(self.0, E::deref(self.0).source())
    }
}

impl<'a, E: Display> ErrorTextOf<'a> for &&Probe<'a, E> {
    fn error_text(&self) -> ErrorText<'a> {
        ErrorText::Display(self.0)
    }
}

impl<'a, E: Debug> ErrorTextOf<'a> for &Probe<'a, E> {
    fn error_text(&self) -> ErrorText<'a> {
        ErrorText::Debug(self.0)
    }
}

impl<'a, E> ErrorTextOf<'a> for Probe<'a, E> {
    fn error_text(&self) -> ErrorText<'a> {
        ErrorText::None
    }
}

/// Writes an attempt's closure or block for a function whose result may borrow a `&mut` argument.
///
/// Only the borrow checker knows whether that is allowed, and its error cannot be given a note. But
/// it does say in which macro the closure or block was written, so this one's name is the advice.
#[doc(hidden)]
#[macro_export]
macro_rules! __return_an_index_or_an_owned_value_and_borrow_outside_the_retried_function {
    (async $block:block) => { async $block };
    // As a `block`, the user's braces would take the closure's span out of this macro.
    (|| -> $output:ty, $block:tt) => { || -> $output $block };
}
