//! Large jobs, and slow links.

use std::future::{pending, ready};

use backoff_queue::{Job, MAX_PAYLOAD_BYTES, NewJob, Queue};
use backoff_tests::{RedisServer, eventually, in_time, logs};
use serde_json::value::{RawValue, to_raw_value};

use crate::harness::*;
use crate::site::Site;

/// A text that takes this many bytes as JSON.
fn text(bytes: usize) -> String {
    "x".repeat(bytes - 2)
}

async fn push_sized(queue: &Queue<String>, count: usize, bytes: usize) {
    let payload = text(bytes);
    queue.push_many((0..count).map(|_| NewJob::new(&payload))).await.unwrap();
}

pub(crate) async fn a_claim_ends_once_it_holds_a_mebibyte(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push_sized(&queue, 4, MAX_PAYLOAD_BYTES).await;
    push_sized(&queue, 30, MAX_PAYLOAD_BYTES / 10 + 1).await;
    let worker = Running::start(latch.worker(&queue).concurrency(100));
    latch.holds(34).await;
    assert_eq!(site.claims(), 4 + 3);
    latch.release(Ok(()));
    worker.stop().await;
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn over_a_slow_link_large_jobs_each_run_once(site: &Site) {
    let (queue, proxy) = site.proxied().await;
    push_sized(&site.open().await, 6, MAX_PAYLOAD_BYTES).await;
    // One job takes longer to arrive than its lease lasts.
    proxy.throttle(700_000);
    let (handler, attempts) = noting(|_| async {
        tokio::time::sleep(ms(500)).await;
        Ok(())
    });
    let slow = Running::start(queue.worker(retries(0), handler).concurrency(100).lease(ms(1000)));
    eventually("the queue to drain", async || {
        assert_eq!(site.losses(), 0);
        counts(&queue).await == (0, 0, 0)
    })
    .await;
    slow.stop().await;
    assert_eq!(attempts.all().len(), 6);
}

pub(crate) async fn over_a_slow_link_a_backlog_of_burials_holds_up_no_renewal(site: &Site) {
    let ((queue, proxy), long, rest) = (site.proxied().await, Latch::default(), Latch::default());
    push(&queue, ["long"]).await;
    push(&queue, 0..1000).await;
    let latches = (long.clone(), rest.clone());
    let (handler, attempts) =
        noting(move |job| if job.id() == "long" { &latches.0 } else { &latches.1 }.wait());
    let worker = queue.worker(retries(0), handler).concurrency(1001).lease(ms(3000));
    let worker = Running::start(worker);
    rest.holds(1000).await;

    // The errors take 3 MB, and six seconds to send.
    proxy.throttle(500_000);
    rest.release(Err("誤".repeat(1000)));
    eventually("the burials", async || {
        assert!(site.lease_left("long") > 0);
        counts(&queue).await == (0, 1, 1000)
    })
    .await;
    long.release(Ok(()));
    worker.stop().await;
    assert_eq!(attempts.all().len(), 1001);
}

pub(crate) async fn a_turn_that_takes_long_to_send_is_waited_for(site: &Site) {
    let ((queue, proxy), latch) = (site.proxied().await, Latch::default());
    push(&queue, 0..300).await;
    let held = latch.clone();
    let (handler, _) = noting(move |job| {
        let (released, error) = (held.wait(), job.id().repeat(300));
        async { released.await.and(Err(error)) }
    });
    let worker = Running::start(queue.worker(retries(0), handler).concurrency(300));
    latch.holds(300).await;

    // The errors gather into one turn, which takes eight seconds to send.
    proxy.cut();
    latch.release(Ok(()));
    latch.holds(0).await;
    proxy.throttle(30_000);
    proxy.mend();
    counts_become(&site.open().await, (0, 0, 300)).await;
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_thousand_of_the_largest_jobs_drain_at_a_high_concurrency() {
    logs();
    let server = RedisServer::start("save \"\"").await;
    // Raw JSON is only copied as it is pushed, which spares a debug build most of the time.
    let queue = Queue::<Box<RawValue>>::open(&server.url(), "q").await.unwrap();
    let payload = to_raw_value(&text(MAX_PAYLOAD_BYTES)).unwrap();
    for _ in 0..100 {
        queue.push_many([&payload; 10].map(NewJob::new)).await.unwrap();
    }

    let sizes = Notes::new();
    let note = sizes.writer();
    let handler = move |job: Job<Box<RawValue>>| {
        note(job.payload().get().len());
        ready(Outcome::Ok(()))
    };
    let worker = queue.worker(retries(0), handler).concurrency(1000).until_empty();
    in_time("the queue to drain", worker.run(pending::<()>())).await.unwrap();
    assert_eq!(sizes.all(), [MAX_PAYLOAD_BYTES; 1000]);
    assert!(!logs().contains(&format!(":{}: ", server.port())), "a call failed");
}
