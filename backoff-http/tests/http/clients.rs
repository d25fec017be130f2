//! Each client that we support, behind one way of sending a request.

use backoff_core::PolicyOrName;
use backoff_http::{Outcome, Repeat, RequestBody, RetryLayer, RetryMiddleware, UsePolicy, layer};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tower::{BoxError, Layer, ServiceExt};

use crate::in_time;
use crate::server::Server;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stack {
    Reqwest(Version),
    Hyper(Version),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Version {
    Http1,
    Http2,
}

pub(crate) const VERSIONS: [Version; 2] = [Version::Http1, Version::Http2];
pub(crate) const STACKS: [Stack; 4] = [
    Stack::Reqwest(Version::Http1),
    Stack::Reqwest(Version::Http2),
    Stack::Hyper(Version::Http1),
    Stack::Hyper(Version::Http2),
];

pub(crate) type Hyper = layer::RetryService<legacy::Client<HttpConnector, RequestBody>>;
pub(crate) type Reply = Result<Response<reqwest::Body>, BoxError>;

#[derive(Clone)]
pub(crate) enum Client {
    Reqwest(ClientWithMiddleware),
    Hyper(Box<Hyper>),
}

/// A client of `$stack` under `$policy`, after the same calls on the middleware or the layer.
macro_rules! client {
    ($stack:expr, $policy:expr $(, $($options:tt)*)?) => {{
        use $crate::clients::{Client, Stack};
        match $stack {
            Stack::Reqwest(version) => Client::reqwest(
                version,
                backoff_http::RetryMiddleware::new($policy) $(. $($options)*)?,
            ),
            Stack::Hyper(version) => Client::Hyper(Box::new($crate::clients::hyper(
                version,
                backoff_http::RetryLayer::new($policy) $(. $($options)*)?,
            ))),
        }
    }};
}

pub(crate) use client;

pub(crate) fn hyper(version: Version, layer: RetryLayer) -> Hyper {
    let mut builder = legacy::Client::builder(TokioExecutor::new());
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    layer.layer(builder.http2_only(version == Version::Http2).build(connector))
}

pub(crate) fn plain_reqwest(version: Version) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().no_proxy();
    if version == Version::Http2 { builder.http2_prior_knowledge() } else { builder }
}

pub(crate) fn wrap(plain: reqwest::ClientBuilder, retry: RetryMiddleware) -> ClientWithMiddleware {
    ClientBuilder::new(plain.build().unwrap()).with(retry).build()
}

impl Client {
    pub(crate) fn new(stack: Stack, policy: impl PolicyOrName) -> Self {
        client!(stack, policy)
    }

    pub(crate) fn reqwest(version: Version, retry: RetryMiddleware) -> Self {
        Self::Reqwest(retry.client(plain_reqwest(version)).unwrap())
    }

    pub(crate) async fn get(&self, server: &Server) -> Reply {
        self.send(Request::get(server.url()), "").await
    }

    pub(crate) async fn post(&self, server: &Server) -> Reply {
        self.send(Request::post(server.url()), "order").await
    }

    pub(crate) async fn send(&self, head: http::request::Builder, body: impl Into<Bytes>) -> Reply {
        let request = head.body(body.into()).unwrap();
        match self {
            Self::Hyper(client) => {
                let response = in_time(client.clone().oneshot(request.map(Full::new))).await?;
                Ok(response.map(reqwest::Body::wrap))
            }
            Self::Reqwest(client) => {
                let mut marks = http::Extensions::new();
                request.extensions().get::<Repeat>().map(|mark| marks.insert(*mark));
                request.extensions().get::<UsePolicy>().map(|mark| marks.insert(mark.clone()));
                let sent = client.execute_with_extensions(request.try_into()?, &mut marks);
                Ok(in_time(sent).await?.into())
            }
        }
    }
}

/// The status and the text of a response, or what our events would say of an error, less its cause.
pub(crate) async fn told(reply: Reply) -> String {
    match reply {
        Ok(response) => {
            let status = response.status().as_u16();
            let text = response.into_body().collect().await.unwrap().to_bytes();
            format!("{status} {}", String::from_utf8_lossy(&text))
        }
        Err(error) => Outcome::from_error(&*error).to_string().split(':').next().unwrap().into(),
    }
}

/// The error of ours that a client gave, if it is a `T`.
pub(crate) fn is<T: std::error::Error + Send + Sync + 'static>(reply: &Reply) -> bool {
    reply.as_ref().is_err_and(|error| match error.downcast_ref() {
        Some(reqwest_middleware::Error::Middleware(error)) => error.is::<T>(),
        _ => error.is::<T>(),
    })
}
