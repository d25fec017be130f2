//! The loop of a blocking call.
//!
//! Only the first attempt is inlined into the caller. Were the loop there too, every call would
//! save and restore the registers that the failure path uses.

use super::Call;

/// What the loop asks of its caller. One closure does all of it, because the body and the
/// options may each need the same `&mut` argument.
#[derive(Debug)]
pub enum Step<'a, E> {
    /// Run the body once.
    Attempt,
    /// Report this failure to the call and, if it is to be retried, wait.
    Recover(&'a mut Call, &'a E),
    /// Begin a call whose policy needs work before the first attempt.
    Start,
}

/// The answer to a [`Step`].
#[derive(Debug)]
#[allow(missing_docs)]
#[repr(u8)] // A tag of its own is folded away. One hidden in the `Result` is tested at run time.
pub enum Stepped<T, E> {
    Attempted(Result<T, E>),
    Waited,
    GaveUp,
    Started(Call),
}

/// Makes attempts until one succeeds or the call gives up. An `idle` call skips [`Step::Start`].
#[inline(always)]
pub fn drive<T, E>(idle: bool, mut step: impl FnMut(Step<'_, E>) -> Stepped<T, E>) -> Result<T, E> {
    if !idle {
        return keep_trying(None, step);
    }
    match step(Step::Attempt) {
        Stepped::Attempted(Ok(value)) => Ok(value),
        Stepped::Attempted(Err(error)) => keep_trying(Some(error), step),
        _ => keep_trying(None, step),
    }
}

#[cold]
#[inline(never)]
fn keep_trying<T, E>(
    mut failed: Option<E>,
    mut step: impl FnMut(Step<'_, E>) -> Stepped<T, E>,
) -> Result<T, E> {
    let mut call = Call::idle();
    if failed.is_none()
        && let Stepped::Started(started) = step(Step::Start)
    {
        call = started;
    }
    loop {
        if let Some(error) = failed.take()
            && let Stepped::GaveUp = step(Step::Recover(&mut call, &error))
        {
            return Err(error);
        }
        match step(Step::Attempt) {
            Stepped::Attempted(Ok(value)) => return Ok(value),
            Stepped::Attempted(Err(error)) => failed = Some(error),
            _ => {}
        }
    }
}
