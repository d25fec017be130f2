//! Listing and redriving dead letters.

use std::collections::BTreeMap;

use backoff_rabbitmq::{DeadLetter, DeadLetters, Reason};
use backoff_tests::Loss;

use crate::faults::CONFIRM;
use crate::harness::*;

fn letters(site: &Site) -> DeadLetters {
    DeadLetters::new(url(), &site.dead)
}

async fn list(letters: DeadLetters) -> Vec<DeadLetter> {
    let (mut listing, mut all) = (letters.list().await.unwrap(), Vec::new());
    while let Some(letter) = listing.next().await.unwrap() {
        all.push(letter);
    }
    all
}

async fn ids(letters: DeadLetters) -> String {
    list(letters)
        .await
        .iter()
        .map(|letter| letter.id().unwrap_or("?"))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Makes dead letters of the next `count` messages, in order.
async fn bury(site: &Site, count: u32) {
    let running = start(site.consumer(retries(0), Seen::default().failing(1)).concurrency(1));
    site.holds(&site.dead, count).await;
    running.stop().await;
}

pub(crate) async fn a_listing_consumes_nothing_and_a_redrive_reaches_one_queue() {
    let (site, seen) = (Site::new().await, Seen::default());
    let other = site.declare(&unique(), table([])).await;
    site.fan_out(&[&site.queue, &other]).await;
    for id in ["a", "b", "c"] {
        site.publish(&site.queue, "key", id, with_id(id)).await;
    }
    bury(&site, 3).await;

    let [first] = &list(letters(&site).limit(1)).await[..] else { panic!("not one letter") };
    assert_eq!((first.queue(), first.message().payload()), (Some(&*site.queue), &b"a"[..]));
    assert_eq!(
        (first.reason(), first.attempts(), first.error()),
        (Some(Reason::RetriesExhausted), Some(1), Some("as told"))
    );
    let counts = |count| BTreeMap::from([(site.queue.clone(), count)]);
    assert_eq!(letters(&site).limit(2).dry_run().await.unwrap(), counts(2));
    assert_eq!(ids(letters(&site)).await, "a b c");
    assert_eq!(letters(&site).limit(2).redrive().await.unwrap(), counts(2));
    assert_eq!(ids(letters(&site)).await, "c");

    let running = start(site.consumer(retries(0), seen.failing(0)));
    seen.reaches(2).await;
    running.stop().await;
    let again = &seen.all()[0];
    assert_eq!(
        (again.id(), again.attempt(), again.exchange(), again.routing_key()),
        ("a", 1, &*site.queue, "key")
    );
    assert_eq!(site.count(&other).await, Some(3));
}

pub(crate) async fn no_number_of_listings_wears_a_letter_out() {
    // As we declare it, and as RabbitMQ 4 has a plain quorum queue.
    for is_ours in [true, false] {
        let site = Site::new().await;
        if !is_ours {
            let limited =
                table([("x-queue-type", text("quorum")), ("x-delivery-limit", 20.into())]);
            site.declare(&site.dead, limited).await;
        }
        for id in ["a", "b", "c"] {
            site.push(id).await;
        }
        bury(&site, 3).await;
        for _ in 0..25 {
            assert_eq!(ids(letters(&site)).await, "a b c");
        }
        assert_eq!(list(letters(&site)).await[0].error(), Some("as told"));
        // Other tools only hand a letter back.
        for _ in 0..if is_ours { 25 } else { 0 } {
            let got = site.channel.basic_get(site.dead.as_str().into(), Default::default());
            let requeue = backoff_rabbitmq::lapin::options::BasicRejectOptions { requeue: true };
            got.await.unwrap().unwrap().acker.reject(requeue).await.unwrap();
            site.holds(&site.dead, 3).await;
        }
    }
}

pub(crate) async fn a_redrive_that_is_cut_short_loses_nothing() {
    let (site, (proxy, url)) = (Site::new().await, proxy().await);
    site.push("a").await;
    site.push("b").await;
    bury(&site, 2).await;
    proxy.lose_reply(CONFIRM, Loss::Closed);
    let error = DeadLetters::new(url, &site.dead).redrive().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
    site.holds(&site.dead, 2).await;
    letters(&site).redrive().await.unwrap();
    assert_eq!(ids(DeadLetters::new(crate::harness::url(), &site.queue)).await, "a a b");
}

/// A live consumer makes each of them a dead letter again.
pub(crate) async fn a_redrive_takes_only_what_was_there() {
    let site = Site::new().await;
    for id in 0..50 {
        site.push(&id.to_string()).await;
    }
    let running = start(site.consumer(retries(0), Seen::default().failing(1)));
    for _ in 0..2 {
        site.holds(&site.dead, 50).await;
        assert_eq!(letters(&site).redrive().await.unwrap()[&site.queue], 50);
    }
    running.stop().await;
}

pub(crate) async fn a_letter_of_the_brokers_own_starts_afresh() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.limit_deliveries(0).await;
    site.fan_out(&[&site.queue]).await;
    let failed = with_id("a").with_headers(table([("backoff-state", text("v1;retries=4"))]));
    site.publish(&site.queue, "order.created", "a", failed).await;
    site.holds(&site.queue, 1).await;
    assert_eq!(ids(DeadLetters::new(url(), &site.queue)).await, "a");
    site.holds(&site.dead, 1).await;
    let letter = list(letters(&site)).await.remove(0);
    assert_eq!(letter.error(), Some("the broker dead-lettered it (delivery_limit)"));
    assert!(letter.died_at().is_some());
    assert_eq!(letters(&site).redrive().await.unwrap()[&site.queue], 1);
    let running = start(site.consumer(retries(0), seen.failing(0)));
    seen.reaches(1).await;
    running.stop().await;
    assert_eq!(seen.attempts("a"), [1]);
    for message in [letter.message(), &seen.all()[0]] {
        assert_eq!((message.exchange(), message.routing_key()), (&*site.queue, "order.created"));
    }
}

pub(crate) async fn a_letter_with_nowhere_to_go_stops_a_redrive_and_stays() {
    let site = Site::new().await;
    assert_eq!(letters(&site).list().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    site.push("a").await;
    bury(&site, 1).await;
    site.publish("", &site.dead, "stranger", BasicProperties::default()).await;
    let no_room = table([("x-max-length", 0.into()), ("x-overflow", text("reject-publish"))]);
    for (letters, complaint) in [
        (letters(&site).to(&site.dead), "to itself"),
        (letters(&site).to("misspelt"), "no queue 'misspelt'"),
        (letters(&site).to(site.declare(&unique(), no_room).await), "as when it is full"),
        (letters(&site), "stopped after 1: a letter does not say where it came from"),
    ] {
        let error = letters.redrive().await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    assert_eq!(ids(letters(&site)).await, "?");
    letters(&site).to(&site.queue).redrive().await.unwrap();
    assert_eq!((site.count(&site.queue).await, site.count(&site.dead).await), (Some(2), Some(0)));
}
