//! Source queues that the broker deletes by itself.

use std::sync::atomic::Ordering::Relaxed;

use crate::harness::*;
use crate::outages::Destination;

#[derive(Clone, Copy)]
enum Kind {
    AutoDelete,
    /// Of this type, with an `x-expires` of 3 s.
    Expiring(&'static str),
    /// The same, by the broker's policy.
    UnderPolicy,
}

/// Starts a consumer on a new queue, which has a stand-in until then so that it cannot expire.
async fn consumed(
    kind: Kind,
    consumer: impl Fn(&Site) -> Consumer<&'static str>,
) -> (Site, Running) {
    let mut site = Site::new().await;
    site.queue = if let Kind::UnderPolicy = kind { "expiring-" } else { "" }.to_owned() + &unique();
    match kind {
        Kind::AutoDelete => site.declare_auto_delete(&site.queue).await,
        Kind::Expiring(kind) => {
            let arguments = table([("x-queue-type", text(kind)), ("x-expires", 3000.into())]);
            site.declare(&site.queue, arguments).await;
        }
        Kind::UnderPolicy => _ = site.declare(&site.queue, table([])).await,
    }
    let (queue, options) = (site.queue.as_str().into(), Default::default());
    let stand_in = site.channel.basic_consume(queue, "".into(), options, table([])).await.unwrap();
    let running = start(consumer(&site));
    site.has_consumers(&site.queue, 2).await;
    site.channel.basic_cancel(stand_in.tag(), Default::default()).await.unwrap();
    (site, running)
}

pub(crate) async fn an_outage_does_not_let_the_broker_delete_the_queue() {
    let outage = async |kind| {
        let destination = Destination::default();
        let policy = policy(r#"fixed(delay = "1ms"), max = 99, breaker(after = 2, probe = "12s")"#);
        let (site, running) =
            consumed(kind, |site| site.consumer(policy.clone(), destination.handler())).await;
        for id in 0..10 {
            site.push(&id.to_string()).await;
        }
        destination.sent.reaches(2).await;
        destination.is_up.store(true, Relaxed);
        eventually("every message", async || destination.done.distinct() == 10).await;
        running.stop().await;
    };
    tokio::join!(
        outage(Kind::AutoDelete),
        outage(Kind::Expiring("classic")),
        outage(Kind::Expiring("quorum")),
        outage(Kind::UnderPolicy),
    );
}

pub(crate) async fn a_pause_does_not_let_the_broker_delete_the_queue() {
    let destination = Destination::default();
    let (site, running) = consumed(Kind::AutoDelete, |site| {
        let consumer = site.consumer(policy("max = 9, throttle"), destination.handler());
        consumer.retry_after(|_| Some(ms(7000))).concurrency(2)
    })
    .await;
    for id in 0..5 {
        site.push(&id.to_string()).await;
    }
    destination.sent.reaches(1).await;
    destination.is_up.store(true, Relaxed);
    eventually("every message", async || destination.done.distinct() == 5).await;
    running.stop().await;
}

pub(crate) async fn delay_queues_end_after_a_temporary_source_and_not_before() {
    let delay_queue = |site: &Site, linger| format!("backoff.2048ms-temp{linger}s.{}", site.queue);
    let waiting = async |kind| {
        let (seen, policy) = (Seen::default(), policy(r#"fixed(delay = "2s"), max = 9"#));
        let (site, running) = consumed(kind, |site| {
            site.consumer(policy.clone(), seen.failing(1)).__private_margin(ms(10_000))
        })
        .await;
        site.push("a").await;
        seen.reaches(1).await;
        (site, running, seen)
    };
    let (kept, keeper, seen) = waiting(Kind::AutoDelete).await;
    seen.reaches(2).await;
    assert!(seen.gaps("a")[0] >= ms(2000));

    // The source goes with a retry still to come, and nothing tidies up after the consumer.
    let abandon = async |kind, linger| {
        let (site, running, _) = waiting(kind).await;
        let queue = delay_queue(&site, linger);
        eventually("the delay queue", async || site.count(&queue).await.is_some()).await;
        running.task.abort();
        eventually("the delay queue to end", async || site.count(&queue).await.is_none()).await;
        assert_eq!(site.count(&site.tier(2048)).await, None);
    };
    tokio::join!(abandon(Kind::AutoDelete, 10), abandon(Kind::Expiring("quorum"), 13));
    assert_eq!(kept.count(&delay_queue(&kept, 10)).await, Some(0));
    keeper.stop().await;
}

pub(crate) async fn a_queue_that_the_broker_named_has_delay_queues_that_end_an_hour_after_it() {
    let (mut site, seen) = (Site::new().await, Seen::default());
    let options = lapin::options::QueueDeclareOptions {
        auto_delete: true,
        durable: true,
        ..Default::default()
    };
    site.queue =
        site.channel.queue_declare("".into(), options, table([])).await.unwrap().name().to_string();
    let running = start(site.consumer(retries(1), seen.failing(1)));
    site.push("a").await;
    seen.reaches(2).await;
    assert_eq!(site.count(&format!("backoff.64ms-temp3600s.{}", site.queue)).await, Some(0));
    assert_eq!(site.count(&site.tier(64)).await, None);
    running.stop().await;
}
