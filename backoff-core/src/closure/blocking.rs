//! The loop of a blocking closure.

use std::future::poll_fn;
use std::ops::ControlFlow::{Break, Continue};
use std::task::{Context, Poll};

use super::steps::End;
use super::{Blocking, Hooks, Keep, Retry, Timer, Until};
use crate::call::blocking::{Step, drive};
use crate::call::{Call, PolicyOrName, Waited};
use crate::guards::Ticket;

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
    pub(super) fn run_and<R>(self, finish: impl Fn(End<T, E>) -> R) -> R {
        let name_hash = self.origin().name_hash();
        match self.origin().is_free_by_hash(name_hash) {
            true => self.drive(true, None, finish),
            false => self.pass_and(name_hash, finish),
        }
    }

    #[cold]
    #[inline(never)]
    fn pass_and<R>(self, name_hash: u64, finish: impl Fn(End<T, E>) -> R) -> R {
        let ticket = self.origin().pass_by_hash(name_hash);
        self.drive(false, ticket, finish)
    }

    #[inline(always)]
    fn drive<R>(
        mut self,
        is_free: bool,
        ticket: Option<Ticket>,
        finish: impl Fn(End<T, E>) -> R,
    ) -> R {
        drive(
            is_free,
            move || ticket,
            #[inline(always)]
            move |call, step| match step {
                Step::Admit => {
                    self.admit(call).map_or(Continue(Step::Attempt), |end| Break(finish(end)))
                }
                Step::Attempt => {
                    let outcome = {
                        let _marked = call.enter();
                        (self.operation.0)()
                    };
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
            call.sleep_unless(self.signal())
        } else {
            call.sleep(|wait| self.sleep.sleep(wait));
            Waited::InFull
        };
        self.end_wait(call, waited)
    }

    #[inline(always)]
    fn admit(&mut self, call: &mut Call) -> Option<End<T, E>> {
        while call.admit(&self.origin()) {
            let waited = call.sleep_in_line_unless(self.signal());
            if let Some(end) = self.end_wait(call, waited) {
                return Some(end);
            }
        }
        self.end_admission(call)
    }

    fn signal(&mut self) -> impl Future {
        poll_fn(
            |cx: &mut Context<'_>| {
                if self.hooks.is_cancelled(cx) { Poll::Ready(()) } else { Poll::Pending }
            },
        )
    }
}
