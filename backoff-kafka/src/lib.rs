//! A Kafka consumer that retries a failed record by a policy, without holding up other partitions.
//!
//! ```no_run
//! use backoff_kafka::{Consumer, Record, rdkafka::ClientConfig};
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
//! // The policy `shipping` has been installed, as by `backoff_config::Loader`.
//! Consumer::new(config, ["orders"], "shipping", ship)
//!     .require_installed_policy()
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
//! [`DeadLetters`] lists and redrives what was given up. With the feature `queue`,
//! `Consumer::retry_in` hands a failed record to a delay queue, and its partition goes on.
//!
//! For TLS, Kerberos or zstd, turn on that feature of `rdkafka` in your own manifest.

// `consumer` is the builder. Its `poller` thread keeps the `group` membership and commits, and a
// `task` works through each assigned `partition`, whose `ledger` decides what may be committed.
// A record that is given up goes to `burial`. Apart from these, `dead_letters` lists and redrives
// through a `reader`. Both write through a `sender`.
mod burial;
mod checkpoint;
mod config;
mod consumer;
mod context;
mod control;
mod dead_letter;
mod dead_letters;
mod error;
mod group;
#[cfg(feature = "queue")]
mod hand_off;
mod ledger;
mod partition;
mod poller;
mod reader;
mod record;
mod sender;
mod task;

pub use backoff_core::{GiveUpEvent, HandlerError, Policy, Reason, RetryEvent};
pub use consumer::Consumer;
pub use dead_letter::DeadLetter;
pub use dead_letters::{DeadLetters, Listing};
pub use error::{Error, ErrorKind};
#[cfg(feature = "queue")]
pub use hand_off::QueuedRecord;
pub use rdkafka;
pub use record::Record;
