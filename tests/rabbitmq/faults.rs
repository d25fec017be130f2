//! Processes, connections and queues that go away.

use std::collections::HashSet;
use std::future::pending;
use std::sync::Arc;

use backoff_rabbitmq::Broker;
use backoff_rabbitmq::lapin::{ConnectionProperties, DefaultConnectionBuilder};
use backoff_tests::Loss;
use tokio::sync::Semaphore;

use crate::harness::*;
use crate::node::Node;

/// The class and method of `basic.ack`, which from the broker is a publisher confirm.
pub(crate) const CONFIRM: &str = "\0\x3c\0\x50";

pub(crate) async fn sigkill_between_publish_and_ack_loses_nothing() {
    let (site, seen, (proxy, url)) = (Site::new().await, Seen::default(), proxy().await);
    site.push("a").await;
    proxy.lose_reply(CONFIRM, Loss::Silent);
    let mut client = client(&url, &site.queue);
    proxy.lost().await;
    client.kill();
    site.holds(&site.queue, 2).await;
    let running = start(site.consumer(retries(1), seen.failing(0)));
    seen.reaches(2).await;
    running.stop().await;
    assert_eq!(HashSet::from_iter(seen.attempts("a")), HashSet::from([1, 2]));
    assert!(seen.all().iter().all(|message| message.id() == "a"));
}

