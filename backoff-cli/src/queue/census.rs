//! The counts of many queues.

use backoff_queue::{Error, ErrorKind, Stats, Store};

use super::Payload;

/// A queue's name, and its counts or why it cannot be read.
pub(super) type Entry = (String, Result<Stats, Error>);

/// Fails only if the store is unavailable, so that one bad queue hides no other.
pub(super) async fn take(store: &Store, names: Vec<String>) -> Result<Vec<Entry>, Error> {
    let mut census = Vec::new();
    for name in names {
        match async { store.queue::<Payload>(&name).await?.stats().await }.await {
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            stats => census.push((name, stats)),
        }
    }
    Ok(census)
}
