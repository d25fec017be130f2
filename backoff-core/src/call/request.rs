//! What a call needs whose attempts are HTTP requests, which cannot all be sent again.

use std::fmt::Display;
use std::time::Duration;

use super::{BreakerOpen, Call, Chosen, Origin, Verdict};
use crate::error_text::ErrorText;
use crate::event::{Event, GiveUpEvent};
use crate::kind::Kind;
use crate::machine::Failure;
use crate::reason::Reason;

/// What is known of a request that has failed.
#[derive(Clone, Copy, Debug)]
pub struct FailedRequest {
    /// Whether another attempt could help.
    pub is_retryable: bool,
    /// `None` if the failure says nothing of the destination.
    pub is_down: Option<bool>,
    /// The server's hint.
    pub retry_after: Option<Duration>,
    /// Whether that is only worked out from a rate limit. If so, it is ignored where it would end the call.
    pub hint_is_estimate: bool,
    /// Why it may not be sent again, whatever the policy allows.
    pub veto: Option<Reason>,
}

impl<'a> Origin<'a> {
    /// The origin of a request, which can make an error of a timeout and of a refusal.
    #[inline]
    pub fn of_request(function: &'static str, policy: &'a Chosen) -> Self {
        Self::new(function, policy, Kind::Async).refusable(true)
    }
}

impl Call {
    /// Like [`fail`](Self::fail).
    pub fn fail_request<'a>(
        &mut self,
        origin: &Origin<'a>,
        failed: FailedRequest,
        text: &dyn Display,
    ) -> Event<'a> {
        let FailedRequest { is_retryable, is_down, retry_after, hint_is_estimate, veto } = failed;
        let progress = self.progress(origin.kind);
        if is_down.is_none() {
            progress.attempt.ticket = None;
        }
        let failure = |now| {
            let mut failure = Failure::at(now).retryable(is_retryable).retry_after(retry_after);
            (failure.hint_is_estimate, failure.veto) = (hint_is_estimate, veto);
            failure
        };
        let verdict = Verdict::new(is_retryable, is_down == Some(true));
        self.fail_as(origin, verdict, failure, ErrorText::Display(text))
    }

    /// Reports that the request ends with its [`refusal`](Self::refusal).
    pub fn refuse_request<'a>(
        &mut self,
        origin: &Origin<'a>,
        open: BreakerOpen,
    ) -> GiveUpEvent<'a> {
        self.refuse(origin, ErrorText::Display(&open))
    }

    /// Takes the attempt that has just ended from one destination to another, where it was redirected.
    /// Its outcome then counts there, and so does the call's next wait at a breaker.
    pub fn redirect(&mut self, from: &Origin<'_>, has_answered: bool, to: &Origin<'_>) {
        let progress = self.progress(from.kind);
        let ticket = progress.attempt.ticket;
        if has_answered {
            progress.tell_breaker_of_answer(from);
        }
        progress.attempt.end_claim();
        progress.attempt.ticket = ticket;
        if progress.last_failed == 0 {
            to.read(|policy, guarded| {
                policy.budget.zip(guarded).into_iter().for_each(|(budget, at)| at.deposit(budget));
            });
        }
    }

    /// The time allowed to the attempt that has been admitted.
    pub fn timeout(&self) -> Option<Duration> {
        self.begun()?.timeout
    }
}
