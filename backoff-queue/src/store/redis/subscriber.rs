//! Hears when a job is scheduled ahead of all the others. A worker that misses it only polls.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use backoff_core::__private::consumers::warn;
use redis::{RedisResult, Value};

use super::{Servers, lookup};
use crate::store::Wake;
use crate::threads;

/// How soon the thread notices that its worker has gone, and how often it reconnects.
const TICK: Duration = Duration::from_secs(1);
/// A connection that has been quiet for this many ticks is pinged, in case its server has vanished.
const QUIET_TICKS: u32 = 30;

pub(super) fn spawn(servers: Arc<Servers>, channel: String, wake: Weak<Wake>) {
    let _ = threads::for_io("backoff-queue-wake", move || {
        let mut has_warned = false;
        while wake.strong_count() > 0 && listen(&servers, &channel, &wake, &mut has_warned).is_err()
        {
            thread::sleep(TICK);
        }
    });
}

fn listen(
    servers: &Servers,
    channel: &str,
    wake: &Weak<Wake>,
    has_warned: &mut bool,
) -> RedisResult<()> {
    let (_, mut connection) = lookup::connect(servers, Some(channel))?;
    redis::cmd("SUBSCRIBE").arg(channel).exec(&mut connection).inspect_err(|error| {
        if matches!(error.code(), Some("NOPERM" | "ERR")) && !std::mem::replace(has_warned, true) {
            warn(&format_args!(
                "{servers:?} refuses a subscription to `{channel}`, so a new job can wait 250 ms for this worker; \
                 allow SUBSCRIBE and PUBLISH on that channel"
            ));
        }
    })?;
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
