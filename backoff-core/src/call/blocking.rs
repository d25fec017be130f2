//! The loop of a blocking call.
//!
//! Only the first attempt is inlined into the caller. Were the loop there too, every call would
//! save and restore the registers that the failure path uses.

use std::ops::ControlFlow;

use super::Call;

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

/// Takes steps until one ends the call.
#[inline(always)]
pub fn drive<F, R>(
    needs_admission: bool,
    mut take: impl FnMut(&mut Call, Step<F>) -> ControlFlow<R, Step<F>>,
) -> R {
    if needs_admission {
        return go_on(Step::Admit, take);
    }
    match take(&mut Call::new(), Step::Attempt) {
        ControlFlow::Break(end) => end,
        ControlFlow::Continue(next) => go_on(next, take),
    }
}

#[cold]
#[inline(never)]
fn go_on<F, R>(
    mut step: Step<F>,
    mut take: impl FnMut(&mut Call, Step<F>) -> ControlFlow<R, Step<F>>,
) -> R {
    let mut call = Call::new();
    loop {
        match take(&mut call, step) {
            ControlFlow::Break(end) => return end,
            ControlFlow::Continue(next) => step = next,
        }
    }
}
