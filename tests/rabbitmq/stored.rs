//! What earlier releases left in a broker.
//!
//! Each file in `stored` has the properties of the copies that its release made of [`sent`], and is
//! never edited. They are those of a first retry, a wait of 300 ms over 2³¹, and a dead letter.

use backoff_rabbitmq::{DeadLetters, Reason};

use crate::harness::*;

/// It was published to the exchange `shop`, with the routing key `order.paid`. It also had the `user_id`
/// `guest`, which those releases did not vouch for.
fn sent() -> BasicProperties {
    let routes = AMQPValue::FieldArray(vec![text("audit")].into());
    BasicProperties::default()
        .with_headers(table([("CC", routes), ("tenant", text("acme"))]))
        .with_delivery_mode(1)
        .with_expiration("600000".into())
}

pub(crate) async fn what_earlier_releases_stored_is_read() {
    for stored in [include_str!("stored/0.2.json"), include_str!("stored/0.3.json")] {
        let [retry, long_wait, letter]: [BasicProperties; 3] =
            serde_json::from_str(stored).unwrap();
        let (site, seen) = (Site::new().await, Seen::default());
        // A delay queue as both releases declared it, which the rest of the long wait is spent in.
        let delay_queue = table([
            ("x-queue-type", text("quorum")),
            ("x-message-ttl", AMQPValue::LongLongInt(512)),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(&site.queue)),
            ("x-dead-letter-strategy", text("at-least-once")),
            ("x-overflow", text("reject-publish")),
        ]);
        site.declare(&site.tier(512), delay_queue).await;
        site.declare(&site.dead, table([("x-queue-type", text("quorum"))])).await;
        site.publish("", &site.tier(512), "retry", retry.clone()).await;
        site.send("long wait", long_wait.clone()).await;
        site.publish("", &site.dead, "letter", letter.clone()).await;

        let letters = DeadLetters::new(url(), &site.dead).to(&site.queue);
        let listed = letters.list().await.unwrap().next().await.unwrap().unwrap();
        assert_eq!(
            (listed.queue(), listed.reason(), listed.attempts(), listed.error()),
            (Some("orders"), Some(Reason::RetriesExhausted), Some(1), Some("no stock"))
        );
        site.holds(&site.dead, 1).await;
        letters.redrive().await.unwrap();

        let running = start(site.consumer(retries(5), seen.failing(0)));
        seen.reaches(3).await;
        running.stop().await;
        for (body, attempt, copy) in
            [("retry", 2, retry), ("long wait", 2, long_wait), ("letter", 1, letter)]
        {
            let message =
                seen.all().into_iter().find(|it| it.payload() == body.as_bytes()).unwrap();
            assert_eq!(message.claimed_user_id(), Some("guest"));
            assert_eq!(text(message.id()), copy.headers().as_ref().unwrap().inner()["backoff-id"]);
            assert_eq!(
                (
                    message.attempt(),
                    message.exchange(),
                    message.routing_key(),
                    message.properties()
                ),
                (attempt, "shop", "order.paid", &sent())
            );
        }
    }
}
