//! A destination that is down, and the breaker that keeps it from making dead letters.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use crate::harness::*;

/// It fails every message until it is up, and those whose id starts with `bad` for ever.
#[derive(Clone, Default)]
pub(crate) struct Destination {
    pub(crate) is_up: Arc<AtomicBool>,
    pub(crate) sent: Seen,
    pub(crate) done: Seen,
}

impl Destination {
    pub(crate) fn handler(&self) -> impl Fn(Message) -> Ready<Outcome> + use<> {
        let Self { is_up, sent, done } = self.clone();
        move |message| {
            sent.note(&message);
            let is_taken = is_up.load(Relaxed) && !message.id().starts_with("bad");
            ready(is_taken.then(|| done.note(&message)).ok_or("down"))
        }
    }
}

/// A message that is handed back even once would be in the dead-letter queue.
pub(crate) async fn an_outage_of_ten_policies_costs_no_message_and_no_delivery() {
    let (site, destination) = (Site::new().await, Destination::default());
    site.limit_deliveries(0).await;
    for id in 0..200 {
        site.push(&id.to_string()).await;
    }
    let policy = policy(r#"fixed(delay = "400ms"), max = 2, breaker(after = 5, probe = "200ms")"#);
    let running = start(site.consumer(policy, destination.handler()));
    destination.sent.reaches(5).await;
    let began = Instant::now();
    tokio::time::sleep(10 * ms(800)).await;
    destination.sent.reaches(10).await;
    let (sent, lasted) = (destination.sent.all().len(), began.elapsed());
    assert!(sent <= 5 + (lasted.as_millis() / 100) as usize, "{sent} attempts in {lasted:?}");

    destination.is_up.store(true, Relaxed);
    destination.done.reaches(200).await;
    assert_eq!((destination.done.distinct(), site.count(&site.dead).await), (200, Some(0)));
    running.stop().await;
}

pub(crate) async fn one_bad_message_among_good_ones_is_a_dead_letter_on_time() {
    let (site, destination) = (Site::new().await, Destination::default());
    destination.is_up.store(true, Relaxed);
    for id in ["a", "bad", "b"] {
        site.push(id).await;
    }
    let policy = policy(r#"fixed(delay = "10ms"), max = 3, breaker(after = 2, probe = "1h")"#);
    let running = start(site.consumer(policy, destination.handler()));
    assert_eq!(site.take(&site.dead).await.data, b"bad");
    running.stop().await;
    assert_eq!(
        (destination.sent.attempts("bad"), destination.done.distinct()),
        (vec![1, 2, 3, 4], 2)
    );
}

pub(crate) async fn the_probe_is_a_message_that_has_not_failed() {
    is_the_first_probe(with_id("good")).await;
}

pub(crate) async fn a_message_that_was_passed_over_has_not_failed() {
    let (site, destination) = (Site::new().await, Destination::default());
    for id in ["a", "b", "good"] {
        site.push(id).await;
    }
    let policy = policy(r#"fixed(delay = "1h"), max = 5, breaker(after = 2, probe = "1h")"#);
    let running = start(site.consumer(policy, destination.handler()).concurrency(1));
    // The consumer holds the last for 5 s, or until it stops, and then passes it over.
    site.holds(&site.queue, 0).await;
    running.stop().await;
    let copy = site.take(&site.queue).await;
    assert_eq!(header(&copy, "backoff-id"), "good");
    is_the_first_probe(copy.properties).await;
}

async fn is_the_first_probe(good: BasicProperties) {
    let (site, destination) = (Site::new().await, Destination::default());
    destination.is_up.store(true, Relaxed);
    // The first three open it, and ten on either side of the good one have failed elsewhere.
    for id in 0..23 {
        if id == 13 {
            site.send("good", good.clone()).await;
        }
        let failed = table([("backoff-state", text("v1;retries=1"))]);
        site.send("bad", with_id(&format!("bad {id}")).with_headers(failed)).await;
    }
    let policy = policy(r#"fixed(delay = "1h"), max = 5, breaker(after = 3, probe = "1s")"#);
    let running = start(site.consumer(policy, destination.handler()).concurrency(1));
    destination.sent.reaches(4).await;
    running.stop().await;
    assert_eq!(destination.sent.all()[3].properties(), &with_id("good"));
}

pub(crate) async fn a_run_of_bad_messages_does_not_hide_the_good_ones() {
    let (site, destination) = (Site::new().await, Destination::default());
    destination.is_up.store(true, Relaxed);
    for id in 0..300 {
        site.push(&format!("{} {id}", if id < 200 { "bad" } else { "good" })).await;
    }
    // To probe with each bad one in turn would take minutes.
    let running =
        start(site.consumer(policy(r#"fixed(delay = "1h"), breaker"#), destination.handler()));
    destination.done.reaches(40).await;
    running.stop().await;
}

pub(crate) async fn bad_messages_of_a_higher_priority_are_not_every_probe() {
    let (site, destination) = (Site::new().await, Destination::default());
    destination.is_up.store(true, Relaxed);
    site.delete(&site.queue).await;
    let classic = [("x-queue-type", text("classic")), ("x-max-priority", 10.into())];
    site.declare(&site.queue, table(classic)).await;
    for id in 0..30 {
        let failed = table([("backoff-state", text("v1;retries=1"))]);
        site.send("bad", with_id(&format!("bad {id}")).with_headers(failed).with_priority(9)).await;
    }
    let policy = policy(r#"fixed(delay = "1ms"), max = 99, breaker(after = 5, probe = "50ms")"#);
    let running = start(site.consumer(policy, destination.handler()));
    // The sixth is a probe.
    destination.sent.reaches(6).await;
    site.push("good").await;
    destination.done.reaches(1).await;
    running.stop().await;
}

pub(crate) async fn the_breaker_stays_open_across_connections_and_shutdown_holds_nothing() {
    let (site, destination, (proxy, url)) =
        (Site::new().await, Destination::default(), proxy().await);
    for id in 0..40 {
        site.push(&id.to_string()).await;
    }
    let policy = policy(r#"fixed(delay = "1ms"), max = 9, breaker(after = 2, probe = "1h")"#);
    let running = start(Consumer::new(url, &site.queue, policy, destination.handler()));
    destination.sent.reaches(2).await;
    // Longer than a new delay queue is distrusted, during which the failed ones are held.
    tokio::time::sleep(ms(3000)).await;
    // It holds one, so as to stay subscribed.
    site.holds(&site.queue, 39).await;
    proxy.cut();
    eventually("tries to connect", async || proxy.refused() >= 1).await;
    proxy.mend();
    let connections = || String::from_utf8_lossy(&proxy.sent()).matches("AMQP\0").count();
    eventually("a second connection", async || connections() == 2).await;
    tokio::time::sleep(ms(1000)).await;
    running.stop().await;
    assert_eq!(destination.sent.all().len(), 2);
    eventually("every message", async || site.count(&site.queue).await >= Some(40)).await;
}
