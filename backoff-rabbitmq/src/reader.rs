//! Taking the letters of a dead-letter queue, and putting copies in their place.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicPublishOptions};
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation, Connection, Queue};
use tokio::time::timeout;

use crate::broker::queue_name;
use crate::dead_letter::before_its_death;
use crate::error::{Setback, missing_queue};
use crate::inquiry::{self, Lifetime};
use crate::subscription::Subscription;
use crate::voucher::Voucher;
use crate::{Broker, Error, ErrorKind, envelope};

const PATIENCE: Duration = Duration::from_secs(30);
/// How long a subscription waits for a letter that was counted, which another reader may have taken.
const LULL: Duration = Duration::from_secs(1);
/// After this many deliveries a letter is replaced, if it can be. A queue's delivery limit cannot be
/// read, and this is the least that is spared.
const WORN: i64 = 3;
/// After this many it must be. It is half of what RabbitMQ 4 allows by default.
const WORN_OUT: i64 = 10;

/// The copy that is to take a letter's place.
pub(crate) struct Successor<'a> {
    pub(crate) to: ShortString,
    pub(crate) properties: BasicProperties,
    pub(crate) payload: &'a [u8],
}

/// A letter that is taken and not removed goes back when this is closed or dropped. A quorum queue
/// puts it behind those that went back before.
pub(crate) struct Reader {
    queue: ShortString,
    /// How many more it may take, which keeps it from those that arrive meanwhile.
    left: u64,
    /// Whether `left` takes account of how many the queue held at the start.
    is_counted: bool,
    /// Whether the queue is known to outlast a subscription, once that has been asked.
    may_subscribe: Option<bool>,
    /// False once the broker has not taken a letter's replacement.
    may_renew: bool,
    counts: HashMap<ShortString, Option<Queue>>,
    is_closed: bool,
    voucher: Voucher,
    taking: Channel,
    /// Apart, since the broker closes a channel to refuse it.
    sending: Option<Channel>,
    connection: Connection,
}

impl Reader {
    pub(crate) async fn open(broker: &Broker, queue: &str, limit: u64) -> Result<Self, Error> {
        let queue = queue_name(queue)?;
        let connection = timeout(PATIENCE, broker.connect()).await.map_err(|_| silent())??;
        let mut taking = answer(connection.create_channel()).await?;
        let ready = answer(inquiry::counts(&taking, &queue)).await?.map(|it| it.message_count());
        if ready.is_none() {
            taking = answer(connection.create_channel()).await?;
        }
        Ok(Self {
            queue,
            left: ready.map_or(limit, |ready| limit.min(ready.into())),
            is_counted: ready.is_some(),
            may_subscribe: None,
            may_renew: true,
            counts: HashMap::new(),
            is_closed: false,
            voucher: Voucher::new(&connection),
            taking,
            sending: None,
            connection,
        })
    }

    pub(crate) async fn take(&mut self) -> Result<Option<Delivery>, Error> {
        if self.left == 0 {
            return Ok(None);
        }
        let got = answer(self.taking.basic_get(self.queue.clone(), Default::default())).await;
        let Some(got) = got.map_err(|error| self.unread(error))? else {
            self.left = 0;
            return Ok(None);
        };
        self.left -= 1;
        if !std::mem::replace(&mut self.is_counted, true) {
            self.left = self.left.min(got.message_count.into());
        }
        Ok(Some(self.as_sent(got.delivery)))
    }

    /// Takes `most` letters, or all that are left.
    pub(crate) async fn take_many(&mut self, most: u16) -> Result<Vec<Delivery>, Error> {
        let count = self.left.min(most.into()) as u16;
        let mut letters = Vec::new();
        // A quorum queue goes to disk for each `basic.get`, but once for a subscription.
        if count > 1 && self.is_counted && self.may_subscribe().await? {
            let taken = answer(subscribe_for(self.taking.clone(), self.queue.clone(), count)).await;
            let taken = taken.map_err(|error| self.unread(error))?;
            letters.extend(taken.into_iter().map(|letter| self.as_sent(letter)));
            self.left = self.left.saturating_sub(letters.len() as u64);
        }
        while letters.len() < count.into()
            && let Some(letter) = self.take().await?
        {
            letters.push(letter);
        }
        Ok(letters)
    }

    /// How many consumers `queue` has, if the user may know. It fails if the queue is known to be missing.
    pub(crate) async fn consumers_of(&mut self, queue: &ShortString) -> Result<Option<u32>, Error> {
        if !self.counts.contains_key(queue) {
            let counts = answer(inquiry::counts(&self.sending().await?, queue)).await?;
            self.counts.insert(queue.clone(), counts);
        }
        Ok(self.counts[queue].as_ref().map(Queue::consumer_count))
    }

