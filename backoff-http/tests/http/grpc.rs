//! A tonic client and server, with unary and streaming methods.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::error::Error;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backoff_core::Caller;
use backoff_core::testing::Scope;
use backoff_http::layer::{Grpc, GrpcLayer, RetryService};
use backoff_http::{BreakerOpen, CallerLayer, RetryLayer, TimedOut, rules};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::net::{TcpListener, TcpSocket};
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_prost::ProstCodec;
use tower::{Layer, service_fn};

use crate::server::Act;
use crate::{QUICK, eventually, in_time, ms, policy};

/// What the server does with one call, once it has read all its messages.
#[derive(Clone, Copy)]
enum Step {
    Echo,
    Fail(Code),
    Pushback(&'static str),
    /// Sends a message, and then `UNAVAILABLE`.
    FailMidway,
    Hang,
}

struct Seen {
    metadata: MetadataMap,
    messages: Vec<String>,
    time_left: Option<Duration>,
}

#[derive(Clone)]
struct Echo {
    url: String,
    script: Arc<Mutex<VecDeque<Step>>>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Echo {
    /// The last step repeats.
    async fn start(script: &[Step]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let echo = Self {
            url,
            script: Arc::new(Mutex::new(script.to_vec().into())),
            seen: Arc::default(),
        };
        let server = echo.clone();
        let service = service_fn(move |request: http::Request<tonic::body::Body>| {
            let server = server.clone();
            let method = service_fn(move |request| server.clone().answer(request));
            let mut grpc = tonic::server::Grpc::new(ProstCodec::<String, String>::default());
            async move { Ok::<_, Infallible>(grpc.streaming(method, request).await) }
        });
        let incoming =
            tonic::transport::server::TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(
            Server::builder().layer(CallerLayer::new()).serve_with_incoming(service, incoming),
        );
        echo
    }

    async fn answer(
        self,
        request: Request<Streaming<String>>,
    ) -> Result<Response<stream::BoxStream<'static, Result<String, Status>>>, Status> {
        let (metadata, _, messages) = request.into_parts();
        let (time_left, messages) =
            (Caller::current().time_left(), messages.try_collect::<Vec<_>>().await?);
        let mut replies = vec![Ok(messages.concat())];
        self.seen.lock().unwrap().push(Seen { metadata, messages, time_left });
        let step = {
            let mut script = self.script.lock().unwrap();
            if script.len() > 1 { script.pop_front().unwrap() } else { script[0] }
        };
        match step {
            Step::Echo => {}
            Step::Fail(code) => return Err(Status::new(code, "scripted")),
            Step::Pushback(value) => {
                let mut status = Status::unavailable("scripted");
                status.metadata_mut().insert("grpc-retry-pushback-ms", value.parse().unwrap());
                return Err(status);
            }
            Step::FailMidway => replies.push(Err(Status::unavailable("scripted"))),
            Step::Hang => pending().await,
        }
        Ok(Response::new(stream::iter(replies).boxed()))
    }

    fn client(&self, layer: GrpcLayer) -> Client {
        Client::of(Endpoint::new(self.url.clone()).unwrap(), layer)
    }

    fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    fn header(&self, name: &str) -> Vec<Option<String>> {
        let text = |seen: &Seen| Some(seen.metadata.get(name)?.to_str().unwrap().into());
        self.seen.lock().unwrap().iter().map(text).collect()
    }
}

struct Client(tonic::client::Grpc<RetryService<Grpc<Channel>>>);

impl Client {
    fn of(endpoint: Endpoint, layer: GrpcLayer) -> Self {
        Self(tonic::client::Grpc::new(layer.layer(endpoint.connect_lazy())))
    }

    async fn unary(
        &mut self,
        path: &'static str,
        request: Request<String>,
    ) -> Result<String, Status> {
        self.0.ready().await.unwrap();
        let codec = ProstCodec::<String, String>::default();
        Ok(in_time(self.0.unary(request, path.parse().unwrap(), codec)).await?.into_inner())
    }

    async fn get(&mut self) -> Result<String, Code> {
        self.unary(GET, hello()).await.map_err(|status| status.code())
    }

