//! Keeping temporary delay queues from expiring, since one may hold a retry that its source has no room for.

use std::collections::HashMap;
use std::time::Duration;

use lapin::Channel;
use lapin::options::BasicNackOptions;
use lapin::types::ShortString;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::error::missing_queue;
use crate::subscription::Subscription;

/// How much longer a temporary delay queue lasts unused than its longest wait and its source together.
/// The broker counts the time that it is down, so this is to outlast a restart.
pub(crate) const MARGIN: Duration = Duration::from_secs(3600);

/// They outlast any connection.
#[derive(Default)]
pub(crate) struct Leases {
    /// When the lease of each queue in use was last renewed.
    renewed: Mutex<HashMap<ShortString, Instant>>,
}

impl Leases {
    /// The queues whose leases are to be renewed now.
    pub(crate) async fn due(&self) -> Vec<ShortString> {
        let renewed = self.renewed.lock().await;
        renewed.iter().filter(|&(_, &at)| is_due(at)).map(|(queue, _)| queue.clone()).collect()
    }

    /// Begins a queue's lease, or renews it if that is due.
    pub(crate) async fn renew(&self, channel: &Channel, queue: &ShortString) -> lapin::Result<()> {
        let now = Instant::now();
        if self.renewed.lock().await.get(queue).is_some_and(|&at| !is_due(at)) {
            return Ok(());
        }
        let outcome = make_use_of(channel, queue).await;
        let mut renewed = self.renewed.lock().await;
        match &outcome {
            Ok(()) => _ = renewed.insert(queue.clone(), now),
            Err(error) if missing_queue(error).is_some() => _ = renewed.remove(queue),
            Err(_) => {}
        }
        outcome
    }
}

fn is_due(renewed_at: Instant) -> bool {
    renewed_at.elapsed() >= MARGIN / 3
}

/// A quorum queue counts a subscription as use, but neither a publish nor a declaration. On
/// RabbitMQ 3.10, a `basic.get` can strand a message that expires at that moment.
async fn make_use_of(channel: &Channel, queue: &ShortString) -> lapin::Result<()> {
    for retry in Subscription::open(channel.clone(), queue.clone(), 1).await?.end().await? {
        retry.acker.nack(BasicNackOptions { multiple: false, requeue: true }).await?;
    }
    Ok(())
}
