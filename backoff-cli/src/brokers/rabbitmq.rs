//! `backoff rabbitmq`.

use backoff_rabbitmq::{DeadLetter, DeadLetters, Error, ErrorKind};

use super::{Letter, Listing, Redriving};
use crate::exit::{Outcome, Stop};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the letters in a dead-letter queue, and consume none
    #[command(visible_alias = "list")]
    Dead {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        listing: Listing,
    },
    /// Return dead letters to the queues that they came from
    ///
    /// Each starts at attempt 1, with the same id. Only that queue's consumers see it, since it
    /// passes through no exchange of yours. A redrive that is cut short loses none.
    Redrive {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        redriving: Redriving,
    },
}

#[derive(clap::Args)]
pub(crate) struct Place {
    /// amqp://USER:PASSWORD@HOST:PORT/VHOST, or amqps:// for TLS
    url: String,
    /// The dead-letter queue
    queue: String,
}

pub(crate) async fn run(command: Command) -> Outcome {
    match command {
        Command::Dead { place, listing } => {
            let mut letters =
                DeadLetters::new(place.url, place.queue).limit(listing.limit()).list().await?;
            listing.print(async || Ok(letters.next().await?.as_ref().map(Letter::from))).await
        }
        Command::Redrive { place, redriving } => {
            let letters =
                DeadLetters::new(place.url, place.queue).limit(redriving.limit.unwrap_or(u64::MAX));
            let letters = redriving.to.iter().fold(letters, DeadLetters::to);
            let counts =
                if redriving.dry_run { letters.dry_run().await } else { letters.redrive().await };
            redriving.print(&counts?)
        }
    }
}

#[derive(serde::Serialize)]
struct Route {
    exchange: String,
    routing_key: String,
}

impl From<&DeadLetter> for Letter<Route> {
    fn from(letter: &DeadLetter) -> Self {
        let message = letter.message();
        Self {
            id: letter.id().map(String::from),
            source: letter.queue().map(String::from),
            died_at: letter.died_at(),
            attempts: letter.attempts(),
            reason: letter.reason(),
            error: letter.error().map(String::from),
            more: Route {
                exchange: message.exchange().into(),
                routing_key: message.routing_key().into(),
            },
            payload: Some(message.payload().into()),
        }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidInput => Self::Usage(error.to_string()),
            _ => Self::Failure(error.to_string()),
        }
    }
}