pub(crate) async fn a_broker_restart_loses_nothing() {
    let mut node = Node::start(1).await.remove(0);
    let url = node.url();
    let (site, seen) = (Site::at(&url, "unused").await, Seen::default());
    site.declare("orders", table([("x-queue-type", text("quorum"))])).await;
    site.declare("young", table([("x-queue-type", text("quorum"))])).await;
    for id in 0..20 {
        site.publish("", "orders", &id.to_string(), with_id(&id.to_string())).await;
    }
    // Until the gate opens, each message is in a handler, waiting, or on its way between the two.
    let (gate, noted) = (Arc::new(Semaphore::new(0)), seen.clone());
    let (opened, young_gate, young_noted) = (gate.clone(), gate.clone(), seen.clone());
    let hourly = policy(r#"fixed(delay = "1h")"#);
    let handler = move |message: Message| {
        let (is_open, noted) = (opened.is_closed(), noted.clone());
        async move {
            match message.id() {
                _ if is_open => noted.note(&message),
                "0" | "1" => pending().await,
                _ => return Err("as told"),
            }
            Ok(())
        }
    };
    let policy = policy(r#"fixed(delay = "3s"), max = "unlimited""#);
    let running = start(Consumer::new(&url, "orders", policy, handler));
    site.holds("backoff.4096ms.orders", 18).await;
    // And one more has only just caused its delay queue to be made.
    site.publish("", "young", "a", with_id("a")).await;
    let _young = start(Consumer::new(&url, "young", hourly, move |message| {
        let is_open = young_gate.is_closed();
        if is_open {
            young_noted.note(&message);
        }
        std::future::ready(if is_open { Ok(()) } else { Err("as told") })
    }));
    site.holds("backoff.4194304ms.young", 1).await;
    node.kill();
    gate.close();
    node.revive().await;
    let all_done = async || (0..20).all(|id| !seen.attempts(&id.to_string()).is_empty());
    eventually("every message", all_done).await;
    running.stop().await;
    let site = Site::at(&url, "unused").await;
    eventually("the message whose delay queue was new", async || {
        !seen.attempts("a").is_empty() || site.count("backoff.4194304ms.young").await == Some(1)
    })
    .await;
    assert_eq!(seen.attempts("0"), [1]);
    assert!((2..20).all(|id| seen.attempts(&id.to_string()).iter().any(|&attempt| attempt > 1)));
}

/// Copies for a queue that has gone are returned while those for another are being confirmed.
pub(crate) async fn a_deleted_delay_queue_is_declared_again_among_other_publishes() {
    let (site, seen, gate) = (Site::new().await, Seen::default(), Arc::new(Semaphore::new(0)));
    let (noted, held) = (seen.clone(), gate.clone());
    let consumer = site.consumer(policy(r#"fixed(delay = "1h")"#), move |message| {
        noted.note(&message);
        let held = held.clone();
        async move {
            held.acquire().await.unwrap().forget();
            Err(if message.id().starts_with("retry") { "busy" } else { "fatal" })
        }
    });
    let running = start(consumer.concurrency(100).when(|error| *error == "busy"));
    let tier = site.tier(1 << 22);
    for round in 1..=3 {
        for id in 0..50 {
            site.push(&format!("bury {id}")).await;
            site.push(&format!("retry {id}")).await;
        }
        seen.reaches(100 * round).await;
        gate.add_permits(100);
        site.holds(&tier, 50).await;
        site.holds(&site.dead, 50 * round as u32).await;
        site.delete(&tier).await;
    }
    running.stop().await;
    assert_eq!(seen.all().len(), 300);
}

pub(crate) async fn a_deleted_source_queue_is_waited_for() {
    let (site, seen, (proxy, url)) = (Site::new().await, Seen::default(), proxy().await);
    site.push("before").await;
    let running = start(Consumer::new(url, &site.queue, retries(1), seen.failing(0)));
    seen.reaches(1).await;
    site.delete(&site.queue).await;
    let tries = || String::from_utf8_lossy(&proxy.sent()).matches(&site.queue).count();
    eventually("more tries to subscribe", async || tries() >= 3).await;
    assert_eq!(site.count(&site.queue).await, None);
    site.declare(&site.queue, table([])).await;
    site.push("after").await;
    seen.reaches(2).await;
    running.stop().await;
}

pub(crate) async fn a_lost_connection_cancels_its_handlers() {
    let named = ConnectionProperties::default().with_connection_name("our-own-name".into());
    // lapin's own recovery must not leave a second consumer behind.
    for properties in [named.clone(), named.enable_auto_recover()] {
        let (site, seen, (proxy, url)) = (Site::new().await, Seen::default(), proxy().await);
        site.push("a").await;
        let builder = DefaultConnectionBuilder::new().unwrap().with_uri_str(url);
        let broker = Broker::from(builder.with_properties(properties));
        let (only_one, noted) = (Arc::new(Semaphore::new(1)), seen.clone());
        let free = only_one.clone();
        let handler = move |message: Message| {
            let running = only_one.clone().try_acquire_owned();
            noted.note(&message);
            let is_first = noted.all().len() == 1;
            async move {
                if is_first {
                    pending::<()>().await;
                }
                running.map(drop)
            }
        };
        let running = start(Consumer::new(broker, &site.queue, retries(0), handler));
        seen.reaches(1).await;
        proxy.cut();
        eventually("the handler to be cancelled", async || free.available_permits() == 1).await;
        eventually("tries to connect", async || proxy.refused() >= 2).await;
        proxy.mend();
        seen.reaches(2).await;
        running.stop().await;
        assert_eq!(seen.attempts("a"), [1, 1]);
        assert!(String::from_utf8_lossy(&proxy.sent()).matches("our-own-name").count() >= 2);

        site.push("later").await;
        tokio::time::sleep(ms(2500)).await;
        site.holds(&site.queue, 1).await;
    }
}

pub(crate) async fn a_silent_broker_does_not_hold_up_shutdown() {
    let (site, seen, (proxy, url)) = (Site::new().await, Seen::default(), proxy().await);
    site.push("a").await;
    proxy.lose_reply(CONFIRM, Loss::Silent);
    let consumer = Consumer::new(url, &site.queue, retries(1), seen.failing(1));
    let Running { shutdown, task } = start(consumer.grace(ms(0)));
    proxy.lost().await;
    drop(shutdown);
    assert_eq!(task.await.unwrap().unwrap_err().kind(), ErrorKind::Unavailable);
    drop(proxy);
    site.holds(&site.queue, 2).await;
}
