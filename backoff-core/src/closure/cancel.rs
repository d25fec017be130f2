//! What `cancel` takes, and what it cannot go with.

use std::pin::Pin;
use std::task::Context;

use super::DefaultSleep;
use super::hooks::Hook;

/// A future, or a closure that makes one for each wait. This trait is sealed.
///
/// `Form` tells the two apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "`cancel` takes a future, or a closure that makes one, not `{Self}`",
    label = "write one that is ready when the call should stop, such as `token.cancelled()`"
)]
pub trait Signal<Form>: Source<Form> {}

#[diagnostic::do_not_recommend]
impl<Form, S: Source<Form>> Signal<Form> for S {}

pub trait Source<Form>: Sized {
    type Future: Future;

    /// Whether a future lasts for one wait only.
    const IS_FOR_ONE_WAIT: bool;

    /// The next future. A source that has no more leaves `None` behind.
    fn next(source: &mut Option<Self>) -> Option<Self::Future>;
}

#[derive(Debug)]
pub enum AFuture {}

impl<F: IntoFuture> Source<AFuture> for F {
    type Future = F::IntoFuture;
    const IS_FOR_ONE_WAIT: bool = false;

    fn next(source: &mut Option<Self>) -> Option<Self::Future> {
        source.take().map(F::into_future)
    }
}

#[derive(Debug)]
pub enum AClosure {}

impl<C: FnMut() -> F, F: IntoFuture> Source<AClosure> for C {
    type Future = F::IntoFuture;
    const IS_FOR_ONE_WAIT: bool = true;

    fn next(source: &mut Option<Self>) -> Option<Self::Future> {
        source.as_mut().map(|make| make().into_future())
    }
}

/// The hook of `cancel`. Its future is boxed at the first wait, so a first-try success allocates nothing.
pub(super) struct Cancel<S, F> {
    source: Option<S>,
    next: fn(&mut Option<S>) -> Option<F>,
    is_for_one_wait: bool,
    future: Option<Pin<Box<F>>>,
    /// A call that had no error to return goes on, and must not poll a finished future.
    has_come: bool,
}

impl<S, F> Cancel<S, F> {
    pub(super) fn new<Form>(source: S) -> Self
    where
        S: Source<Form, Future = F>,
    {
        Self {
            source: Some(source),
            next: S::next,
            is_for_one_wait: S::IS_FOR_ONE_WAIT,
            future: None,
            has_come: false,
        }
    }
}

impl<E, S, F: Future> Hook<E> for Cancel<S, F> {
    fn is_cancelled(&mut self, cx: &mut Context<'_>) -> bool {
        if self.future.is_none() {
            self.future = (self.next)(&mut self.source).map(Box::pin);
        }
        self.has_come = self.has_come
            || self.future.as_mut().is_some_and(|future| future.as_mut().poll(cx).is_ready());
        self.has_come
    }

    fn end_wait(&mut self) {
        if self.is_for_one_wait {
            self.future = None;
        }
    }
}

/// Implemented by what a blocking call has until it is given `sleep`, or `cancel`.
#[diagnostic::on_unimplemented(
    message = "a blocking call cannot have both `cancel` and `sleep`",
    label = "nothing can end your own `sleep` early; remove one of the two"
)]
pub trait NotGiven {}

#[diagnostic::do_not_recommend]
impl NotGiven for () {}

#[diagnostic::do_not_recommend]
impl NotGiven for DefaultSleep {}
