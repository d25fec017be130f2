//! A RabbitMQ consumer that retries a failed message by a policy. The message waits in the broker.
//!
//! ```no_run
//! use backoff_rabbitmq::{Consumer, Message, Policy};
//!
//! async fn ship(message: Message) -> std::io::Result<()> {
//!     println!("attempt {} at {}", message.attempt(), message.id());
//!     Ok(())
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), backoff_rabbitmq::Error> {
//! let policy: Policy = r#"exponential(base = "1s"), max = 5, jitter"#.parse().unwrap();
//! Consumer::new("amqp://localhost", "orders", policy, ship)
//!     .dead_letter_queue("orders-dead")
//!     .run(tokio::signal::ctrl_c())
//!     .await
//! # }
//! ```
//!
//! A message is acknowledged only once it is done, or the broker has confirmed its copy in a delay
//! queue or the dead-letter queue. Delivery is at least once, so **a handler must be safe to run
//! twice**.
//!
//! A message that is given up goes to the dead-letter queue, and [`DeadLetters`] lists and redrives
//! those. With `breaker` in the policy, messages wait out an outage instead.
//!
//! It needs RabbitMQ 3.10 or later, and no plugin. For a cluster, use RabbitMQ 4.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `tracing` | yes | an event for each retry and dead letter |
//! | `metrics` | no | the same as metrics |
//!
//! For TLS, turn on that feature of `lapin` in your own manifest.

// `consumer` is the builder, and runs one `session` after another with the `broker`. Its `intake`
// gives each delivery of a `subscription` a `task`, by its `standing`. A task has the `publisher` put a
// failed message, in an `envelope`, in a `tier`. Apart from these, `dead_letters` lists and redrives
// through a `reader`. Both sides learn about a queue by an `inquiry`, and keep a producer's `user_id`
// by a `voucher`.
mod broker;
mod consumer;
mod dead_letter;
mod dead_letters;
mod envelope;
mod error;
mod inquiry;
mod intake;
mod leases;
mod message;
mod publisher;
mod reader;
mod session;
mod standing;
mod subscription;
mod task;
mod tier;
mod voucher;

pub use backoff_core::{GiveUpEvent, HandlerError, Policy, Reason, RetryEvent};
pub use broker::Broker;
pub use consumer::Consumer;
pub use dead_letter::DeadLetter;
pub use dead_letters::{DeadLetters, Listing};
pub use error::{Error, ErrorKind};
pub use lapin;
pub use message::Message;
