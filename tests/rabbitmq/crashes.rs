//! Messages that outlive their consumers, in a quorum queue with a delivery limit.

use std::collections::HashSet;
use std::future::pending;
use std::sync::Arc;

use tokio::sync::Notify;

use crate::harness::*;

/// Its queue drops a message that passes `limit`.
async fn with_limit(limit: i32) -> Site {
    let site = Site::new().await;
    site.delete(&site.queue).await;
    let quorum = table([("x-queue-type", text("quorum")), ("x-delivery-limit", limit.into())]);
    site.declare(&site.queue, quorum).await;
    site
}

/// Starts one consumer after another, as a supervisor would. Each is dropped at a message whose id
/// starts with `killer`, which is sooner than it finishes any other. It notes those that it finishes.
async fn supervise(
    site: &Site,
    done: &Seen,
    options: impl Fn(Consumer<&'static str>) -> Consumer<&'static str>,
) {
    loop {
        let crashed = Arc::new(Notify::new());
        let (crash, done) = (crashed.clone(), done.clone());
        let consumer = site.consumer(retries(0), move |message| {
            let (crash, done) = (crash.clone(), done.clone());
            async move {
                if message.id().starts_with("killer") {
                    if !message.id().ends_with("at once") {
                        tokio::time::sleep(ms(50)).await;
                    }
                    crash.notify_one();
                    pending::<()>().await;
                }
                tokio::time::sleep(ms(200)).await;
                done.note(&message);
                Ok(())
            }
        });
        tokio::select! {
            ended = options(consumer).run(pending::<()>()) => panic!("it stopped: {ended:?}"),
            () = crashed.notified() => {}
        }
    }
}

pub(crate) async fn a_message_that_kills_its_consumer_is_a_dead_letter_and_its_neighbours_are_not()
{
    let (site, done) = (with_limit(20).await, Seen::default());
    for at in 0..20 {
        site.push(&if at % 7 == 2 { format!("killer {at}") } else { at.to_string() }).await;
    }
    site.declare(&site.dead, table([])).await;
    // A crash between a copy and its acknowledgement may leave two of one killer.
    let mut killers = HashSet::new();
    let settled = async {
        while killers.len() < 3 {
            let letter = site.take(&site.dead).await;
            assert!(letter.data.starts_with(b"killer"), "{letter:?}");
            assert_eq!(header(&letter, "backoff-reason"), "worker_lost");
            assert!(!letter.properties.headers().as_ref().unwrap().contains_key("backoff-suspect"));
            killers.insert(letter.data);
        }
        eventually("every neighbour", async || done.distinct() == 17).await;
    };
    tokio::select! {
        () = supervise(&site, &done, |consumer| consumer.concurrency(8)) => {}
        () = settled => {}
    }
    for message in done.all().iter().filter(|message| message.is_restored()) {
        assert_eq!((message.attempt(), message.properties()), (1, &with_id(message.id())));
    }
}

pub(crate) async fn no_message_reaches_a_small_limit_though_each_kills_its_consumer_at_once() {
    let (site, done) = (with_limit(7).await, Seen::default());
    for at in 0..12 {
        site.push(&format!("killer {at} at once")).await;
    }
    site.declare(&site.dead, table([])).await;
    let mut killers = HashSet::new();
    let buried = async {
        while killers.len() < 12 {
            killers.insert(site.take(&site.dead).await.data);
        }
    };
    tokio::select! {
        () = supervise(&site, &done, |consumer| consumer.concurrency(12)) => {}
        () = buried => {}
    }
}

pub(crate) async fn with_dead_letters_dropped_the_queues_own_exchange_gets_the_killer() {
    let (site, done) = (Site::new().await, Seen::default());
    site.limit_deliveries(1000).await;
    site.push("killer").await;
    tokio::select! {
        () = supervise(&site, &done, Consumer::drop_dead_letters) => {}
        letter = site.take(&site.dead) => assert_eq!(letter.data, b"killer"),
    }
}

pub(crate) async fn shutdowns_and_stops_never_use_up_a_messages_deliveries() {
    let (site, seen) = (with_limit(4).await, Seen::default());
    site.push("a").await;
    for _ in 0..9 {
        let (noted, before) = (seen.clone(), seen.all().len());
        let slow = site.consumer(retries(0), move |message| {
            noted.note(&message);
            pending()
        });
        let running = start(slow.grace(ms(0)));
        seen.reaches(before + 1).await;
        running.stop().await;
    }
    for _ in 0..6 {
        let nowhere = Consumer::new(url(), &site.queue, retries(0), seen.failing(1));
        assert_eq!(failure(nowhere).await.kind(), ErrorKind::NoDeadLetter);
    }
    assert!(seen.all().len() >= 15 && seen.all().iter().all(|message| message.attempt() == 1));
    assert_eq!(site.take(&site.queue).await.data, b"a");
    assert_eq!(site.count(&site.dead).await, None);
}

pub(crate) async fn restarts_at_a_newer_format_never_use_up_its_deliveries() {
    let (site, seen) = (with_limit(4).await, Seen::default());
    site.send("a", with_id("a").with_headers(table([("backoff-state", text("v2;new"))]))).await;
    for _ in 0..9 {
        let error = failure(site.consumer(retries(0), seen.failing(0))).await;
        assert_eq!(error.kind(), ErrorKind::NewerFormat);
    }
    assert_eq!(header(&site.take(&site.queue).await, "backoff-state"), "v2;new");
}
