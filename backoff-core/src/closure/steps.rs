//! What the blocking and the async loop both do between attempts: they ask the options, and tell
//! the call.

use std::any::type_name;

use super::hooks::Hooks;
use super::values::{Keep, Until};
use super::{Retry, Returns};
use crate::call::{Attempt, Call, Origin, PolicyOrName, Refusal, Verdict};
use crate::error_text::ErrorText;
use crate::event::{Event, GiveUpEvent};
use crate::key::KeyText;

/// How a call ends. The event lacks the policy's name, which it would have to borrow.
pub(super) type End<T, E> = Result<T, (E, GiveUpEvent<'static>)>;

impl<P, O, T, E, H, S, U, K> Retry<P, O, H, S, U, K>
where
    P: PolicyOrName,
    O: Returns<Value = T, Error = E>,
    H: Hooks<E>,
    U: Until<T>,
    K: Keep<T, E>,
{
    #[inline]
    pub(super) fn origin(&self) -> Origin<'_> {
        Self::origin_of(&self.policy, self.hooks.key(), false)
    }

    /// The same from its parts, so that the hooks can be called while it is in use.
    #[inline]
    pub(super) fn origin_of<'a>(
        policy: &'a P,
        key: Option<&'a KeyText>,
        keeps_error: bool,
    ) -> Origin<'a> {
        Origin::new(type_name::<O::Function>(), policy, O::KIND)
            .ending_by(H::CAN_BE_REFUSED, keeps_error)
            .keyed(key)
    }

    /// Records an attempt's outcome. Unless that ends the call, a wait follows.
    #[inline]
    pub(super) fn finish(
        &mut self,
        call: &mut Call,
        attempt: Attempt,
        outcome: Result<T, E>,
    ) -> Option<End<T, E>> {
        match outcome {
            Ok(value) if self.until.holds(&value) => {
                call.succeed(attempt, || self.origin());
                Some(Ok(value))
            }
            failed => self.fail(call, attempt, failed),
        }
    }

    #[cold]
    fn fail(
        &mut self,
        call: &mut Call,
        attempt: Attempt,
        failed: Result<T, E>,
    ) -> Option<End<T, E>> {
        self.apply_seed(call);
        let key = self.hooks.key().copied();
        let (origin, hooks) = (Self::origin_of(&self.policy, key.as_ref(), false), &mut self.hooks);
        let event = match &failed {
            Ok(_) => call.fail(attempt, &origin, Verdict::ON_VALUE, ErrorText::None),
            Err(error) => {
                let retryable = hooks.when(error);
                let is_busy = hooks.busy_when(error).unwrap_or(retryable);
                let hint = if retryable || is_busy { hooks.retry_after(error) } else { None };
                let is_down = hooks.down_when(error).unwrap_or(retryable);
                let verdict = Verdict::new(retryable, is_down, hint).busy(is_busy);
                let event = call.fail(
                    attempt,
                    &origin,
                    verdict,
                    hooks.text(error).unwrap_or(ErrorText::None),
                );
                hooks.tell(error, &event);
                event
            }
        };
        match event {
            Event::GiveUp(event) => Some(end(failed, event)),
            Event::Retry(_) => {
                self.kept.keep(failed);
                None
            }
        }
    }

    /// Whether an attempt that has run past its timeout is to be dropped.
    pub(super) fn ends_overdue(&mut self, call: &mut Call, attempt: &mut Attempt) -> bool {
        self.apply_seed(call);
        H::HAS_TIMEOUT_ERROR || call.abandon(attempt, &self.origin(), H::HAS_WHEN)
    }

    /// Applies `seed`, before the call's first decision.
    fn apply_seed(&mut self, call: &mut Call) {
        if let Some(seed) = self.hooks.take_seed() {
            call.seed(O::KIND, seed);
        }
    }

    /// Passes the attempt on, or ends the call if there is to be none.
    pub(super) fn end_admission(
        &mut self,
        call: &mut Call,
        admitted: Result<Attempt, Refusal>,
    ) -> Result<Attempt, End<T, E>> {
        self.hooks.end_wait();
        let kept = self.kept.take();
        admitted.map_err(|refusal| {
            let made = || self.hooks.refusal_error(refusal.open).map(Err);
            let failed = kept
                .filter(|_| refusal.is_cancelled)
                .or_else(made)
                .expect("it said that it had an error");
            let (key, error) = (self.hooks.key().copied(), failed.as_ref().err());
            let text = error.and_then(|error| self.hooks.text(error)).unwrap_or(ErrorText::None);
            let event =
                call.give_up(refusal, &Self::origin_of(&self.policy, key.as_ref(), false), text);
            error.into_iter().for_each(|error| self.hooks.tell(error, &Event::GiveUp(event)));
            end(failed, event)
        })
    }
}

fn end<T, E>(failed: Result<T, E>, event: GiveUpEvent<'_>) -> End<T, E> {
    failed.map_err(|error| (error, GiveUpEvent { policy: None, message_id: None, ..event }))
}
