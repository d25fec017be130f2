//! Listing and redriving a dead-letter queue.

use std::collections::BTreeMap;
use std::fmt;

use lapin::types::ShortString;

use crate::broker::queue_name;
use crate::reader::Reader;
use crate::{Broker, DeadLetter, Error, envelope};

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
    /// A quorum queue counts each listing as a delivery, and may drop a letter after 20. So one
    /// that has had 10 is replaced by a copy, at the back of the queue. A listing also changes such
    /// a queue's order, so a [`limit`](Self::limit) may take other letters the next time.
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
    /// short loses none, and may repeat the last few.
    ///
    /// # Errors
    ///
    /// As for [`list`](Self::list), or at a letter whose queue is unknown, missing or full. That
    /// letter and those not yet taken stay.
    pub async fn redrive(&self) -> Result<BTreeMap<String, u64>, Error> {
        let mut reader = Reader::open(&self.broker, &self.queue, self.limit).await?;
        let mut counts = BTreeMap::new();
        let outcome = async {
            while let Some(delivery) = reader.take().await? {
                let moved = async {
                    let letter = DeadLetter::new(envelope::duplicate(&delivery));
                    let to = self.destination(&mut reader, &letter).await?;
                    let properties = envelope::for_redrive(&delivery)?;
                    reader.replace(&delivery, &to, properties).await.map(|()| to)
                };
                match moved.await {
                    Ok(to) => *counts.entry(to.into()).or_default() += 1,
                    Err(error) => return reader.renew_if_worn(&delivery).await.and(Err(error)),
                }
            }
            Ok(())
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

    async fn destination(
        &self,
        reader: &mut Reader,
        letter: &DeadLetter,
    ) -> Result<ShortString, Error> {
        let Some(to) = self.to.as_deref().or(letter.queue()) else {
            let letter = letter.id().map_or("a letter".into(), |id| format!("the letter {id:?}"));
            let failure =
                format!("{letter} does not say where it came from; name a queue to redrive it to");
            return Err(Error::invalid(failure));
        };
        if to == self.queue {
            return Err(Error::invalid(format_args!("cannot redrive `{to}` to itself")));
        }
        let to = queue_name(to)?;
        reader.require(&to).await?;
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
