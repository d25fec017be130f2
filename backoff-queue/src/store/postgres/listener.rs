//! Hears of pushes and changes. A worker that misses one only polls.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use super::Servers;
use super::connection::Connection;
use super::failure::Failed;
use super::statement::Statement;
use crate::store::Wake;
use crate::threads;

/// How soon the thread notices that its worker has gone, and how often it reconnects.
const TICK: Duration = Duration::from_secs(1);

pub(super) fn spawn(servers: Arc<Servers>, queue: String, wake: Weak<Wake>) {
    let _ = threads::for_io("backoff-queue-wake", move || {
        while wake.strong_count() > 0 && listen(&servers, &queue, &wake).is_err() {
            thread::sleep(TICK);
        }
    });
}

/// Through a pooler, `LISTEN` would stay behind on a connection that others use, so the thread ends.
fn listen(servers: &Servers, queue: &str, wake: &Weak<Wake>) -> Result<(), Failed> {
    let mut connection = Connection::open(servers)?;
    if connection.is_direct {
        connection.query(Statement::unprepared("LISTEN backoff"))?;
        // The first round makes up for whatever was missed until now.
        let mut has_news = true;
        while wake.upgrade().inspect(|wake| has_news.then(&**wake).unwrap_or_default()).is_some() {
            has_news = connection.hear(TICK)?.is_some_and(|name| name == queue);
        }
    }
    connection.close();
    Ok(())
}
