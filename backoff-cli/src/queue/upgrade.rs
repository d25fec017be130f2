//! `backoff queue upgrade`.

use backoff_queue::Store;

use super::{Payload, Place};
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
        let store = Store::open_existing(&self.url).await?;
        let upgrade_one = async |name| {
            let queue = store.queue::<Payload>(name).await?;
            let was_older = queue.upgrade().await?;
            Place { url: self.url.clone(), queue: name.into() }
                .warn_if_missing(&queue.stats().await?);
            Ok(was_older)
        };
        let upgraded = match self.queue.as_deref() {
            Some(name) => upgrade_one(name).await,
            None => store.upgrade().await,
        };
        store.close().await;
        output::print(match upgraded? {
            true => "upgraded to format 3\n",
            false => "nothing to upgrade: no queue in an older format was found\n",
        })
    }
}
