//! A body arrives whole, or is aborted. It never arrives short.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use backoff_core::testing::Scope;
use backoff_http::{RequestBody, RetryLayer, RetryMiddleware};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, StreamBody};
use proptest::prelude::*;
use tokio::sync::mpsc;
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::clients::{VERSIONS, Version, hyper, plain_reqwest, wrap};
use crate::server::{Act, Server};
use crate::{QUICK, eventually, in_time, policy};

type Frames = Pin<Box<dyn Stream<Item = io::Result<Frame<Bytes>>> + Send>>;

fn data(text: &'static str) -> io::Result<Frame<Bytes>> {
    Ok(Frame::data(text.into()))
}

fn streamed(frames: Vec<io::Result<Frame<Bytes>>>) -> StreamBody<Frames> {
    StreamBody::new(stream::iter(frames).boxed())
}

fn bodies(server: &Server) -> Vec<Option<Bytes>> {
    server.arrivals().into_iter().map(|arrival| arrival.body).collect()
}

#[tokio::test]
async fn reqwest_keeps_a_stream_or_a_form_up_to_the_limit_and_sends_a_larger_one_once() {
    for (version, (limit, count)) in
        VERSIONS.into_iter().flat_map(|version| [(version, (1000, 3)), (version, (7, 1))])
    {
        let retry = RetryMiddleware::new(policy(QUICK)).body_limit(limit);
        let client = wrap(plain_reqwest(version), retry);
        let server = Server::of_statuses(&[503]);
        let chunks = stream::iter(["one, ", "two"].map(io::Result::Ok));
        let form = reqwest::multipart::Form::new().text("field", "value");
        let end = format!("value\r\n--{}--\r\n", form.boundary());
        for request in [
            client.put(server.url()).body(reqwest::Body::wrap_stream(chunks)),
            client.put(server.url()).multipart(form),
        ] {
            assert_eq!(in_time(request.send()).await.unwrap().status(), 503);
        }
        let bodies: Vec<_> = bodies(&server).into_iter().map(Option::unwrap).collect();
        assert_eq!(bodies.len(), 2 * count);
        assert!(bodies[..count].iter().all(|stream| stream == "one, two"));
        assert!(bodies[count..].iter().all(|form| form.ends_with(end.as_bytes())));
    }
}

#[tokio::test]
async fn a_stream_of_any_size_is_posted_once_its_server_has_started() {
    let server = Server::refusing([Act::Status(200)]);
    let starting = server.clone();
    let retry =
        RetryMiddleware::new(policy(QUICK)).body_limit(1).on_retry(move |_, _| starting.start());
    let client = retry.client(plain_reqwest(Version::Http1)).unwrap();
    let body = reqwest::Body::wrap_stream(stream::iter(["one, ", "two"].map(io::Result::Ok)));
    assert_eq!(in_time(client.post(server.url()).body(body).send()).await.unwrap().status(), 200);
    assert_eq!(bodies(&server), [Some("one, two".into())]);
}

#[tokio::test]
async fn tower_keeps_a_body_up_to_the_limit_and_sends_a_larger_one_once() {
    for version in VERSIONS {
        for (limit, count) in [(8, 3), (7, 1)] {
            let client = hyper(version, RetryLayer::new(policy(QUICK)).body_limit(limit));
            let server = Server::of_statuses(&[503]);
            let request = || Request::put(server.url());
            let stream = request().body(streamed(vec![data("one, "), data(""), data("two")]));
            in_time(client.clone().oneshot(stream.unwrap())).await.unwrap();
            let full = request().body(Full::new(Bytes::from("one, two")));
            in_time(client.oneshot(full.unwrap())).await.unwrap();
            assert_eq!(bodies(&server), vec![Some("one, two".into()); 2 * count], "{version:?}");
        }
    }
}

#[tokio::test]
async fn the_limit_is_a_mebibyte_by_default() {
    for (size, count) in [(1 << 20, 3), ((1 << 20) + 1, 1)] {
        let (server, body) = (Server::of_statuses(&[503]), Bytes::from(vec![b'x'; size]));
        let request = Request::put(server.url()).body(Full::new(body.clone())).unwrap();
        in_time(hyper(Version::Http1, RetryLayer::new(policy(QUICK))).oneshot(request))
            .await
            .unwrap();
        assert!(bodies(&server) == vec![Some(body); count]);
    }
}

#[tokio::test]
async fn trailers_are_sent_again() {
    for version in VERSIONS {
        let trailers = HeaderMap::from_iter([("x-sum".parse().unwrap(), 7.into())]);
        let body = streamed(vec![data("text"), Ok(Frame::trailers(trailers.clone()))]);
        let server = Server::of_statuses(&[503]);
        let request = Request::put(server.url()).header("trailer", "x-sum").body(body).unwrap();
        in_time(hyper(version, RetryLayer::new(policy(QUICK))).oneshot(request)).await.unwrap();
        let arrived = server.arrivals().into_iter().map(|arrival| arrival.trailers);
        assert_eq!(arrived.collect::<Vec<_>>(), vec![Some(trailers); 3], "{version:?}");
    }
}

#[tokio::test]
async fn a_retry_takes_over_a_stream_that_is_still_being_sent() {
    for version in VERSIONS {
        let server = Server::new([Act::Early(503), Act::Status(200)]);
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let body = StreamBody::new(stream::poll_fn(move |cx| receiver.poll_recv(cx)));
        let request = Request::put(server.url()).body(body).unwrap();
        let response =
            tokio::spawn(hyper(version, RetryLayer::new(policy(QUICK))).oneshot(request));
        sender.send(data("one, ")).unwrap();
        eventually(|| server.count() == 2).await;
        sender.send(data("two")).unwrap();
        drop(sender);
        assert_eq!(in_time(response).await.unwrap().unwrap().status(), 200);
        eventually(|| server.is_idle()).await;
        assert_eq!(bodies(&server), [None, Some("one, two".into())], "{version:?}");
    }
}

