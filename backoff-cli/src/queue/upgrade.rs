//! `backoff queue upgrade`.

use backoff_queue::Store;

use super::Payload;
use crate::exit::Outcome;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Upgrade {
    /// sqlite://PATH, redis://HOST, redis+cluster://… or redis+sentinel://…; rediss for TLS
    url: String,
    /// Only this queue. The queues of a SQLite file are upgraded together all the same
    queue: Option<String>,
}

impl Upgrade {
    pub(super) async fn run(&self) -> Outcome {
        let store = Store::open_existing(&self.url).await?;
        let upgraded = match &self.queue {
            Some(name) => async { store.queue::<Payload>(name).await?.upgrade().await }.await,
            None => store.upgrade().await,
        };
        store.close().await;
        output::print(match upgraded? {
            true => "upgraded to format 2\n",
            false => "nothing to upgrade: no queue in format 1 was found\n",
        })
    }
}
