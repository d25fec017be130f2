//! Taking the letters of a dead-letter queue one by one, and putting copies in their place.

use std::collections::HashSet;
use std::time::Duration;

use lapin::message::Delivery;
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPSoftError, constants::REPLY_SUCCESS};
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use tokio::time::timeout;

use crate::broker::queue_name;
use crate::error::{Setback, refusal};
use crate::{Broker, Error, ErrorKind, envelope};

const PATIENCE: Duration = Duration::from_secs(30);
/// Half of the deliveries that RabbitMQ 4 allows a message in a quorum queue by default.
const WORN: i64 = 10;

/// A letter that is taken and not replaced goes back when this is closed or dropped. A quorum queue
/// puts it behind those that went back before.
pub(crate) struct Reader {
    queue: ShortString,
    /// How many more it may take, which keeps it from those that arrive meanwhile.
    left: u64,
    existing: HashSet<ShortString>,
    taking: Channel,
    /// Apart, since the broker closes a channel to refuse it.
    sending: Option<Channel>,
    connection: Connection,
}

impl Reader {
    pub(crate) async fn open(broker: &Broker, queue: &str, limit: u64) -> Result<Self, Error> {
        let queue = queue_name(queue)?;
        let connection = timeout(PATIENCE, broker.connect()).await.map_err(|_| silent())??;
        let taking = answer(connection.create_channel()).await?;
        let left = limit.min(ready_in(&taking, &queue).await?.into());
        Ok(Self { queue, left, existing: HashSet::new(), taking, sending: None, connection })
    }

    pub(crate) async fn take(&mut self) -> Result<Option<Delivery>, Error> {
        if self.left == 0 {
            return Ok(None);
        }
        let got = answer(self.taking.basic_get(self.queue.clone(), Default::default())).await;
        let got =
            got.map_err(|error| error.during(format_args!("cannot read `{}`", self.queue)))?;
        self.left = if got.is_some() { self.left - 1 } else { 0 };
        Ok(got.map(|message| envelope::before_its_death(message.delivery)))
    }

    pub(crate) async fn require(&mut self, queue: &ShortString) -> Result<(), Error> {
        if !self.existing.contains(queue) {
            ready_in(&self.sending().await?, queue).await?;
            self.existing.insert(queue.clone());
        }
        Ok(())
    }

    /// Stores a copy with these properties in `to`, and only then removes the letter.
    pub(crate) async fn replace(
        &mut self,
        letter: &Delivery,
        to: &ShortString,
        properties: BasicProperties,
    ) -> Result<(), Error> {
        let (channel, options) =
            (self.sending().await?, BasicPublishOptions { mandatory: true, immediate: false });
        let sent = channel.basic_publish("".into(), to.clone(), options, &letter.data, properties);
        match answer(async { sent.await?.await }).await? {
            Confirmation::Ack(None) => answer(letter.acker.ack(Default::default())).await.map(drop),
            Confirmation::Ack(Some(_)) => Err(Error::unavailable(format_args!("`{to}` has gone"))),
            _ => Err(Error::unavailable(format_args!("`{to}` refused a copy, as when it is full"))),
        }
    }

    /// Returns whether the letter was so near the delivery limit that it is now at the back.
    pub(crate) async fn renew_if_worn(&mut self, letter: &Delivery) -> Result<bool, Error> {
        let deliveries = envelope::deliveries(&letter.properties);
        if deliveries < WORN {
            return Ok(false);
        }
        let (queue, properties) = (self.queue.clone(), envelope::for_renewal(letter));
        self.replace(letter, &queue, properties).await.map_err(|error| {
            error.during(format_args!(
                "a letter has been delivered {deliveries} times, and if `{queue}` has a delivery \
                 limit, more listings will delete it; list as a user who may write to the queue, \
                 and leave room in it, so that a copy can take its place"
            ))
        })?;
        self.left += 1;
        Ok(true)
    }

    pub(crate) async fn close(&mut self) -> Result<(), Error> {
        if !self.taking.status().connected() {
            return Ok(());
        }
        answer(self.taking.close(REPLY_SUCCESS, "OK".into())).await?;
        answer(self.connection.close(REPLY_SUCCESS, "OK".into())).await
    }

    async fn sending(&mut self) -> Result<Channel, Error> {
        if let Some(open) = self.sending.clone().filter(|channel| channel.status().connected()) {
            return Ok(open);
        }
        let channel = answer(self.connection.create_channel()).await?;
        answer(channel.confirm_select(Default::default())).await?;
        Ok(self.sending.insert(channel).clone())
    }
}

async fn ready_in(channel: &Channel, queue: &ShortString) -> Result<u32, Error> {
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    let declared = channel.queue_declare(queue.clone(), passive, Default::default());
    Ok(answer(declared).await?.message_count())
}

async fn answer<T>(request: impl Future<Output = lapin::Result<T>>) -> Result<T, Error> {
    timeout(PATIENCE, request).await.map_err(|_| silent())?.map_err(|error| {
        match (Setback::of(&error), refusal(&error, AMQPSoftError::NOTFOUND)) {
            (Some(Setback::Unreadable), _) => Error::unreadable(),
            (_, Some(why)) if why.contains("no queue") => Error::invalid(why),
            _ => Error::of_client(error),
        }
    })
}

fn silent() -> Error {
    Error::new(ErrorKind::Unavailable, "RabbitMQ does not answer")
}
