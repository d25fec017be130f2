//! Listing and redriving a dead-letter queue.

use std::collections::BTreeMap;
use std::fmt;

use lapin::message::Delivery;
use lapin::types::ShortString;

use crate::broker::queue_name;
use crate::reader::{Reader, Successor};
use crate::{Broker, DeadLetter, Error, envelope};

/// The most letters, and about the most bytes, that a redrive has in flight.
const BATCH: u16 = 256;
const BATCH_BYTES: usize = 4 << 20;

/// A dead-letter queue, to look into or to redrive. Each call opens a connection of its own.
///
/// ```no_run
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), backoff_rabbitmq::Error> {
/// let dead = backoff_rabbitmq::DeadLetters::new("amqp://localhost", "orders-dead").limit(100);
/// let mut letters = dead.list().await?;
/// while let Some(letter) = letters.next().await? {
///     println!("{:?}: {:?}", letter.id(), letter.error());
/// }
/// println!("{:?}", dead.redrive().await?); // {"orders": 100}
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "call `list` or `redrive`"]
pub struct DeadLetters {
    broker: Broker,
    queue: String,
    limit: u64,
    to: Option<String>,
}

impl DeadLetters {
    /// The letters in `queue`. `broker` is a URL, lapin's connection builder, or any other [`Broker`].
    pub fn new(broker: impl Into<Broker>, queue: impl Into<String>) -> Self {
        Self { broker: broker.into(), queue: queue.into(), limit: u64::MAX, to: None }
    }

    /// Takes at most this many, from the front of the queue.
    pub fn limit(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    /// Redrives every letter to this queue, wherever it came from.
    pub fn to(self, queue: impl Into<String>) -> Self {
        Self { to: Some(queue.into()), ..self }
    }

    /// Lists the letters that are there now, and consumes none.
    ///
    /// A quorum queue counts each listing as a delivery, and drops a letter at its delivery limit. So one
    /// that has had 3 is replaced by a copy at the back of the queue, if the user may write to it. A
    /// listing also changes such a queue's order, so a [`limit`](Self::limit) may take other letters the next time.
    ///
    /// # Errors
    ///
    /// If the queue does not exist, the broker cannot be reached, or access is denied.
    pub async fn list(&self) -> Result<Listing, Error> {
        Ok(Listing(Reader::open(&self.broker, &self.queue, self.limit).await?))
    }

    /// Returns each letter that is there now to its queue, where it starts at attempt 1 with the
    /// same id. Only that queue's consumers see it. Gives the number that went to each queue.
    ///
    /// A letter is removed only once the broker has confirmed its copy, so a redrive that is cut
    /// short loses none, and may repeat up to 256.
    ///
    /// # Errors
    ///
    /// As for [`list`](Self::list), or at a letter whose queue is unknown, missing or full. That
    /// letter stays, as does every other that has not been copied. A letter that only expired or
    /// overflowed goes back only to a queue that has a consumer, unless [`to`](Self::to) names it.
    pub async fn redrive(&self) -> Result<BTreeMap<String, u64>, Error> {
        let mut reader = Reader::open(&self.broker, &self.queue, self.limit).await?;
        let mut counts = BTreeMap::new();
        let outcome = async {
            // Batches start small, since a stop costs every other letter in hand a delivery.
            let mut most = 1;
            loop {
                let letters = reader.take_many(most).await?;
                let Some(largest) = letters.iter().map(|letter| letter.data.len()).max() else {
                    return Ok(());
                };
                self.redrive_batch(&mut reader, &letters, &mut counts).await?;
                let fit = (BATCH_BYTES / largest.max(1)).clamp(1, BATCH.into());
                most = (2 * most).min(fit as u16);
            }
        };
        match outcome.await.and(reader.close().await) {
            Ok(()) => Ok(counts),
            Err(error) => {
                Err(error.during(format_args!("stopped after {}", counts.values().sum::<u64>())))
            }
        }
    }

    /// What [`redrive`](Self::redrive) would do. It lists the letters to find out.
    ///
    /// # Errors
    ///
    /// As for `redrive`, except that it cannot tell that a queue is full.
    pub async fn dry_run(&self) -> Result<BTreeMap<String, u64>, Error> {
        let (mut letters, mut counts) = (self.list().await?, BTreeMap::new());
        while let Some(letter) = letters.next().await? {
            let to = self.destination(&mut letters.0, &letter).await?;
            *counts.entry(to.into()).or_default() += 1;
        }
        Ok(counts)
    }

    async fn redrive_batch(
        &self,
        reader: &mut Reader,
        letters: &[Delivery],
        counts: &mut BTreeMap<String, u64>,
    ) -> Result<(), Error> {
        let (mut copies, mut failure) = (Vec::new(), None);
        for letter in letters {
            match self.successor(reader, letter).await {
                Ok(copy) => copies.push(copy),
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
        }
        let stored = reader.store(&copies).await?;
        for (copy, _) in copies.iter().zip(&stored).filter(|(_, stored)| stored.is_ok()) {
            *counts.entry(copy.to.to_string()).or_default() += 1;
        }
        let Some(failure) = stored.iter().find_map(|it| it.clone().err()).or(failure) else {
            let Some(last) = letters.last() else { return Ok(()) };
            return reader.remove_through(last).await;
        };
        let is_stored = |at: usize| matches!(stored.get(at), Some(Ok(())));
        let (moved, staying): (Vec<_>, _) = (0..letters.len()).partition(|&at| is_stored(at));
        for at in moved {
            reader.remove(&letters[at]).await?;
        }
        for at in staying {
            reader.renew_if_worn(&letters[at]).await?;
        }
        Err(failure)
    }

    async fn successor<'a>(
        &self,
        reader: &mut Reader,
        letter: &'a Delivery,
    ) -> Result<Successor<'a>, Error> {
        let to = self.destination(reader, &DeadLetter::new(envelope::duplicate(letter))).await?;
        Ok(Successor { to, properties: envelope::for_redrive(letter)?, payload: &letter.data })
    }

