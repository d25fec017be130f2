//! Pauses of a key, and of a whole queue.

use std::future::ready;

use backoff_queue::Reason;

use crate::harness::*;
use crate::site::Site;

pub(crate) async fn a_paused_key_waits_and_holds_up_no_other(site: &Site) {
    let (queue, (handler, attempts)) = (site.open().await, noting(|_| ready(Ok(()))));
    queue.pause_key("a").await.unwrap();
    let worker = Running::start(queue.worker(retries(0), handler).concurrency(1));
    push_keyed(&queue, "a", 3).await;
    push_keyed(&queue, "b", 2).await;
    push(&queue, ["none"]).await;
    counts_become(&queue, (3, 0, 0)).await;
    queue.resume().await.unwrap();
    let_workers_look().await;
    assert_eq!(attempts.all().len(), 3);

    queue.resume_key("a").await.unwrap();
    counts_become(&queue, (0, 0, 0)).await;
    worker.stop().await;
    assert_eq!(attempts.all()[3..], ["a1", "a2", "a3"].map(|id| attempt(id, 1)));
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_claim_gets_past_more_paused_keys_than_it_may_visit(site: &Site) {
    let queue = site.open().await;
    let keys: Vec<_> = (0..1100).map(|n| n.to_string()).collect();
    queue.push_many(keys.iter().map(|key| job(key).key(key))).await.unwrap();
    for key in &keys {
        queue.pause_key(key).await.unwrap();
    }
    push_keyed(&queue, "free", 1).await;
    let (handler, attempts) = noting(fail);
    queue.worker(retries(0), handler).concurrency(1).run(attempts.reach(1)).await.unwrap();
    assert_eq!(attempts.all(), [attempt("free1", 1)]);
}

pub(crate) async fn a_pause_outlasts_a_deadline_and_the_job_still_gets_an_attempt(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    queue.push_many([job("keyed").key("a"), job("plain")]).await.unwrap();
    let held = latch.clone();
    let (handler, attempts) = noting(move |_| held.wait());
    let patient = policy(r#"fixed(delay = "1ms"), max = 5, deadline = "1h""#);
    let worker = Running::start(queue.worker(patient, handler));
    latch.holds(2).await;
    queue.pause().await.unwrap();
    latch.release(Err("no".into()));
    counts_become(&queue, (2, 0, 0)).await;
    let_workers_look().await;
    assert_eq!((attempts.all().len(), counts(&queue).await), (2, (2, 0, 0)));
    worker.stop().await;

    let hasty = policy(r#"fixed(delay = "1ms"), max = 5, deadline = "100ms""#);
    let resume = async {
        let_workers_look().await;
        queue.resume().await.unwrap();
    };
    tokio::join!(drain(queue.worker(hasty, fail)), resume);
    for id in ["keyed", "plain"] {
        assert_eq!(fate(&queue, id).await, (Reason::DeadlineExceeded, 2, "no".into()));
    }
    assert_eq!(queue.purge_all().await.unwrap(), 2);
    assert_eq!(site.contents(), [""; 0]);
}
