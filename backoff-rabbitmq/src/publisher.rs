//! Storing a copy of a message in a delay queue or the dead-letter queue.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use backoff_core::__private::consumers::Reconnect;
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPSoftError, basic::gen_properties};
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use tokio::sync::{Mutex, OnceCell, Semaphore};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::error::{limit, refusal};
use crate::inquiry::{self, Lifetime};
use crate::leases::Leases;
use crate::tier::{Tier, without_delivery_limit};
use crate::voucher::Voucher;
use crate::{Error, ErrorKind};

const MOST_CHANNELS: u16 = 32;
const CONFIRM_TIME: Duration = Duration::from_secs(30);
/// The broker takes up to a second to put a new quorum queue's name on disk. If it is killed before
/// then, it loses the queue's messages, though it has confirmed them.
const INFANCY: Duration = Duration::from_secs(2);
/// How often it looks for a lease that is to be renewed.
const LEASE_CHECKS: Duration = Duration::from_secs(1);
/// Room in a frame for `x-death` and the like, which the broker adds when a wait ends.
const BROKERS_HEADERS: usize = 2048;

/// Where a copy is to go.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Delay { tier: Tier, source: &'a ShortString },
    DeadLetters(&'a ShortString),
}

/// Publishes on one connection, with one copy in flight on each channel. lapin gives a returned
/// message to whichever confirm comes next, so on a shared channel a lost copy could pass as stored.
pub(crate) struct Publisher {
    pub(crate) connection: Connection,
    pub(crate) voucher: Voucher,
    permits: Semaphore,
    idle: Mutex<Vec<Channel>>,
    /// Whether it may open a channel to ask after a queue.
    has_spare_channel: bool,
    /// The queues that are known to exist, and from when each can be trusted with the only copy.
    declared: Mutex<HashMap<ShortString, Instant>>,
    source_lifetime: OnceCell<Lifetime>,
    leases: Arc<Leases>,
}

impl Publisher {
    pub(crate) fn new(connection: Connection, leases: Arc<Leases>) -> Self {
        // The deliveries take one channel, and asking after a queue another.
        let spare = connection.configuration().channel_max().saturating_sub(2);
        let permits = Semaphore::new(spare.clamp(1, MOST_CHANNELS).into());
        let (idle, declared, source_lifetime) = Default::default();
        Self {
            voucher: Voucher::new(&connection),
            connection,
            permits,
            idle,
            has_spare_channel: true,
            declared,
            source_lifetime,
            leases,
        }
    }

    /// The broker refuses a channel past its limit by closing the connection. So this opens its
    /// only one now, while that would cost no message a delivery.
    pub(crate) async fn with_one_channel(
        connection: Connection,
        leases: Arc<Leases>,
    ) -> lapin::Result<Self> {
        let publisher = Self {
            permits: Semaphore::new(1),
            has_spare_channel: false,
            ..Self::new(connection, leases)
        };
        let channel = publisher.channel().await?;
        publisher.idle.lock().await.push(channel);
        Ok(publisher)
    }

    /// Returns once the copy is safe in the broker, trying for as long as that might help.
    pub(crate) async fn store(
        &self,
        mut target: Target<'_>,
        payload: &[u8],
        properties: BasicProperties,
    ) -> Result<(), Error> {
        let queue = match &mut target {
            Target::Delay { tier, source } => {
                *tier = tier.for_source(self.lifetime_of(source).await);
                tier.name(source)
            }
            Target::DeadLetters(queue) => (*queue).clone(),
        };
        let failed = |error: Error| error.during(format_args!("cannot store a copy in `{queue}`"));
        let properties = self.voucher.sign(properties, self.spare_channel()).await;
        self.check_size(&properties).map_err(failed)?;
        let mut reconnect = Reconnect::default();
        loop {
            let permit = self.permits.acquire().await;
            let tried = timeout(CONFIRM_TIME, self.try_once(target, &queue, payload, &properties));
            let silent = |_| Err(Error::unavailable("the broker did not confirm it"));
            let outcome = tried.await.unwrap_or_else(silent).map_err(failed);
            drop(permit);
            let Err(error) = outcome else { break };
            if !error.may_pass() || !self.connection.status().connected() {
                return Err(error);
            }
            let wait = reconnect.failed(&error);
            sleep(wait).await;
        }
        let trusted = self.declared.lock().await.get(&queue).copied();
        if let Some(trusted) = trusted.filter(|&from| from > Instant::now()) {
            sleep_until(trusted).await;
        }
        Ok(())
    }

    pub(crate) async fn keep_delay_queues(&self) -> Infallible {
        loop {
            sleep(LEASE_CHECKS).await;
            for queue in self.leases.due().await {
                let _permit = self.permits.acquire().await;
                if let Ok(channel) = self.channel().await
                    && self.leases.renew(&channel, &queue).await.is_ok()
                {
                    self.idle.lock().await.push(channel);
                }
            }
        }
    }