    async fn stream(&mut self, messages: Vec<String>) -> Result<Streaming<String>, Status> {
        self.0.ready().await.unwrap();
        let (request, codec) = (Request::new(stream::iter(messages)), ProstCodec::default());
        Ok(in_time(self.0.streaming(request, GET.parse().unwrap(), codec)).await?.into_inner())
    }
}

const GET: &str = "/test.Echo/Get";
const DOWN: Step = Step::Fail(Code::Unavailable);

fn hello() -> Request<String> {
    Request::new("hello".into())
}

fn layer(text: &str) -> GrpcLayer {
    RetryLayer::new(policy(text)).grpc(["test.Echo/Get", "/test.Reads/", "Pay"])
}

#[tokio::test]
async fn unavailable_is_retried_and_each_retry_has_its_number() {
    let server = Echo::start(&[DOWN, DOWN, Step::Echo]).await;
    assert_eq!(server.client(layer(QUICK)).get().await.as_deref(), Ok("hello"));
    assert_eq!(
        server.header("grpc-previous-rpc-attempts"),
        [None, Some("1".into()), Some("2".into())]
    );
}

#[tokio::test]
async fn no_other_code_is_retried_and_the_last_status_comes_back() {
    for code in (1..=16).map(Code::from) {
        let server = Echo::start(&[Step::Fail(code)]).await;
        let status = server.client(layer(QUICK)).unary(GET, hello()).await.unwrap_err();
        let count = if code == Code::Unavailable { 3 } else { 1 };
        assert_eq!((status.code(), status.message(), server.count()), (code, "scripted", count));
    }
}

#[tokio::test]
async fn only_named_methods_are_repeated() {
    for (path, count) in [
        ("/test.Reads/Any", 3),
        ("/prefix/test.Echo/Get", 3),
        ("/test.Echo/Pay", 1),
        ("/test.Other/test.Reads", 1),
        ("/test.Echo/GetAndDelete", 1),
        ("/other.test.Echo/Get", 1),
    ] {
        let server = Echo::start(&[DOWN]).await;
        server.client(layer(QUICK)).unary(path, hello()).await.unwrap_err();
        assert_eq!(server.count(), count, "{path}");
    }
}

#[tokio::test]
async fn any_method_is_retried_if_it_was_never_sent_and_a_named_one_after_a_reset() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let refusing = format!("http://{}", socket.local_addr().unwrap());
    let [resetting, declining] =
        [Act::Reset, Act::Decline].map(|act| crate::server::Server::new([act]));
    for (url, path, retries) in [
        (refusing, "/test.Echo/Pay", 2),
        (declining.url(), "/test.Echo/Pay", 2),
        (resetting.url(), "/test.Echo/Pay", 0),
        (resetting.url(), GET, 2),
    ] {
        let (scope, mut client) =
            (Scope::new(), Client::of(Endpoint::new(url).unwrap(), layer(QUICK)));
        let status = scope.run_async(client.unary(path, hello())).await.unwrap_err();
        assert_eq!(scope.waits().len(), retries, "{path} {status:?}");
        assert!(rules::is_down(backoff_http::Outcome::from_error(&status)), "{status:?}");
    }
}

#[tokio::test]
async fn a_pushback_is_a_hint_and_a_negative_one_stops_the_call() {
    for (value, waits) in [("2500", &[ms(2500)][..]), ("-1", &[]), ("never", &[])] {
        let (scope, server) =
            (Scope::new(), Echo::start(&[Step::Pushback(value), Step::Echo]).await);
        let reply = scope.run_async(server.client(layer(QUICK)).get()).await;
        assert_eq!((&scope.waits()[..], reply.is_ok()), (waits, !waits.is_empty()));
    }
}

#[tokio::test]
async fn a_stream_is_sent_again_whole_until_its_response_has_begun() {
    let server = Echo::start(&[DOWN, Step::FailMidway, Step::Echo]).await;
    let messages: Vec<_> = (0..100).map(|number| format!("{number:1000}")).collect();
    let mut replies = server.client(layer(QUICK)).stream(messages.clone()).await.unwrap();
    assert_eq!(replies.message().await.unwrap(), Some(messages.concat()));
    assert_eq!(replies.message().await.unwrap_err().code(), Code::Unavailable);
    assert!(
        server.count() == 2
            && server.seen.lock().unwrap().iter().all(|seen| seen.messages == messages)
    );

    let (server, large) = (Echo::start(&[DOWN]).await, vec!["x".repeat(1 << 16); 17]);
    server.client(layer(QUICK)).stream(large.clone()).await.unwrap_err();
    assert!(server.count() == 1 && server.seen.lock().unwrap()[0].messages == large);
}

