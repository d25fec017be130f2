//! What tonic needs beyond the layer: its own type of body, and a `Status` for our errors.

use std::sync::Arc;
use std::task::{Context, Poll};

use backoff_core::Reason;
use http::Request;
use tonic::{Code, Status};
use tower_layer::Layer;
use tower_service::Service;

use super::{RequestBody, RetryLayer, RetryService, boxed};
use crate::client::{BoxError, OwnError};

impl RetryLayer {
    /// Makes this a layer for a tonic channel, and names the methods that are safe to run twice.
    ///
    /// A name is `package.Service/Method`, or `package.Service` for all its methods. Any other method is
    /// retried only if it was never sent, unless the request has an `idempotency-key` or is marked
    /// [`Repeat::Safe`](crate::Repeat::Safe). Give the layer's other options first.
    ///
    /// A request's `grpc-timeout` is for all its attempts together.
    /// The policy's `timeout` gives `DEADLINE_EXCEEDED`, a breaker's refusal `UNAVAILABLE`, a throttle's
    /// `RESOURCE_EXHAUSTED`, and a name that is not installed `INTERNAL`.
    ///
    /// ```
    /// use backoff_http::RetryLayer;
    /// use tonic::transport::Channel;
    /// use tonic_health::pb::health_client::HealthClient;
    /// use tower::Layer;
    ///
    /// # async fn example() {
    /// let channel = Channel::from_static("http://localhost:50051").connect_lazy();
    /// let layer = RetryLayer::new("health").grpc(["grpc.health.v1.Health/Check"]);
    /// let client = HealthClient::new(layer.layer(channel));
    /// # }
    /// ```
    pub fn grpc<'a>(mut self, methods: impl IntoIterator<Item = &'a str>) -> GrpcLayer {
        let names: Vec<String> =
            methods.into_iter().map(|name| name.trim_matches('/').into()).collect();
        let otherwise = self.options.repeatable;
        self.options.repeatable = Arc::new(move |method, path, headers| {
            names.iter().any(|name| is_named(path, name)) || otherwise(method, path, headers)
        });
        GrpcLayer(Self { own_error: as_status, ..self })
    }
}

fn is_named(path: &str, name: &str) -> bool {
    // An origin with a path of its own puts that in front.
    let mut segments = path.rsplit('/');
    let (method, service) = (segments.next(), segments.next());
    match name.split_once('/') {
        Some((named_service, named)) => (service, method) == (Some(named_service), Some(named)),
        None => service == Some(name),
    }
}

fn as_status(own: OwnError) -> BoxError {
    let code = match own {
        OwnError::TimedOut => Code::DeadlineExceeded,
        OwnError::BreakerOpen(open) if open.reason() == Reason::Throttled => {
            Code::ResourceExhausted
        }
        OwnError::BreakerOpen(_) => Code::Unavailable,
        OwnError::UnknownPolicy(_) => Code::Internal,
    };
    let source = boxed(own);
    let mut status = Status::new(code, source.to_string());
    status.set_source(source.into());
    status.into()
}

/// A [`RetryLayer`] for a tonic channel, from [`RetryLayer::grpc`].
#[derive(Clone, Debug)]
pub struct GrpcLayer(RetryLayer);

impl<S> Layer<S> for GrpcLayer {
    type Service = RetryService<Grpc<S>>;

    fn layer(&self, inner: S) -> Self::Service {
        self.0.layer(Grpc(inner))
    }
}

/// A tonic channel that takes a [`RequestBody`].
#[derive(Clone, Debug)]
pub struct Grpc<S>(S);

impl<S: Service<Request<tonic::body::Body>>> Service<Request<RequestBody>> for Grpc<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: Request<RequestBody>) -> S::Future {
        self.0.call(request.map(tonic::body::Body::new))
    }
}
