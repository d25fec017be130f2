//! The loop of a blocking closure.

use std::future::poll_fn;
use std::task::Poll;

use super::steps::End;
use super::{Blocking, Hooks, Keep, Retry, Timer, Until};
use crate::call::{Attempt, Call, PolicyOrName};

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
        self.run_to_end().map_err(|(error, _)| error)
    }

    #[inline]
    pub(super) fn run_to_end(mut self) -> End<T, E> {
        let (mut call, mut next) = (Call::new(), self.origin().shortcut());
        loop {
            if let Some(mut attempt) = next {
                let outcome = {
                    let _inside = attempt.enter();
                    (self.operation.0)()
                };
                if let Some(end) = self.finish(&mut call, attempt, outcome) {
                    return end;
                }
                self.wait(&mut call);
            }
            match self.admit(&mut call) {
                Ok(attempt) => next = Some(attempt),
                Err(end) => return end,
            }
        }
    }

    fn wait(&mut self, call: &mut Call) {
        if K::CAN_CANCEL {
            call.sleep_unless(signal(&mut self.hooks));
        } else {
            call.sleep(|wait| self.sleep.sleep(wait));
        }
        self.hooks.end_wait();
    }

    fn admit(&mut self, call: &mut Call) -> Result<Attempt, End<T, E>> {
        let key = self.hooks.key().copied();
        let origin = Self::origin_of(&self.policy, key.as_ref(), self.kept.has_outcome());
        let admitted = call.admit_blocking(&origin, signal(&mut self.hooks));
        self.end_admission(call, admitted)
    }
}

fn signal<E>(hooks: &mut impl Hooks<E>) -> impl Future {
    poll_fn(|cx| if hooks.is_cancelled(cx) { Poll::Ready(()) } else { Poll::Pending })
}
