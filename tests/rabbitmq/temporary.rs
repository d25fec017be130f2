//! Source queues that the broker deletes by itself.

use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::oneshot;
use tokio::time;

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
async fn consumed(kind: Kind, start: impl Fn(&Site) -> Running) -> (Site, Running) {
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
    let running = start(&site);
    site.has_consumers(&site.queue, 2).await;
    site.channel.basic_cancel(stand_in.tag(), Default::default()).await.unwrap();
    (site, running)
}

pub(crate) async fn an_outage_does_not_let_the_broker_delete_the_queue() {
    let outage = async |kind| {
        let destination = Destination::default();
        let policy = policy(r#"fixed(delay = "1ms"), max = 99, breaker(after = 2, probe = "12s")"#);
        let (site, running) =
            consumed(kind, |site| start(site.consumer(policy.clone(), destination.handler())))
                .await;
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
        start(consumer.retry_after(|_| Some(ms(7000))).concurrency(2))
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

/// Runs a consumer on a clock of its own, which gains half an hour each second once a retry has come back.
fn start_hurried(consumer: Consumer<&'static str>, seen: Seen) -> Running {
    let (shutdown, mut asked) = oneshot::channel();
    let hurry = async move {
        while time::timeout(ms(1000), &mut asked).await.is_err() {
            if seen.all().len() >= 2 {
                time::pause();
                time::advance(ms(1_800_000)).await;
                time::resume();
            }
        }
    };
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(consumer.run(hurry))
    };
    Running { shutdown, task: tokio::task::spawn_blocking(run) }
}

pub(crate) async fn delay_queues_end_after_a_temporary_source_and_not_before() {
    let delay_queue = |site: &Site, linger| format!("backoff.2048ms-temp{linger}s.{}", site.queue);
    let waiting = async |kind, linger: u32, start: fn(_, Seen) -> Running| {
        let (seen, policy) = (Seen::default(), policy(r#"fixed(delay = "2s"), max = 9"#));
        // For the broker, the hour in the delay queue's `x-expires` becomes ten seconds.
        let ((proxy, url), expires) = (proxy().await, 2048 + 1000 * linger);
        proxy.swap(expires.to_be_bytes(), (expires - 3_590_000).to_be_bytes());
        let (site, running) = consumed(kind, |site| {
            start(Consumer::new(&url, &site.queue, policy.clone(), seen.failing(1)), seen.clone())
        })
        .await;
        site.push("a").await;
        seen.reaches(1).await;
        (site, running, seen, proxy)
    };
    let (kept, keeper, seen, _proxy) = waiting(Kind::AutoDelete, 3600, start_hurried).await;
    seen.reaches(2).await;
    assert!(seen.gaps("a")[0] >= ms(2000));

    // The source goes with a retry still to come, and nothing tidies up after the consumer.
    let abandon = async |kind, linger| {
        let (site, running, _, _proxy) = waiting(kind, linger, |consumer, _| start(consumer)).await;
        let queue = delay_queue(&site, linger);
        eventually("the delay queue", async || site.count(&queue).await.is_some()).await;
        running.task.abort();
        eventually("the delay queue to end", async || site.count(&queue).await.is_none()).await;
        assert_eq!(site.count(&site.tier(2048)).await, None);
    };
    tokio::join!(abandon(Kind::AutoDelete, 3600), abandon(Kind::Expiring("quorum"), 3603));
    assert_eq!(kept.count(&delay_queue(&kept, 3600)).await, Some(0));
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
