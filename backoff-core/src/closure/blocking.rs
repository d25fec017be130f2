//! The loop of a blocking closure.

use std::future::poll_fn;
use std::ops::ControlFlow::{Break, Continue};
use std::task::{Context, Poll};

use super::steps::End;
use super::{Blocking, Hooks, Keep, Retry, Timer, Until};
use crate::call::blocking::{Step, drive};
use crate::call::{Call, PolicyOrName, Waited};

impl<P, F, T, E, H, S, U, K> Retry<P, Blocking<F>, H, S, U, K>
where
    P: PolicyOrName,
    F: FnMut() -> Result<T, E>,
    H: Hooks<E>,
    S: Timer<Blocking<F>, Sleep = ()>,
    U: Until<T>,
    K: Keep<T, E>,
{
    /// Calls the operation until it succeeds or the policy stops.
    ///
    /// # Errors
    ///
    /// The last attempt's error, unchanged.
    #[inline]
    pub fn run(self) -> Result<T, E> {
        self.run_and(|end| end.map_err(|(error, _)| error))
    }

    /// Runs the call, and gives what `finish` makes of its end.
    #[inline]
    pub(super) fn run_and<R>(mut self, finish: impl Fn(End<T, E>) -> R) -> R {
        drive(
            Self::origin(&self.policy).needs_admission(),
            #[inline(always)]
            move |call, step| match step {
                Step::Admit => {
                    call.admit(&Self::origin(&self.policy));
                    Continue(Step::Attempt)
                }
                Step::Attempt => {
                    let outcome = (self.operation.0)();
                    match self.check(call, outcome) {
                        Ok(value) => Break(finish(Ok(value))),
                        Err(failed) => Continue(Step::Recover(failed)),
                    }
                }
                Step::Recover(failed) => {
                    match self.fail(call, failed).or_else(|| self.wait(call)) {
                        Some(end) => Break(finish(end)),
                        None => Continue(Step::Admit),
                    }
                }
            },
        )
    }

    fn wait(&mut self, call: &mut Call) -> Option<End<T, E>> {
        let waited = if K::CAN_CANCEL {
            let signal = |cx: &mut Context<'_>| {
                if self.hooks.is_cancelled(cx) { Poll::Ready(()) } else { Poll::Pending }
            };
            call.sleep_unless(poll_fn(signal))
        } else {
            call.sleep(|wait| self.sleep.sleep(wait));
            Waited::InFull
        };
        self.end_wait(call, waited)
    }
}
