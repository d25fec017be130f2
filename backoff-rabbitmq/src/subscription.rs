//! A subscription to a queue, whose prefetch can change.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;

use futures_core::Stream;
use lapin::message::Delivery;
use lapin::protocol::AMQPSoftError;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, Consumer};

use crate::error::refusal;

/// Gives the new consumer, and the last deliveries of the old one.
type Change = Pin<Box<dyn Future<Output = lapin::Result<(Consumer, Vec<Delivery>)>> + Send>>;

pub(crate) struct Subscription {
    channel: Channel,
    consumer: Consumer,
    prefetch: u16,
    /// Kept here, so that a change which is cancelled loses sight of no delivery.
    change: Option<Change>,
}

impl Subscription {
    pub(crate) async fn open(
        channel: Channel,
        queue: ShortString,
        prefetch: u16,
    ) -> lapin::Result<Self> {
        let consumer = consume(&channel, queue, prefetch).await?;
        Ok(Self { channel, consumer, prefetch, change: None })
    }

    pub(crate) fn prefetch(&self) -> u16 {
        self.prefetch
    }

    /// `None` if the broker has cancelled the subscription.
    pub(crate) async fn next(&mut self) -> Option<lapin::Result<Delivery>> {
        next_of(&mut self.consumer).await
    }

    /// Starts afresh, with room for `prefetch` more, and gives what had arrived before. The queue is
    /// never without a consumer, since the broker might delete it for that.
    pub(crate) async fn change(&mut self, prefetch: u16) -> lapin::Result<Vec<Delivery>> {
        let (channel, mut old) = (self.channel.clone(), self.consumer.clone());
        self.prefetch = prefetch;
        self.change = Some(Box::pin(async move {
            let new = consume(&channel, old.queue(), prefetch).await?;
            Ok((new, cancel(&channel, &mut old).await?))
        }));
        self.finish_change().await
    }

    /// Gives what had arrived before.
    pub(crate) async fn end(&mut self) -> lapin::Result<Vec<Delivery>> {
        let mut last = self.finish_change().await?;
        last.extend(cancel(&self.channel, &mut self.consumer).await?);
        Ok(last)
    }

    async fn finish_change(&mut self) -> lapin::Result<Vec<Delivery>> {
        let Some(change) = &mut self.change else { return Ok(Vec::new()) };
        let changed = change.await;
        self.change = None;
        let (consumer, last) = changed?;
        self.consumer = consumer;
        Ok(last)
    }
}

/// Whether a subscription was refused because the queue is a stream.
pub(crate) fn is_to_a_stream(error: &lapin::Error) -> bool {
    refusal(error, AMQPSoftError::PRECONDITIONFAILED)
        .is_some_and(|why| why.contains("invalid arg 'x-priority'"))
}

async fn consume(channel: &Channel, queue: ShortString, prefetch: u16) -> lapin::Result<Consumer> {
    // The default priority means nothing to a queue, and a stream refuses it.
    let mut arguments = FieldTable::default();
    arguments.insert("x-priority".into(), AMQPValue::LongInt(0));
    channel.basic_qos(prefetch, Default::default()).await?;
    // If this call were dropped, lapin would keep the connection open for a consumer that nothing
    // reads. A task finishes it, and then drops the consumer.
    let channel = channel.clone();
    let call =
        async move { channel.basic_consume(queue, "".into(), Default::default(), arguments).await };
    tokio::spawn(call).await.map_err(io::Error::other)?
}

async fn cancel(channel: &Channel, consumer: &mut Consumer) -> lapin::Result<Vec<Delivery>> {
    channel.basic_cancel(consumer.tag(), Default::default()).await?;
    let mut last = Vec::new();
    while let Some(delivery) = next_of(consumer).await {
        last.push(delivery?);
    }
    Ok(last)
}

async fn next_of(consumer: &mut Consumer) -> Option<lapin::Result<Delivery>> {
    poll_fn(|cx| Pin::new(&mut *consumer).poll_next(cx)).await
}
