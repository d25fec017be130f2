//! Hears when a job is scheduled ahead of all the others. A worker that misses it only polls.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use redis::{RedisResult, Value};

use super::{Servers, lookup};
use crate::store::Wake;
use crate::threads;

/// How soon the thread notices that its worker has gone, and how often it reconnects.
const TICK: Duration = Duration::from_secs(1);
/// A connection that has been quiet for this many ticks is pinged, in case its server has vanished.
const QUIET_TICKS: u32 = 30;

/// The first channel is the one that wakes. The second shows `lua/prelude.lua` that this worker
/// knows format 2.
pub(super) fn spawn(servers: Arc<Servers>, channels: [String; 2], wake: Weak<Wake>) {
    let _ = threads::for_io("backoff-queue-wake", move || {
        while wake.strong_count() > 0 && listen(&servers, &channels, &wake).is_err() {
            thread::sleep(TICK);
        }
    });
}

fn listen(servers: &Servers, channels: &[String; 2], wake: &Weak<Wake>) -> RedisResult<()> {
    let (_, mut connection) = lookup::connect(servers, Some(&channels[0]))?;
    let mut subscribe =
        |channels: &[String]| redis::cmd("SUBSCRIBE").arg(channels).exec(&mut connection);
    // An ACL may allow only the first.
    if subscribe(channels).is_ok() {
        // Each channel has its own confirmation.
        connection.receive()?;
    } else {
        subscribe(&channels[..1])?;
    }
    connection.limit_reads(TICK)?;
    // The first round makes up for whatever was missed before subscribing.
    let mut quiet = 0;
    while let Some(worker) = wake.upgrade() {
        if quiet == 0 {
            worker();
        }
        drop(worker);
        quiet = match connection.receive().and_then(Value::extract_error) {
            Ok(_) => 0,
            Err(error) if !error.is_timeout() => return Err(error),
            Err(_) if quiet < QUIET_TICKS => quiet + 1,
            // A message may come before the reply, so whichever comes first wakes the worker.
            Err(_) => redis::cmd("PING").exec(&mut connection).map(|()| 0)?,
        };
    }
    Ok(())
}