#[tokio::test]
async fn a_stream_goes_on_after_the_last_response_has_come_back() {
    let server = Server::new([Act::Early(200)]);
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let body = StreamBody::new(stream::poll_fn(move |cx| receiver.poll_recv(cx)));
    let client = hyper(Version::Http2, RetryLayer::new(policy(QUICK)).body_limit(6));
    sender.send(data("one, ")).unwrap();
    let _response = in_time(client.oneshot(Request::put(server.url()).body(body).unwrap())).await;
    sender.send(data("two")).unwrap();
    drop(sender);
    eventually(|| bodies(&server) == [Some("one, two".into())]).await;
}

#[tokio::test]
async fn a_body_that_fails_is_not_retried_and_opens_no_breaker() {
    let text = format!(r#"{QUICK}, breaker(after = 1, probe = "1h", wait = "0s")"#);
    // A proxy's body can fail just as a connection to the server would.
    let kinds = [io::ErrorKind::ConnectionReset, io::ErrorKind::TimedOut];
    for (version, kind) in
        VERSIONS.into_iter().flat_map(|version| kinds.map(|kind| (version, kind)))
    {
        let error = || io::Error::from(kind);
        let server = Server::of_statuses(&[200]);
        let client = hyper(version, RetryLayer::new(policy(&text)));
        let put = |frames| Request::put(server.url()).body(streamed(frames)).unwrap();
        assert!(
            in_time(client.clone().oneshot(put(vec![data("half"), Err(error())]))).await.is_err()
        );
        in_time(client.oneshot(put(vec![data("whole")]))).await.unwrap();

        let client = wrap(plain_reqwest(version), RetryMiddleware::new(policy(&text)));
        let failing = reqwest::Body::wrap_stream(stream::iter([Ok("half"), Err(error())]));
        assert!(in_time(client.put(server.url()).body(failing).send()).await.is_err());
        in_time(client.put(server.url()).body("whole").send()).await.unwrap();

        let arrived: Vec<_> = bodies(&server).into_iter().flatten().collect();
        assert!(arrived == ["whole"; 2] && server.count() <= 4, "{version:?} {arrived:?}");
    }
}

/// A body that gives its chunks, and is pending where there is none.
#[derive(Debug)]
struct Chunks {
    chunks: VecDeque<Option<Vec<u8>>>,
    knows_size: bool,
}

impl Chunks {
    fn bytes(&self) -> Vec<u8> {
        self.chunks.iter().flatten().flatten().copied().collect()
    }
}

impl Body for Chunks {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.chunks.pop_front() {
            Some(None) => Poll::Pending,
            next => Poll::Ready(next.flatten().map(|chunk| Ok(Frame::data(chunk.into())))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.knows_size && self.chunks.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        if self.knows_size {
            SizeHint::with_exact(self.bytes().len() as u64)
        } else {
            SizeHint::new()
        }
    }
}

/// An attempt's body, what it has given, and whether it has ended as a whole one does.
struct Reading(RequestBody, Vec<u8>, Option<bool>);

impl Reading {
    fn poll(&mut self, times: usize, whole: &[u8]) {
        for _ in 0..times {
            let Self(body, read, end @ None) = self else { return };
            let (hint, left) = (body.size_hint(), (whole.len() - read.len()) as u64);
            assert!(hint.lower() <= left && hint.upper().is_none_or(|upper| left <= upper));
            assert!(!body.is_end_stream() || left == 0);
            match body.frame().now_or_never() {
                Some(Some(Ok(frame))) => read.extend(frame.into_data().unwrap()),
                Some(ended) => *end = Some(ended.is_none()),
                None => {}
            }
        }
    }
}

proptest! {
    #[test]
    fn however_far_each_attempt_reads_the_last_is_whole_and_none_is_short(
        chunks in prop::collection::vec_deque(prop::option::weighted(0.8, prop::collection::vec(any::<u8>(), 0..6)), 0..8),
        knows_size in any::<bool>(),
        limit in 0..30_usize,
        polls in prop::array::uniform3(0..12_usize),
    ) {
        let body = Chunks { chunks, knows_size };
        let (whole, readings) = (Arc::new(body.bytes()), Arc::new(Mutex::new(Vec::<Reading>::new())));
        let (expected, seen) = (Arc::clone(&whole), Arc::clone(&readings));
        let service = service_fn(move |request: Request<RequestBody>| {
            let mut readings = seen.lock().unwrap();
            readings.push(Reading(request.into_body(), Vec::new(), None));
            // The earlier attempts' connections go on reading too.
            let times = polls[readings.len() - 1];
            readings.iter_mut().for_each(|reading| reading.poll(times, &expected));
            std::future::ready(Response::builder().status(503).body(()))
        });
        let client = RetryLayer::new(policy(QUICK)).body_limit(limit).layer(service);
        let mut call = Box::pin(Scope::new().run_async(client.oneshot(Request::new(body))));
        let mut cx = Context::from_waker(Waker::noop());
        prop_assert!((0..9).any(|_| call.as_mut().poll(&mut cx).is_ready()));

        let mut readings = readings.lock().unwrap();
        prop_assert!(readings.len() == 3 || whole.len() > limit);
        for reading in readings.iter_mut() {
            reading.poll(20, &whole);
            prop_assert!(whole.starts_with(&reading.1));
            prop_assert!(reading.2 == Some(false) || reading.2 == Some(true) && reading.1 == *whole);
        }
        prop_assert_eq!(readings.last().unwrap().2, Some(true));
    }
}