    /// The messages that are ready in `queue`, or `None` if in doubt.
    pub(crate) async fn ready_in(&self, queue: &ShortString) -> Option<u32> {
        if !inquiry::is_safe_to_quote(queue) {
            return None;
        }
        let counts = inquiry::counts(&self.spare_channel().await?, queue).await.ok()??;
        Some(counts.message_count())
    }

    /// If in doubt, the source lasts, and so no retry can expire.
    async fn lifetime_of(&self, source: &ShortString) -> Lifetime {
        let ask = async || inquiry::lifetime(self.spare_channel().await?, source).await;
        let decide = async || ask().await.unwrap_or(Lifetime::Lasting);
        *self.source_lifetime.get_or_init(decide).await
    }

    /// Properties cannot span frames, and one that is too large ends the connection that meets it.
    fn check_size(&self, properties: &BasicProperties) -> Result<(), Error> {
        let most = self.connection.configuration().frame_max() as usize;
        let written = gen_properties(properties)(Vec::new().into());
        match written.map(|written| written.write.len() + BROKERS_HEADERS) {
            Ok(size) if size > most => {
                let failure = format!("its headers need {size} bytes, and `frame_max` is {most}");
                Err(Error::new(ErrorKind::Other, failure))
            }
            _ => Ok(()),
        }
    }

    /// A channel is used again only if nothing is outstanding on it; dropping it closes it.
    async fn try_once(
        &self,
        target: Target<'_>,
        queue: &ShortString,
        payload: &[u8],
        properties: &BasicProperties,
    ) -> Result<(), Error> {
        let channel = self.channel().await.map_err(Error::of_client)?;
        let publish = async || {
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            let properties = properties.clone();
            channel
                .basic_publish("".into(), queue.clone(), options, payload, properties)
                .await?
                .await
        };
        // A stranger's queue of this name would keep the copy for ever, and declaring finds it out.
        // The dead-letter queue may be of any kind, so it is declared only if it is missing.
        if matches!(target, Target::Delay { .. }) {
            self.declare(&channel, target, queue).await?;
        }
        let mut answer = publish().await.map_err(Error::of_client)?;
        if matches!(answer, Confirmation::Ack(Some(_))) {
            // Others that were returned with this one may have made it again already.
            let is_stale =
                |name: &ShortString, from: Instant| name == queue && from <= Instant::now();
            self.declared.lock().await.retain(|name, from| !is_stale(name, *from));
            self.declare(&channel, target, queue).await?;
            answer = publish().await.map_err(Error::of_client)?;
        }
        // Only after the confirm, so that the lease covers the copy's whole wait.
        if matches!(target, Target::Delay { tier, .. } if tier.is_temporary()) {
            self.leases.renew(&channel, queue).await.map_err(Error::of_client)?;
        }
        self.idle.lock().await.push(channel);
        match answer {
            Confirmation::Ack(None) => Ok(()),
            Confirmation::Ack(Some(_)) => Err(Error::unavailable("the queue has gone")),
            _ => Err(Error::unavailable("the broker refused it, as when a queue is full")),
        }
    }

    async fn channel(&self) -> lapin::Result<Channel> {
        if let Some(channel) = self.idle.lock().await.pop() {
            return Ok(channel);
        }
        let channel = self.connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        Ok(channel)
    }

    async fn declare(
        &self,
        channel: &Channel,
        target: Target<'_>,
        queue: &ShortString,
    ) -> Result<(), Error> {
        // Held throughout, so that nothing is published to a quorum queue that is still starting.
        let mut declared = self.declared.lock().await;
        if declared.contains_key(queue) {
            return Ok(());
        }
        let infancy = if self.ready_in(queue).await.is_some() { Duration::ZERO } else { INFANCY };
        let arguments = match target {
            Target::Delay { tier, source } => tier.arguments(source),
            Target::DeadLetters(_) => without_delivery_limit(),
        };
        let answer =
            channel.queue_declare(queue.clone(), QueueDeclareOptions::durable(), arguments);
        answer.await.map_err(|error| match refusal(&error, AMQPSoftError::PRECONDITIONFAILED) {
            Some(_) if limit(&error).is_some() => Error::of_client(error),
            // Another has just made it, so the next try will find it.
            Some(difference) if matches!(target, Target::DeadLetters(_)) => {
                Error::unavailable(difference)
            }
            Some(difference) => Error::invalid(difference),
            None => Error::of_client(error),
        })?;
        declared.insert(queue.clone(), Instant::now() + infancy);
        Ok(())
    }

    async fn spare_channel(&self) -> Option<Channel> {
        if !self.has_spare_channel {
            return None;
        }
        self.connection.create_channel().await.ok()
    }
}
