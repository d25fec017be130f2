//! The tower layer keeps the contract of `poll_ready`.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::{Context, Poll};

use backoff_http::{RequestBody, RetryLayer};
use futures_util::FutureExt;
use http::{Request, Response};
use tower::limit::ConcurrencyLimit;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};

use crate::{QUICK, in_time, policy};

/// It answers 503, is ready only at the second asking, and fails for good after so many calls.
struct Strict {
    asked: u32,
    calls_left: Arc<AtomicU32>,
    failures: Arc<AtomicU32>,
}

impl Clone for Strict {
    fn clone(&self) -> Self {
        Self { asked: 0, calls_left: self.calls_left.clone(), failures: self.failures.clone() }
    }
}

impl Service<Request<RequestBody>> for Strict {
    type Response = Response<()>;
    type Error = BoxError;
    type Future = Ready<Result<Response<()>, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        if self.calls_left.load(SeqCst) == 0 {
            self.failures.fetch_add(1, SeqCst);
            return Poll::Ready(Err(std::io::Error::from(std::io::ErrorKind::BrokenPipe).into()));
        }
        self.asked += 1;
        cx.waker().wake_by_ref();
        if self.asked < 2 { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    fn call(&mut self, _: Request<RequestBody>) -> Self::Future {
        assert!(std::mem::take(&mut self.asked) >= 2, "it was called before it was ready");
        self.calls_left.fetch_sub(1, SeqCst);
        ready(Ok(Response::builder().status(503).body(()).unwrap()))
    }
}

#[tokio::test(start_paused = true)]
async fn each_attempt_waits_for_the_service_and_one_that_has_failed_is_not_asked_again() {
    for text in [QUICK.into(), format!(r#"{QUICK}, timeout = "1m""#)] {
        for (calls, failures) in [(3, 0), (1, 1)] {
            let strict =
                Strict { asked: 0, calls_left: Arc::new(calls.into()), failures: Arc::default() };
            let client = RetryLayer::new(policy(&text)).layer(strict.clone());
            let reply = client.oneshot(Request::new(String::new())).await;
            assert_eq!(
                (strict.calls_left.load(SeqCst), strict.failures.load(SeqCst)),
                (0, failures)
            );
            assert_eq!(reply.is_err(), failures > 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_holds_no_permit() {
    let service = service_fn(|request: Request<RequestBody>| {
        let status = if request.uri().host() == Some("up.test") { 200 } else { 503 };
        ready(Response::builder().status(status).body(()))
    });
    let text = r#"fixed(delay = "1h"), breaker(after = 1, probe = "1d", wait = "1d")"#;
    let client = RetryLayer::new(policy(text)).layer(ConcurrencyLimit::new(service, 1));
    let get =
        |url| Box::pin(client.clone().oneshot(Request::get(url).body(String::new()).unwrap()));

    // The first waits for its retry, and the second at the breaker.
    let mut waiting = [get("http://down.test/"), get("http://down.test/")];
    assert!(waiting.iter_mut().all(|request| request.now_or_never().is_none()));
    assert_eq!(in_time(get("http://up.test/")).await.unwrap().status(), 200);
}
