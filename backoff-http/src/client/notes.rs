//! What one attempt's headers say beyond the user's.

use std::time::Duration;

use backoff_core::__private::http::forbids_retries;
use backoff_core::Caller;
use http::HeaderMap;

use crate::headers;

/// tonic's client and server both end a call at its `grpc-timeout`, as `CANCELLED`. They are told this
/// much more than the policy's `timeout`, so that ours ends the attempt first.
const GRPC_MARGIN: Duration = Duration::from_millis(20);

pub(super) struct Notes {
    pub(super) is_grpc: bool,
    pub(super) tells_server: bool,
    pub(super) attempt: u32,
    pub(super) timeout: Option<Duration>,
}

impl Notes {
    /// It must be called inside the attempt.
    pub(super) fn add_to(self, sent: &mut HeaderMap) {
        if self.is_grpc && self.attempt > 1 {
            sent.insert("grpc-previous-rpc-attempts", (self.attempt - 1).into());
        }
        let callers_time = || Caller::current().time_left();
        let time_left = if self.tells_server {
            let margin = if self.is_grpc { GRPC_MARGIN } else { Duration::ZERO };
            self.timeout
                .map(|timeout| timeout.saturating_add(margin))
                .into_iter()
                .chain(callers_time())
                .min()
        } else if self.is_grpc && headers::grpc_timeout(sent).is_some() {
            callers_time()
        } else {
            None
        };
        match time_left {
            Some(left) if self.is_grpc => headers::set_grpc_timeout(sent, left),
            Some(left) => headers::shorten_envoy_timeout(sent, left),
            None => {}
        }
        if self.tells_server && forbids_retries() {
            headers::forbid_inner_retries(sent);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tonics_timers_are_set_to_end_after_the_policys_timeout() {
        let timeout = Some(Duration::from_millis(50));
        let sent = |is_grpc| {
            let mut sent = HeaderMap::new();
            Notes { is_grpc, tells_server: true, attempt: 1, timeout }.add_to(&mut sent);
            sent
        };
        assert_eq!(headers::grpc_timeout(&sent(true)), Some(Duration::from_millis(70)));
        assert_eq!(headers::envoy_timeout(&sent(false)), timeout);
    }
}