    async fn destination(
        &self,
        reader: &mut Reader,
        letter: &DeadLetter,
    ) -> Result<ShortString, Error> {
        let named = || letter.id().map_or("a letter".into(), |id| format!("the letter {id:?}"));
        let Some(to) = self.to.as_deref().or(letter.queue()) else {
            let failure = format!(
                "{} does not say where it came from; name a queue to redrive it to",
                named()
            );
            return Err(Error::invalid(failure));
        };
        if to == self.queue {
            return Err(Error::invalid(format_args!("cannot redrive `{to}` to itself")));
        }
        let to = queue_name(to)?;
        let has_consumer = reader.consumers_of(&to).await? > Some(0);
        // It would expire again under another routing key, which its exchange may not route.
        if self.to.is_none() && letter.is_unread() && !has_consumer {
            return Err(Error::invalid(format_args!(
                "{} expired or overflowed in `{to}`, which has no known consumer and may be a queue \
                 for waiting in; start its consumer, or name a queue to redrive it to",
                named(),
            )));
        }
        Ok(to)
    }
}

/// The letters of a queue, one at a time. Until it ends or is dropped, others cannot see those that
/// it has given.
pub struct Listing(Reader);

impl Listing {
    /// The next letter. At the end, all are back in their queue. If the future is dropped, this
    /// listing may pass over a letter.
    ///
    /// # Errors
    ///
    /// If the connection is lost, or a letter cannot be read, or replaced when it must be. The
    /// letters go back, and each that was taken has had one more delivery.
    pub async fn next(&mut self) -> Result<Option<DeadLetter>, Error> {
        while let Some(delivery) = self.0.take().await? {
            if !self.0.renew_if_worn(&delivery).await? {
                return Ok(Some(DeadLetter::new(delivery)));
            }
        }
        self.0.close().await.map(|()| None)
    }
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").finish_non_exhaustive()
    }
}
