//! What a call needs whose attempts are HTTP requests, which cannot all be sent again.

use std::fmt::Display;
use std::time::Duration;

use super::{BreakerOpen, Call, Chosen, Origin, Verdict};
use crate::error_text::ErrorText;
use crate::event::Event;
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
    /// Why it may not be sent again, whatever the policy allows.
    pub veto: Option<Reason>,
}

impl<'a> Origin<'a> {
    /// The origin of a request, which can make an error of a timeout and of a refusal.
    #[inline]
    pub fn of_request(function: &'static str, policy: &'a Chosen) -> Self {
        Self::new(function, policy, Kind::Timed).refusable(true)
    }
}

impl Call {
    /// Like [`fail`](Self::fail). It says whether there is to be a retry.
    pub fn fail_request(
        &mut self,
        origin: &Origin<'_>,
        FailedRequest { is_retryable, is_down, retry_after, veto }: FailedRequest,
        text: &dyn Display,
    ) -> bool {
        let progress = self.progress(origin.kind);
        if is_down.is_none() && !progress.timed_out {
            progress.attempt.ticket = None;
        }
        let failure = |now| {
            let mut failure = Failure::at(now).retryable(is_retryable).retry_after(retry_after);
            failure.veto = veto;
            failure
        };
        let verdict = Verdict::new(is_retryable, is_down == Some(true));
        matches!(self.fail_as(origin, verdict, failure, ErrorText::Display(text)), Event::Retry(_))
    }

    /// Reports that the request ends with its [`refusal`](Self::refusal).
    pub fn refuse_request(&mut self, origin: &Origin<'_>, open: BreakerOpen) {
        self.refuse(origin, ErrorText::Display(&open));
    }

    /// The time allowed to the attempt that has been admitted.
    pub fn timeout(&self) -> Option<Duration> {
        self.begun()?.timeout
    }
}
