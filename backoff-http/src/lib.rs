//! Retries, budgets, breakers and throttles for HTTP and gRPC clients.
//!
//! ```
//! # #[cfg(feature = "reqwest")] {
//! let client = backoff_http::RetryMiddleware::new("api").client(reqwest::Client::builder()).unwrap();
//! # }
//! ```
//!
//! `"api"` names an installed policy, and a [`Policy`] will do too. Each host and port has its own
//! budget, breaker and throttle. The last response or error comes back unchanged.
//!
//! | Request | Retried on |
//! |---|---|
//! | any | an error that proves it was never sent |
//! | any but one marked [`Repeat::Unsafe`] | a refusal: 429, 529, a 403 that names a rate limit, or `x-should-retry: true` |
//! | an idempotent method, one with `Idempotency-Key`, or one marked [`Repeat::Safe`] | also resets, timeouts, 408, 502, 503 and 504 |
//! | a gRPC method that you name | the same, and `UNAVAILABLE` before the response has begun |
//!
//! [`HttpError`] is for code that sends its own requests, in the handler of a message or under
//! `#[retry]`. The [`rules`] are functions too.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `reqwest` | no | [`RetryMiddleware`], for reqwest-middleware; [`HttpError`] |
//! | `tower` | no | [`RetryLayer`], for hyper's client and other tower services; and `server` |
//! | `tonic` | no | [`RetryLayer::grpc`], for tonic's channel; and `tower` |
//! | `server` | no | [`CallerLayer`], which holds a server's own calls to its client's deadline |
//! | `tracing` | yes | an event for each retry and give-up |
//! | `metrics` | no | the same as metrics |
//!
//! None of them turns on TLS. Choose that by the features of your client.

#![cfg_attr(
    not(all(feature = "reqwest", feature = "tonic")),
    allow(rustdoc::broken_intra_doc_links)
)]

#[cfg(feature = "reqwest")]
mod error;
mod fault;
mod outcome;
mod rate_limit;
pub mod rules;

#[cfg(any(feature = "reqwest", feature = "tower"))]
mod client;
#[cfg(any(feature = "reqwest", feature = "server"))]
mod headers;
#[cfg(feature = "tower")]
pub mod layer;
#[cfg(feature = "reqwest")]
mod middleware;
#[cfg(feature = "server")]
pub mod server;

pub use backoff_core::{BreakerOpen, Policy, TimedOut, UnknownPolicy};
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub use client::marks::{Repeat, UsePolicy};
#[cfg(feature = "reqwest")]
pub use error::HttpError;
#[cfg(feature = "tower")]
pub use layer::{RequestBody, RetryLayer};
#[cfg(feature = "reqwest")]
pub use middleware::RetryMiddleware;
pub use outcome::Outcome;
#[cfg(feature = "server")]
pub use server::CallerLayer;