    /// Publishes all the copies before it waits for a confirm, and says of each whether it is stored.
    pub(crate) async fn store(
        &mut self,
        copies: &[Successor<'_>],
    ) -> Result<Vec<Result<(), Error>>, Error> {
        let (channel, options) =
            (self.sending().await?, BasicPublishOptions { mandatory: true, immediate: false });
        let mut confirms = Vec::new();
        for Successor { to, properties, payload } in copies {
            let sent = async {
                let spare = async { self.connection.create_channel().await.ok() };
                let properties = self.voucher.sign(properties.clone(), spare).await;
                channel.basic_publish("".into(), to.clone(), options, payload, properties).await
            };
            confirms.push(timeout(PATIENCE, sent).await.map_err(|_| silent())?);
        }
        // lapin gives a returned message to whichever confirm comes next, so only its routing key
        // says what was lost.
        let (mut answers, mut gone) = (Vec::new(), HashSet::new());
        for confirm in confirms {
            let answer = timeout(PATIENCE, async { confirm?.await }).await.map_err(|_| silent())?;
            if let Ok(Confirmation::Ack(Some(back)) | Confirmation::Nack(Some(back))) = &answer {
                gone.insert(back.routing_key.clone());
            }
            answers.push(answer);
        }
        let outcome = |(Successor { to, .. }, answer): (&Successor<'_>, _)| match answer {
            Err(error) => Err(explained(error)),
            _ if gone.contains(to) => Err(Error::invalid(format_args!("no queue '{to}'"))),
            Ok(Confirmation::Ack(_)) => Ok(()),
            _ => Err(Error::unavailable(format_args!("`{to}` refused a copy, as when it is full"))),
        };
        Ok(copies.iter().zip(answers).map(outcome).collect())
    }

    pub(crate) async fn remove(&self, letter: &Delivery) -> Result<(), Error> {
        acknowledge(letter, BasicAckOptions { multiple: false }).await
    }

    /// Removes every letter that it holds up to this one. At a close, a quorum queue drops the last
    /// of many separate acknowledgements.
    pub(crate) async fn remove_through(&self, last: &Delivery) -> Result<(), Error> {
        acknowledge(last, BasicAckOptions { multiple: true }).await
    }

    /// Returns whether the letter had been delivered so often that it is now at the back.
    pub(crate) async fn renew_if_worn(&mut self, letter: &Delivery) -> Result<bool, Error> {
        let deliveries = envelope::deliveries(&letter.properties);
        if deliveries < if self.may_renew { WORN } else { WORN_OUT } {
            return Ok(false);
        }
        let (queue, properties) = (self.queue.clone(), envelope::for_renewal(letter));
        let copy = Successor { to: queue.clone(), properties, payload: &letter.data };
        let stored: Result<(), Error> =
            self.store(&[copy]).await.and_then(|each| each.into_iter().collect());
        if stored.is_err() && deliveries < WORN_OUT {
            self.may_renew = false;
            return Ok(false);
        }
        stored.map_err(|error| {
            error.during(format_args!(
                "a letter has been delivered {deliveries} times, and if `{queue}` has a delivery \
                 limit, more listings will delete it; list as a user who may write to the queue, \
                 and leave room in it, so that a copy can take its place"
            ))
        })?;
        self.remove(letter).await?;
        self.left += 1;
        Ok(true)
    }

    /// The broker's answer shows that it has read every acknowledgement.
    pub(crate) async fn close(&mut self) -> Result<(), Error> {
        if std::mem::replace(&mut self.is_closed, true) {
            return Ok(());
        }
        answer(self.taking.close(REPLY_SUCCESS, "OK".into())).await?;
        answer(self.connection.close(REPLY_SUCCESS, "OK".into())).await
    }

    /// The end of a subscription would delete an `auto-delete` queue, with its letters.
    async fn may_subscribe(&mut self) -> Result<bool, Error> {
        if self.may_subscribe.is_none() {
            let asked = inquiry::lifetime(self.sending().await?, &self.queue);
            let lifetime = timeout(PATIENCE, asked).await.map_err(|_| silent())?;
            self.may_subscribe = Some(lifetime.is_some_and(|it| it != Lifetime::Fleeting));
        }
        Ok(self.may_subscribe == Some(true))
    }

    /// Puts back what the broker's dead-lettering and our voucher replaced.
    fn as_sent(&self, letter: Delivery) -> Delivery {
        self.voucher.check(before_its_death(letter))
    }

    fn unread(&self, error: Error) -> Error {
        error.during(format_args!("cannot read `{}`", self.queue))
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

/// Nothing is acknowledged until the subscription has ended, so the broker sends no more than `count`.
async fn subscribe_for(
    channel: Channel,
    queue: ShortString,
    count: u16,
) -> lapin::Result<Vec<Delivery>> {
    let mut subscription = Subscription::open(channel, queue, count).await?;
    let mut letters = Vec::new();
    while letters.len() < count.into()
        && let Ok(Some(letter)) = timeout(LULL, subscription.next()).await
    {
        letters.push(letter?);
    }
    letters.extend(subscription.end().await?);
    Ok(letters)
}

/// On a channel that has closed, lapin sends nothing and gives no error.
async fn acknowledge(letter: &Delivery, options: BasicAckOptions) -> Result<(), Error> {
    match answer(letter.acker.ack(options)).await? {
        true => Ok(()),
        false => {
            Err(Error::unavailable("the channel closed, so some letters stay beside their copies"))
        }
    }
}

async fn answer<T>(request: impl Future<Output = lapin::Result<T>>) -> Result<T, Error> {
    timeout(PATIENCE, request).await.map_err(|_| silent())?.map_err(explained)
}

fn explained(error: lapin::Error) -> Error {
    match (Setback::of(&error), missing_queue(&error)) {
        (Some(Setback::Unreadable), _) => Error::unreadable(),
        (_, Some(why)) => Error::invalid(why),
        _ => Error::of_client(error),
    }
}

fn silent() -> Error {
    Error::new(ErrorKind::Unavailable, "RabbitMQ does not answer")
}
