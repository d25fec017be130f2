//! Listing and redriving dead letters.

use std::collections::{BTreeMap, HashSet};
use std::pin::pin;

use backoff_rabbitmq::lapin::options::BasicRejectOptions;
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

pub(crate) async fn ids(letters: DeadLetters) -> String {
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
    // As we declare it, and with the lowest limit that is spared.
    for is_ours in [true, false] {
        let site = Site::new().await;
        if !is_ours {
            let limited = table([("x-queue-type", text("quorum")), ("x-delivery-limit", 3.into())]);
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
            let requeue = BasicRejectOptions { requeue: true };
            got.await.unwrap().unwrap().acker.reject(requeue).await.unwrap();
            site.holds(&site.dead, 3).await;
        }
    }
}

pub(crate) async fn a_user_who_may_not_write_is_stopped_before_the_default_limit() {
    let site = Site::new().await;
    site.declare(&site.dead, table([("x-queue-type", text("quorum"))])).await;
    site.publish("", &site.dead, "a", with_id("a")).await;
    let letters = DeadLetters::new(url_of("reader:guest"), &site.dead);
    for _ in 0..10 {
        site.holds(&site.dead, 1).await;
        assert_eq!(ids(letters.clone()).await, "a");
    }
    site.holds(&site.dead, 1).await;
    let error = letters.list().await.unwrap().next().await.unwrap_err().to_string();
    assert!(error.contains("delivered 10 times"), "{error}");
    site.holds(&site.dead, 1).await;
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

pub(crate) async fn a_redrive_that_cannot_remove_its_last_letter_says_so() {
    /// The class and the method of `basic.publish`.
    const PUBLISH: &[u8] = b"\0\x3c\0\x28";

    let (site, (proxy, url)) = (Site::new().await, proxy().await);
    site.declare(&site.dead, table([])).await;
    fill(&site, [&*site.queue]).await;
    let letters = DeadLetters::new(url, &site.dead);
    // A redrive goes no further than it is polled, so this one is left before it has closed.
    let mut redrive = pin!(letters.redrive());
    eventually("the copy", async || {
        tokio::select! {
            biased;
            ended = &mut redrive => panic!("it ended first: {ended:?}"),
            () = std::future::ready(()) => {}
        }
        tokio::time::sleep(ms(50)).await;
        proxy.sent().windows(PUBLISH.len()).any(|bytes| bytes == PUBLISH)
    })
    .await;
    site.holds(&site.queue, 1).await;
    proxy.cut();
    tokio::time::sleep(ms(200)).await;
    assert_eq!(redrive.await.unwrap_err().kind(), ErrorKind::Unavailable);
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

/// A queue's arguments, by which its dead messages go to the queue `to`.
fn onward(to: &str, ttl_ms: Option<i32>) -> FieldTable {
    let mut arguments =
        table([("x-dead-letter-exchange", text("")), ("x-dead-letter-routing-key", text(to))]);
    if let Some(ttl_ms) = ttl_ms {
        arguments.insert("x-message-ttl".into(), ttl_ms.into());
    }
    arguments
}

pub(crate) async fn a_letter_from_a_retry_loop_returns_to_the_queue_that_rejected_it() {
    for worker_parks_it in [true, false] {
        let (site, work, wait) = (Site::new().await, unique(), unique());
        site.declare(&site.dead, table([])).await;
        site.declare(&work, onward(&wait, None)).await;
        let after_the_wait = if worker_parks_it { &work } else { &site.dead };
        site.declare(&wait, onward(after_the_wait, Some(1))).await;
        site.fan_out(&[&work]).await;
        site.publish(&site.queue, "order.paid", "a", with_id("a")).await;
        let got = site.channel.basic_get(work.as_str().into(), Default::default()).await.unwrap();
        got.unwrap().acker.reject(BasicRejectOptions { requeue: false }).await.unwrap();
        if worker_parks_it {
            site.publish("", &site.dead, "a", site.take(&work).await.properties).await;
        }
        site.holds(&site.dead, 1).await;

        let letter = list(letters(&site)).await.remove(0);
        assert_eq!(
            (letter.queue(), letter.message().routing_key(), letter.error()),
            (Some(&*work), "order.paid", Some("the broker dead-lettered it (rejected)"))
        );
        site.holds(&site.dead, 1).await;
        assert_eq!(letters(&site).redrive().await.unwrap(), BTreeMap::from([(work.clone(), 1)]));
        assert_eq!(site.take(&work).await.data, b"a");
    }
}

/// A worker that publishes to its wait queue leaves no record of its own queue.
pub(crate) async fn a_letter_that_only_expired_returns_only_to_a_queue_with_a_consumer() {
    let (site, seen, queue) = (Site::new().await, Seen::default(), unique());
    site.declare(&site.dead, table([])).await;
    site.declare(&queue, onward(&site.dead, None)).await;
    for id in ["a", "b"] {
        site.publish("", &queue, id, with_id(id).with_expiration("1".into())).await;
    }
    site.holds(&site.dead, 2).await;
    for error in [letters(&site).dry_run().await, letters(&site).redrive().await] {
        let error = error.unwrap_err().to_string();
        assert!(error.contains("has no known consumer"), "{error}");
        site.holds(&site.dead, 2).await;
    }
    assert_eq!(letters(&site).to(&queue).limit(1).redrive().await.unwrap()[&queue], 1);
    let running = start(Consumer::new(url(), &queue, retries(0), seen.failing(0)));
    seen.reaches(1).await;
    assert_eq!(letters(&site).redrive().await.unwrap()[&queue], 1);
    seen.reaches(2).await;
    running.stop().await;
}

pub(crate) async fn a_letter_of_ours_that_expired_into_an_archive_returns_to_its_source() {
    let (site, archive) = (Site::new().await, unique());
    site.declare(&archive, table([])).await;
    site.declare(&site.dead, onward(&archive, Some(1))).await;
    site.push("a").await;
    let running = start(site.consumer(retries(0), Seen::default().failing(1)));
    site.holds(&archive, 1).await;
    running.stop().await;
    assert_eq!(DeadLetters::new(url(), archive).redrive().await.unwrap()[&site.queue], 1);
}

/// Puts a letter from each of `sources` in the dead-letter queue, with its place as its id.
async fn fill<'a>(site: &Site, sources: impl IntoIterator<Item = &'a str>) {
    let mut confirms = Vec::new();
    for (id, source) in sources.into_iter().enumerate() {
        let letter =
            with_id(&id.to_string()).with_headers(table([("backoff-queue", text(source))]));
        let (dead, options) = (site.dead.as_str().into(), Default::default());
        confirms.push(site.channel.basic_publish("".into(), dead, options, b"", letter).await);
    }
    for confirm in confirms {
        assert!(confirm.unwrap().await.unwrap().is_ack());
    }
}

fn numbers(range: std::ops::Range<u32>) -> String {
    range.map(|number| number.to_string()).collect::<Vec<_>>().join(" ")
}

pub(crate) async fn a_long_redrive_keeps_order_and_touches_no_letter_past_its_limit() {
    let site = Site::new().await;
    // A letter that is handed back even once is dropped.
    let frail = table([("x-queue-type", text("quorum")), ("x-delivery-limit", 0.into())]);
    site.declare(&site.dead, frail).await;
    fill(&site, [&*site.queue; 700]).await;
    assert_eq!(letters(&site).limit(600).redrive().await.unwrap()[&site.queue], 600);
    assert_eq!(letters(&site).redrive().await.unwrap()[&site.queue], 100);
    assert_eq!(ids(DeadLetters::new(url(), &site.queue)).await, numbers(0..700));
}

pub(crate) async fn a_long_redrive_that_is_cut_short_loses_nothing() {
    let (site, (proxy, url)) = (Site::new().await, proxy().await);
    site.declare(&site.dead, table([("x-queue-type", text("quorum"))])).await;
    fill(&site, [&*site.queue; 600]).await;
    proxy.throttle(100_000);
    let cut_short = DeadLetters::new(url, &site.dead);
    tokio::select! {
        ended = cut_short.redrive() => panic!("it ended first: {ended:?}"),
        () = eventually("some copies", async || site.count(&site.queue).await > Some(70)) => {}
    }
    drop(proxy);
    eventually("every letter", async || {
        letters(&site).redrive().await.unwrap();
        let copies = ids(DeadLetters::new(crate::harness::url(), &site.queue)).await;
        copies.split(' ').collect::<HashSet<_>>().len() == 600
    })
    .await;
    assert!(site.count(&site.queue).await <= Some(600 + 256));
}

pub(crate) async fn a_queue_that_fills_or_goes_during_a_redrive_costs_no_letter() {
    let (site, (proxy, url)) = (Site::new().await, proxy().await);
    site.declare(&site.dead, table([])).await;
    let room = table([("x-max-length", 10.into()), ("x-overflow", text("reject-publish"))]);
    let small = site.declare(&unique(), room).await;
    fill(&site, [&*small; 40]).await;
    let error = letters(&site).redrive().await.unwrap_err().to_string();
    assert!(error.contains("stopped after 10: ") && error.contains("is full"), "{error}");
    site.holds(&site.dead, 30).await;
    assert_eq!(ids(letters(&site)).await, numbers(10..40));

    // The returned copies share a batch with stored ones.
    site.delete(&site.dead).await;
    site.declare(&site.dead, table([])).await;
    let going = site.declare(&unique(), table([])).await;
    let is_going = |at: u32| at == 0 || (at >= 300 && at.is_multiple_of(2));
    fill(&site, (0..320).map(|at| if is_going(at) { &*going } else { &*site.queue })).await;
    proxy.throttle(30_000);
    let slow = DeadLetters::new(url, &site.dead);
    let mut redrive = pin!(slow.redrive());
    tokio::select! {
        ended = &mut redrive => panic!("it ended first: {ended:?}"),
        () = site.holds(&going, 1) => site.delete(&going).await,
    }
    proxy.throttle(100_000);
    let error = redrive.await.unwrap_err().to_string();
    assert!(error.contains("stopped after 310: no queue"), "{error}");
    site.holds(&site.dead, 10).await;
    assert_eq!(ids(letters(&site)).await, "300 302 304 306 308 310 312 314 316 318");
}

pub(crate) async fn a_redrive_does_not_delete_an_auto_delete_queue() {
    let site = Site::new().await;
    site.declare_auto_delete(&site.dead).await;
    fill(&site, [&*site.queue; 20]).await;
    assert_eq!(letters(&site).limit(10).redrive().await.unwrap()[&site.queue], 10);
    assert_eq!(ids(letters(&site)).await, numbers(10..20));
}
