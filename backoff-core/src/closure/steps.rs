//! What the blocking and the async loop both do between attempts: they ask the options, and tell
//! the call.

use std::any::type_name;

use super::hooks::Hooks;
use super::values::{Keep, Until};
use super::{Retry, Returns};
use crate::call::{Call, Origin, PolicyOrName, Verdict, Waited};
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
        Self::origin_of(&self.policy, self.hooks.key())
    }

    /// The same from its parts, so that the hooks can be called while it is in use.
    #[inline]
    fn origin_of<'a>(policy: &'a P, key: Option<&'a KeyText>) -> Origin<'a> {
        Origin::new(type_name::<O::Function>(), policy, O::KIND)
            .refusable(H::CAN_BE_REFUSED)
            .keyed(key)
    }

    /// The value of an attempt that succeeded, or else its outcome again.
    #[inline]
    pub(super) fn check(
        &mut self,
        call: &mut Call,
        outcome: Result<T, E>,
    ) -> Result<T, Result<T, E>> {
        match outcome {
            Ok(value) if self.until.holds(&value) => {
                call.succeed(|| self.origin());
                Ok(value)
            }
            failed => Err(failed),
        }
    }

    /// Records a failed attempt. Unless that ends the call, a wait follows.
    #[inline]
    pub(super) fn fail(&mut self, call: &mut Call, failed: Result<T, E>) -> Option<End<T, E>> {
        self.apply_seed(call);
        let key = self.hooks.key().copied();
        let (origin, hooks) = (Self::origin_of(&self.policy, key.as_ref()), &mut self.hooks);
        let event = match &failed {
            Ok(_) => call.fail_on_value(&origin),
            Err(error) => {
                let retryable = hooks.when(error);
                let hint = if retryable { hooks.retry_after(error) } else { None };
                let verdict = Verdict::new(retryable, hooks.down_when(error).unwrap_or(retryable));
                let text = hooks.text(error).unwrap_or(ErrorText::None);
                let event = call.fail(&origin, verdict, hint, text);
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
    pub(super) fn ends_overdue(&mut self, call: &mut Call) -> bool {
        self.apply_seed(call);
        H::HAS_TIMEOUT_ERROR || call.abandon(&self.origin(), H::HAS_WHEN)
    }

    /// Applies `seed`, before the call's first decision.
    #[inline]
    fn apply_seed(&mut self, call: &mut Call) {
        if let Some(seed) = self.hooks.take_seed() {
            call.seed(O::KIND, seed);
        }
    }

    /// Ends a wait. If it was cancelled, that ends the call with what was kept, if anything was.
    #[inline]
    pub(super) fn end_wait(&mut self, call: &mut Call, waited: Waited) -> Option<End<T, E>> {
        self.hooks.end_wait();
        if waited != Waited::Cancelled {
            return None;
        }
        let Some(failed) = self.kept.take() else {
            call.end_wait_without_error(waited);
            return None;
        };
        Some(self.give_up(failed, |origin, text| call.cancel(origin, text)))
    }

    /// Follows an admission that left no wait. If the call was refused, that ends it.
    #[inline]
    pub(super) fn end_admission(&mut self, call: &mut Call) -> Option<End<T, E>> {
        self.kept.take();
        let open = if H::CAN_BE_REFUSED { call.refusal()? } else { return None };
        let error = self.hooks.refusal_error(open)?;
        Some(self.give_up(Err(error), |origin, text| call.refuse(origin, text)))
    }

    /// Ends the call between two attempts. `report` gives the event.
    #[cold]
    fn give_up(
        &mut self,
        failed: Result<T, E>,
        report: impl for<'a> FnOnce(&Origin<'a>, ErrorText<'_>) -> GiveUpEvent<'a>,
    ) -> End<T, E> {
        let (key, error) = (self.hooks.key().copied(), failed.as_ref().err());
        let text = error.and_then(|error| self.hooks.text(error));
        let event =
            report(&Self::origin_of(&self.policy, key.as_ref()), text.unwrap_or(ErrorText::None));
        if let Some(error) = error {
            self.hooks.tell(error, &Event::GiveUp(event));
        }
        end(failed, event)
    }
}

fn end<T, E>(failed: Result<T, E>, event: GiveUpEvent<'_>) -> End<T, E> {
    failed.map_err(|error| (error, GiveUpEvent { policy: None, message_id: None, ..event }))
}
