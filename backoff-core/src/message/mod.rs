//! One attempt at a stored message. The queue, Kafka and RabbitMQ share it, and add
//! only the keeping of messages.

mod destination;
mod error;
mod handler;
mod options;
mod outcome;
mod panics;
mod reconnect;
mod rules;
mod stored;

use std::time::{Duration, UNIX_EPOCH};

pub use destination::{Position, Release};
pub use error::HandlerError;
pub use handler::Handler;
pub use outcome::{GiveUp, Handled, Outcome};
pub use reconnect::Reconnect;
pub use rules::ErrorRules;
pub use stored::StateError;

/// The time since 1970, which is what machines that share a message can agree on.
pub fn wall_clock() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}
