//! A Kafka consumer that retries a failed record by a policy, without holding up other partitions.
//!
//! ```no_run
//! use backoff_kafka::{Consumer, Policy, Record, rdkafka::ClientConfig};
//!
//! async fn ship(record: Record) -> std::io::Result<()> {
//!     println!("attempt {} at {}", record.attempt(), record.id());
//!     Ok(())
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), backoff_kafka::Error> {
//! let mut config = ClientConfig::new();
//! config.set("bootstrap.servers", "localhost:9092").set("group.id", "shipping");
//!
//! let policy: Policy = r#"exponential(base = "1s"), max = 5, jitter"#.parse().unwrap();
//! Consumer::new(config, ["orders"], policy, ship)
//!     .dead_letter_topic("orders-dlt")
//!     .run(tokio::signal::ctrl_c())
//!     .await
//! # }
//! ```
//!
//! A partition's records are handled one at a time, in order, and no offset is committed past a
//! record that is neither done nor a dead letter. Delivery is at least once, so **a handler must be
//! safe to run twice**.
//!
//! A record that is given up goes to the dead-letter topic, and [`DeadLetters`] lists and redrives
//! those. With `breaker` in the policy, records wait out an outage instead.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `queue` | no | `Consumer::retry_in`, which hands a failed record to a delay queue so that its partition goes on |
//! | `tracing` | yes | an event for each retry and dead letter |
//! | `metrics` | no | the same as metrics |
//!
//! For TLS, Kerberos or zstd, turn on that feature of `rdkafka` in your own manifest.

// `consumer` is the builder. Its `poller` thread keeps the `group` membership and commits, and a
// `task` works through each assigned `partition`, whose `ledger` decides what `commit` may store.
// Its `probation` finds a record that kills the process, and a record that is given up goes to `burial`.
// With the feature `queue`, a failed record may go through `hand_off` instead, as a `queued_record`.
// Apart from these, `dead_letters` lists through a `reader`, and redrives through a `courier`.
// Both write through a `sender`.
mod batch;
mod burial;
mod checkpoint;
mod commit;
mod config;
mod consumer;
mod context;
mod control;
mod courier;
mod dead_letter;
mod dead_letters;
mod error;
mod group;
#[cfg(feature = "queue")]
mod hand_off;
mod headers;
mod ledger;
mod partition;
mod poller;
mod probation;
#[cfg(feature = "queue")]
mod queued_record;
mod reader;
mod record;
mod sender;
mod suspects;
mod task;

pub use backoff_core::{GiveUpEvent, HandlerError, Policy, Reason, RetryEvent};
pub use consumer::Consumer;
pub use dead_letter::DeadLetter;
pub use dead_letters::{DeadLetters, Listing};
pub use error::{Error, ErrorKind};
#[cfg(feature = "queue")]
pub use queued_record::QueuedRecord;
pub use rdkafka;
pub use record::Record;
