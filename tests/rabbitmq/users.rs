//! A producer's `user_id`, which the broker checks, and which a handler may trust.

use backoff_rabbitmq::DeadLetters;

use crate::harness::*;

/// The checked user and the claimed one, at each attempt at the message with this id.
fn users(seen: &Seen, id: &str) -> Vec<String> {
    let both = |message: &Message| {
        let checked = message.properties().user_id().as_ref().map_or("-", |user| user.as_str());
        format!("{checked}/{}", message.claimed_user_id().unwrap_or("-"))
    };
    seen.all().iter().filter(|message| message.id() == id).map(both).collect()
}

fn from_producer(id: &str) -> BasicProperties {
    with_id(id).with_user_id("producer".into())
}

pub(crate) async fn a_user_id_lasts_through_retries_and_a_redrive_and_a_mere_claim_is_never_one() {
    let (site, seen) = (Site::new().await, Seen::default());
    let producer = Site::at(&url_of("producer:producer"), &site.queue).await;
    let claim = AMQPValue::FieldTable(table([("user-id", text("admin"))]));
    let claim = table([("backoff-original", claim)]);
    producer.send("", from_producer("honest")).await;
    producer.send("", with_id("nameless").with_headers(claim.clone())).await;
    producer.send("", from_producer("named").with_headers(claim)).await;
    site.declare(&site.dead, table([])).await;
    let running = start(site.consumer(retries(1), seen.failing(2)));
    site.holds(&site.dead, 3).await;
    DeadLetters::new(url(), &site.dead).redrive().await.unwrap();
    seen.reaches(12).await;
    running.stop().await;
    assert_eq!(users(&seen, "honest"), ["producer/producer"; 4]);
    assert_eq!(users(&seen, "nameless"), ["-/admin"; 4]);
    assert_eq!(users(&seen, "named"), ["-/admin"; 4]);
}

/// As under a certificate or a token, the broker knows the connection by a name that is not the URL's.
pub(crate) async fn a_connection_that_cannot_vouch_still_retries_and_redrives() {
    let (site, seen, (proxy, url)) = (Site::new().await, Seen::default(), proxy().await);
    let url = url.replace("guest:", "ghost:");
    proxy.swap(*b"\0gho", *b"\0gue");
    let producer = Site::at(&url_of("producer:producer"), &site.queue).await;
    producer.send("", from_producer("retried")).await;
    site.declare(&site.dead, table([])).await;
    producer.publish("", &site.dead, "", from_producer("redriven")).await;
    DeadLetters::new(&url, &site.dead).to(&site.queue).redrive().await.unwrap();
    let running = start(Consumer::new(url, &site.queue, retries(1), seen.failing(1)));
    seen.reaches(4).await;
    running.stop().await;
    assert_eq!(users(&seen, "retried"), ["producer/producer", "-/producer"]);
    assert_eq!(users(&seen, "redriven"), ["-/producer"; 2]);
}
