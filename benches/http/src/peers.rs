//! The peers, set to do the job that ours does: three retries, with exponential waits.

use std::time::Duration;

use http::{Request, Response};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;

pub fn reqwest_retry() -> RetryTransientMiddleware<ExponentialBackoff> {
    RetryTransientMiddleware::new_with_policy(
        ExponentialBackoff::builder().build_with_max_retries(3),
    )
}

/// The least that tower's `Retry` needs: it has no rule for methods, hints or hosts, and its body must be `Clone`.
#[derive(Clone, Default)]
pub struct TowerPolicy {
    retries: u32,
}

impl<B: Clone, R, E> tower::retry::Policy<Request<B>, Response<R>, E> for TowerPolicy {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        _: &mut Request<B>,
        reply: &mut Result<Response<R>, E>,
    ) -> Option<Self::Future> {
        if self.retries == 3
            || reply.as_ref().is_ok_and(|response| !response.status().is_server_error())
        {
            return None;
        }
        self.retries += 1;
        Some(tokio::time::sleep(Duration::from_millis(50 << self.retries)))
    }

    fn clone_request(&mut self, request: &Request<B>) -> Option<Request<B>> {
        Some(request.clone())
    }
}
