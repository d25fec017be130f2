//! `backoff queue upgrade`.

use std::time::Duration;

use backoff_queue::Store;

use super::Queue;
use super::place::{Place, existing_store};
use crate::exit::Outcome;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Upgrade {
    /// sqlite://PATH, postgres://HOST/DATABASE, redis://HOST, redis+cluster://… or redis+sentinel://…; rediss for TLS
    url: String,
    /// Only this queue. The queues of a SQLite file are upgraded together all the same
    queue: Option<String>,
}

impl Upgrade {
    pub(super) async fn run(&self) -> Outcome {
        let was_older = match self.queue.clone() {
            Some(queue) => {
                let place = Place { url: self.url.clone(), queue };
                let upgrade =
                    async |store: &Store, queue: &Queue| place.upgrade(store, queue).await;
                place.in_existing_store(Duration::ZERO, upgrade).await?
            }
            None => {
                let store = existing_store(&self.url, Duration::ZERO).await?;
                let upgraded = store.upgrade().await;
                store.close().await;
                upgraded?
            }
        };
        output::print(match was_older {
            true => "upgraded to format 3\n",
            false => "nothing to upgrade: no queue in an older format was found\n",
        })
    }
}
