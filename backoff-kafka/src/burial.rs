//! Putting a record that was given up in the dead-letter topic.

use backoff_core::__private::consumers::{GiveUp, Reconnect, warn};
use rdkafka::message::OwnedMessage;

use crate::config::{Configs, invalid};
use crate::context::Context;
use crate::headers;
use crate::record::Id;
use crate::sender::{Sender, may_pass};
use crate::{Error, ErrorKind};

/// Where the user wants dead letters to go.
#[derive(Clone, Debug)]
pub(crate) enum Destination {
    Unset,
    Dropped,
    Topic(String),
}

pub(crate) enum Burial {
    Nowhere,
    Dropped,
    Topic { topic: String, group: String, sender: Box<Sender> },
}

impl Burial {
    pub(crate) fn new(
        destination: Destination,
        configs: &Configs,
        context: Context,
    ) -> Result<Self, Error> {
        Ok(match destination {
            Destination::Unset => Self::Nowhere,
            Destination::Dropped => Self::Dropped,
            Destination::Topic(topic) => {
                let sender = Box::new(Sender::new(configs.producer.clone(), context)?);
                Self::Topic { topic, group: configs.group.clone(), sender }
            }
        })
    }

    pub(crate) fn goes_to(&self, name: &str) -> bool {
        matches!(self, Self::Topic { topic, .. } if topic == name)
    }

    /// Returns once the broker has confirmed the letter, trying for as long as that might help.
    pub(crate) async fn store<E>(
        &self,
        message: &OwnedMessage,
        why: GiveUp<E>,
    ) -> Result<GiveUp<E>, Error> {
        let given_up = format!("the record {} was given up ({})", Id(message), why.reason);
        let (topic, group, sender) = match self {
            Self::Nowhere => {
                let failure = format!("{given_up}; set `dead_letter_topic` or `drop_dead_letters`");
                return Err(Error::new(ErrorKind::NoDeadLetter, failure));
            }
            Self::Dropped => return Ok(why),
            Self::Topic { topic, group, sender } => (topic, group, sender),
        };
        let headers = headers::for_letter(message, group, &why);
        let mut reconnect = Reconnect::default();
        loop {
            let error = match sender.send(message, topic, None, &headers).await {
                Ok(0) => return Ok(why),
                Ok(_) => {
                    warn(&format_args!(
                        "{given_up}, and fits `{topic}` only without some of our headers: {}",
                        why.text
                    ));
                    return Ok(why);
                }
                Err(error) => error,
            };
            let failure = format!("{given_up}, but cannot be stored in `{topic}`: {error}");
            if !may_pass(&error) {
                return Err(Error::new(ErrorKind::NoDeadLetter, failure));
            }
            let wait = reconnect.failed(&failure);
            tokio::time::sleep(wait).await;
        }
    }
}

pub(crate) fn reads_its_own(topic: &str) -> Error {
    invalid(format_args!("the consumer would read its own dead letters from `{topic}`"))
}