#[tokio::test]
async fn a_timeout_and_a_refusal_have_their_codes() {
    let server = Echo::start(&[Step::Hang]).await;
    let mut client = server.client(layer(
        r#"max = 0, timeout = "50ms", breaker(after = 1, probe = "1h", wait = "0s")"#,
    ));
    let status = client.unary(GET, hello()).await.unwrap_err();
    assert!(status.code() == Code::DeadlineExceeded && status.source().unwrap().is::<TimedOut>());
    let status = client.unary(GET, hello()).await.unwrap_err();
    assert!(status.code() == Code::Unavailable && status.source().unwrap().is::<BreakerOpen>());
}

#[tokio::test]
async fn tonics_own_timeout_is_known_by_its_source() {
    let server = Echo::start(&[Step::Hang]).await;
    let endpoint = Endpoint::new(server.url.clone()).unwrap().timeout(ms(200));
    assert_eq!(Client::of(endpoint, layer(QUICK)).get().await, Err(Code::Cancelled));
    eventually(|| server.count() == 3).await;
}

#[tokio::test]
async fn a_requests_timeout_is_for_all_its_attempts() {
    let (server, mut request) = (Echo::start(&[DOWN]).await, hello());
    request.set_timeout(Duration::from_secs(3600));
    let mut client = server.client(layer(r#"fixed(delay = "25m"), max = 9"#));
    Scope::new().run_async(client.unary(GET, request)).await.unwrap_err();
    let minutes = |seen: &Seen| (seen.time_left.unwrap().as_secs_f64() / 60.0).round();
    assert_eq!(
        server.seen.lock().unwrap().iter().map(minutes).collect::<Vec<_>>(),
        [60.0, 35.0, 10.0]
    );
}

#[tokio::test]
async fn a_requests_own_short_timeout_opens_no_breaker() {
    let (server, mut request) = (Echo::start(&[Step::Hang]).await, hello());
    let mut client = server.client(layer(r#"breaker(after = 1, probe = "1h", wait = "0s")"#));
    request.set_timeout(ms(100));
    assert_eq!(client.unary(GET, request).await.unwrap_err().code(), Code::Cancelled);
    *server.script.lock().unwrap() = [Step::Echo].into();
    assert_eq!(client.get().await.as_deref(), Ok("hello"));
}

#[tokio::test]
async fn a_callers_deadline_reaches_the_server_if_it_is_asked_to() {
    let server = Echo::start(&[Step::Echo]).await;
    for layer in [layer(QUICK), RetryLayer::new(policy(QUICK)).tell_server().grpc([])] {
        Caller::new().deadline(ms(60_000)).run_async(server.client(layer).get()).await.unwrap();
    }
    let seen = server.seen.lock().unwrap();
    assert!(
        seen[0].time_left.is_none()
            && (ms(30_000)..=ms(60_001)).contains(&seen[1].time_left.unwrap())
    );
}

#[tokio::test]
async fn a_generated_client_takes_the_layer() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let channel = Endpoint::new(format!("http://{}", listener.local_addr().unwrap())).unwrap();
    let (_reporter, health) = tonic_health::server::health_reporter();
    let incoming = tonic::transport::server::TcpIncoming::from(listener);
    tokio::spawn(Server::builder().serve_with_incoming(health, incoming));

    let mut client = HealthClient::new(layer(QUICK).layer(channel.connect_lazy()));
    let statuses = tokio::spawn(async move {
        let checked = client.check(HealthCheckRequest::default()).await.unwrap().into_inner();
        let mut watched = client.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
        [checked, watched.message().await.unwrap().unwrap()]
            .map(|reply| reply.status().as_str_name())
    });
    assert_eq!(in_time(statuses).await.unwrap(), ["SERVING"; 2]);
}

#[tokio::test]
async fn resource_exhausted_is_retried_only_under_a_throttle_and_a_refusal_by_one_gives_it_too() {
    for (throttle, reply, requests) in
        [(false, Err(Code::ResourceExhausted), 1), (true, Ok("hello".into()), 2)]
    {
        let server = Echo::start(&[Step::Fail(Code::ResourceExhausted), Step::Echo]).await;
        let layer = RetryLayer::new(policy(&format!("{QUICK}, throttle = {throttle}")));
        assert_eq!(
            (server.client(layer.grpc(["test.Echo"])).get().await, server.count()),
            (reply, requests)
        );
    }

    let server = Echo::start(&[Step::Echo]).await;
    let layer = RetryLayer::new(policy(r#"throttle(rate = "1/h"), deadline = "20ms""#));
    let mut client = server.client(layer.grpc([]));
    assert_eq!(
        [client.get().await, client.get().await],
        [Ok("hello".into()), Err(Code::ResourceExhausted)]
    );
    assert_eq!(server.count(), 1);
}
