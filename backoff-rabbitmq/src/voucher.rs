//! Carrying a producer's `user_id` through a copy, so that no other publisher can forge it.
//!
//! The broker takes a `user_id` only from that user. So a copy keeps its producer's in the envelope,
//! which anyone could write, and has our user as its own `user_id`, to vouch for the envelope.

use backoff_core::__private::consumers::warn;
use lapin::message::Delivery;
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Connection};
use tokio::sync::OnceCell;

use crate::envelope;

/// Speaks for one connection's user.
pub(crate) struct Voucher {
    /// The user that the URL names.
    user: Option<ShortString>,
    /// Whether the broker knows the connection by that name. A certificate or a token may give it another.
    is_known: OnceCell<bool>,
}

impl Voucher {
    pub(crate) fn new(connection: &Connection) -> Self {
        let user = ShortString::try_new(connection.status().username()).ok();
        Self { user, is_known: OnceCell::new() }
    }

    /// Gives a copy its producer's `user_id` if our user has vouched for it, and otherwise none.
    pub(crate) fn check(&self, mut delivery: Delivery) -> Delivery {
        let properties = &delivery.properties;
        if properties.user_id().is_some() && envelope::has_original(properties) {
            let is_ours = *properties.user_id() == self.user;
            let producer = envelope::claimed_user_id(properties).filter(|_| is_ours);
            delivery.properties = envelope::with_user_id(properties, producer);
        }
        delivery
    }

    /// Puts our user in place of a copy's `user_id`, if it has one. `spare` is a channel that the broker may close.
    pub(crate) async fn sign(
        &self,
        copy: BasicProperties,
        spare: impl Future<Output = Option<Channel>>,
    ) -> BasicProperties {
        if copy.user_id().is_none() {
            return copy;
        }
        envelope::with_user_id(&copy, self.accepted_user(spare).await)
    }

    async fn accepted_user(
        &self,
        spare: impl Future<Output = Option<Channel>>,
    ) -> Option<ShortString> {
        let user = self.user.as_ref()?;
        let ask = async || {
            let tried = try_as(user, &spare.await.ok_or(())?).await.inspect_err(|error| {
                warn(&format_args!(
                    "copies of messages will have no `user_id`, since this connection cannot publish \
                     as the user that its URL names: {error}"
                ));
            });
            Ok::<_, ()>(tried.is_ok())
        };
        self.is_known.get_or_try_init(ask).await.ok()?.then(|| user.clone())
    }
}

/// The broker checks a `user_id` at once, so a transaction that is rolled back sends nothing.
async fn try_as(user: &ShortString, channel: &Channel) -> lapin::Result<()> {
    let properties = BasicProperties::default().with_user_id(user.clone());
    channel.tx_select().await?;
    channel.basic_publish("".into(), "".into(), Default::default(), &[], properties).await?;
    channel.tx_rollback().await
}
