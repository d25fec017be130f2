//! What a handler is given.

use std::sync::Arc;

use lapin::BasicProperties;
use lapin::message::Delivery;

use crate::envelope::{self, Original};

/// One attempt at one RabbitMQ message, which looks as it did when it was first delivered.
#[derive(Clone, Debug)]
pub struct Message {
    pub(crate) original: Arc<Original>,
    pub(crate) attempt: u32,
}

impl Message {
    /// Makes a message with no broker, to test a handler with.
    ///
    /// ```
    /// use backoff_rabbitmq::Message;
    /// use backoff_rabbitmq::lapin::{BasicProperties, message::Delivery};
    ///
    /// let mut delivery = Delivery::mock(1, "shop".into(), "orders".into(), false, "hello".into());
    /// delivery.properties = BasicProperties::default().with_message_id("order-7".into());
    /// let message = Message::for_test(delivery, 2);
    /// assert_eq!((message.id(), message.attempt()), ("order-7", 2));
    /// ```
    pub fn for_test(delivery: Delivery, attempt: u32) -> Self {
        Self { original: Arc::new(envelope::original(delivery)), attempt }
    }

    /// The producer's `message_id`, which makes a good idempotency key.
    ///
    /// A message without one gets a random id, which lasts from the moment that its first retry or
    /// dead letter is stored. If the first attempt is cut short, as by a crash, the next delivery
    /// has another id: nothing in AMQP tells a redelivered message from its twin.
    pub fn id(&self) -> &str {
        &self.original.id
    }

    /// The number of this attempt, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The message's body.
    pub fn payload(&self) -> &[u8] {
        &self.original.payload
    }

    /// The producer's properties and headers.
    ///
    /// A `user_id` here has been checked by the broker. A retry or a dead letter keeps it only if it
    /// was stored by the user that this connection's URL names, and otherwise has just a
    /// [`claimed_user_id`](Self::claimed_user_id).
    pub fn properties(&self) -> &BasicProperties {
        &self.original.properties
    }

    /// The producer's `user_id`, even if nothing vouches for it. Anyone who may publish to the queue
    /// can claim any name, so decide what a message may do by [`properties`](Self::properties).
    pub fn claimed_user_id(&self) -> Option<&str> {
        self.original.claimed_user_id.as_ref().map(|user| user.as_str())
    }

    /// The exchange that the producer published to.
    pub fn exchange(&self) -> &str {
        self.original.exchange.as_str()
    }

    /// The routing key that the producer published with.
    pub fn routing_key(&self) -> &str {
        self.original.routing_key.as_str()
    }

    /// Whether the exchange and routing key were read from our headers, as on a retry.
    /// The broker does not vouch for them then: anyone who may publish to the queue can write those.
    pub fn is_restored(&self) -> bool {
        self.original.restored
    }
}
