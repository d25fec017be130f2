//! The loop of a blocking call.
//!
//! Only the first attempt is inlined into the caller. Were the loop there too, every call would
//! save and restore the registers that the failure path uses.

use std::ops::ControlFlow;

use super::Call;
use crate::guards::Ticket;

/// What a blocking call does next. One closure takes every step, because the body and the options
/// may each need the same `&mut` argument.
#[derive(Debug)]
pub enum Step<F> {
    /// Have the next attempt admitted.
    Admit,
    /// Run the body once.
    Attempt,
    /// Record what the attempt failed with and, if it is to be retried, wait.
    Recover(F),
}

/// Takes steps until one ends the call. `pass` is asked for a ticket unless the first attempt `is_free`.
#[inline(always)]
pub fn drive<F, R>(
    is_free: bool,
    pass: impl Fn() -> Option<Ticket>,
    take: impl FnMut(&mut Call, Step<F>) -> ControlFlow<R, Step<F>>,
) -> R {
    if is_free { first_attempt(Call::new(), take) } else { begin(pass, take) }
}

/// For a first attempt that has a budget to fill, a breaker to pass, or a time to note.
#[cold]
#[inline(never)]
fn begin<F, R>(
    pass: impl Fn() -> Option<Ticket>,
    take: impl FnMut(&mut Call, Step<F>) -> ControlFlow<R, Step<F>>,
) -> R {
    match pass() {
        Some(ticket) => first_attempt(Call::passed(ticket), take),
        None => go_on(Step::Admit, take, Call::new()),
    }
}

#[inline(always)]
fn first_attempt<F, R>(
    mut call: Call,
    mut take: impl FnMut(&mut Call, Step<F>) -> ControlFlow<R, Step<F>>,
) -> R {
    match take(&mut call, Step::Attempt) {
        ControlFlow::Break(end) => end,
        ControlFlow::Continue(next) => go_on(next, take, call),
    }
}

#[cold]
#[inline(never)]
fn go_on<F, R>(
    mut step: Step<F>,
    mut take: impl FnMut(&mut Call, Step<F>) -> ControlFlow<R, Step<F>>,
    mut call: Call,
) -> R {
    loop {
        match take(&mut call, step) {
            ControlFlow::Break(end) => return end,
            ControlFlow::Continue(next) => step = next,
        }
    }
}
