//! A durable delay queue: jobs that are retried by a policy, and outlive the process.
//!
//! ```
//! use backoff_queue::{Job, Policy, Queue};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Callback {
//!     order: u64,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let url = &format!("sqlite://{}/jobs.db", folder.path().display());
//! let queue: Queue<Callback> = Queue::open(url, "callbacks").await?;
//! queue.push(&Callback { order: 7 }).await?;
//!
//! let policy: Policy = r#"fixed(delay = "1ms"), max = 2"#.parse()?;
//! let deliver = |job: Job<Callback>| async move { Err(format!("order {}", job.payload().order)) };
//! queue.worker(policy, deliver).until_empty().run(std::future::pending::<()>()).await?;
//!
//! let dead = queue.dead_letters(None, 10).await?;
//! assert_eq!((dead[0].attempts(), dead[0].error()), (3, "order 7"));
//! # Ok(())
//! # }
//! ```
//!
//! Delivery is at least once, so **a handler must be safe to run twice**.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `sqlite` | yes | the embedded store, which the processes of one machine can share |
//! | `postgres` | no | PostgreSQL 15 or later, and a push inside your own transaction |
//! | `redis` | no | Redis 7 or later: standalone, Cluster or Sentinel, with or without TLS; and a feed from its Streams |
//! | `tracing` | yes | core's events, for each retry and dead letter |
//! | `metrics` | no | core's metrics, and each worker's of its queue: counts, lateness, outcomes and lost leases |

// With no store the crate can only say so.
#![cfg_attr(
    not(any(feature = "sqlite", feature = "postgres", feature = "redis")),
    allow(unused, unreachable_code)
)]

mod admin;
mod courier;
mod dead_letter;
#[cfg(feature = "postgres")]
mod encode;
mod error;
mod errors;
#[cfg(feature = "redis")]
mod feed;
mod holds;
mod job;
mod json;
mod limits;
mod listing;
mod open;
mod plan;
mod queue;
mod record;
mod stats;
mod store;
mod threads;
mod worker;

pub use backoff_core::{GiveUpEvent, HandlerError, Policy, Reason, RetryEvent};
pub use dead_letter::{Cursor, DeadLetter};
#[cfg(feature = "postgres")]
pub use encode::{PUSH_SQL, SCHEMA_SQL};
pub use error::{Error, ErrorKind};
pub use errors::{ErrorGroup, Errors};
#[cfg(feature = "redis")]
pub use feed::{Feed, Stream};
pub use job::{Job, NewJob, Pushed};
pub use limits::{MAX_ID_BYTES, MAX_KEY_BYTES, MAX_PAYLOAD_BYTES, MAX_PAYLOAD_DEPTH};
pub use listing::{Filter, JobCursor, Jobs};
pub use open::Store;
pub use plan::{Change, Missed, Plan, Progress};
pub use queue::Queue;
pub use record::{FailedAttempt, JobRecord, JobState, JobSummary};
pub use stats::{KeyStats, LearnedLimit, OpenBreaker, Stats};
pub use worker::Worker;

/// For `backoff-kafka`. It is no part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::job::resuming;
}
