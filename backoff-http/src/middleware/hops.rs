//! Sees the requests that reqwest makes as it follows redirects.
//!
//! reqwest gives the same error whether the first host or a later one has failed, and a redirect policy of
//! ours would replace the user's. But its retry policy is asked about each request, while the attempt is
//! being polled. So ours retries nothing, and leaves a note on the thread.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Method, Uri};

/// What has been seen of one attempt. A request whose body is a stream is never seen.
#[derive(Debug, Default)]
pub(super) struct Hops {
    pub(super) has_redirect: bool,
    pub(super) last_method: Option<Method>,
    /// That of the last request, if it had no response.
    pub(super) failed_uri: Option<Box<Uri>>,
}

thread_local! {
    /// Those of the attempt that the thread is polling.
    static SEEN: Cell<Hops> = Cell::default();
}

impl Hops {
    /// Polls an attempt, and adds what it shows.
    pub(super) fn poll<F: Future + ?Sized>(
        &mut self,
        attempt: Pin<&mut F>,
        cx: &mut Context<'_>,
    ) -> Poll<F::Output> {
        let mut swap = || SEEN.with(|seen| seen.swap(Cell::from_mut(self)));
        swap();
        let polled = attempt.poll(cx);
        swap();
        polled
    }
}

pub(super) fn observer() -> reqwest::retry::Builder {
    struct AnyHost;

    impl PartialEq<&str> for AnyHost {
        fn eq(&self, _: &&str) -> bool {
            true
        }
    }

    reqwest::retry::for_host(AnyHost).no_budget().classify_fn(|hop| {
        SEEN.set(Hops {
            has_redirect: SEEN.take().has_redirect
                || hop.status().is_some_and(|status| status.is_redirection()),
            last_method: Some(hop.method().clone()),
            failed_uri: hop.error().map(|_| hop.uri().clone().into()),
        });
        hop.success()
    })
}
