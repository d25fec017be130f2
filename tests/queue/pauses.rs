//! Pauses of a key, and of a whole queue.

use std::future::ready;

use backoff_queue::{Queue, Reason};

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
    assert_eq!(site.contents_in_an_hour().await, [""; 0]);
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

pub(crate) async fn time_in_a_pause_does_not_count_toward_a_deadline(site: &Site) {
    let queue = site.open().await;
    let deadline = policy(r#"fixed(delay = "1h"), cap = "1h", max = 5, deadline = "1h 4s""#);
    let all_fail = async |count| {
        let (handler, attempts) = noting(fail);
        queue.worker(deadline.clone(), handler).run(attempts.reach(count)).await.unwrap();
    };
    queue.push_many([job("plain"), job("in both").key("a"), job("keyed").key("b")]).await.unwrap();
    let other = Queue::open(&site.url, &format!("{}other", site.name)).await.unwrap();
    other.push_many([job("free"), job("paused").key("a")]).await.unwrap();
    let (handler, attempts) = noting(fail);
    other.worker(deadline.clone(), handler).run(attempts.reach(2)).await.unwrap();
    all_fail(3).await;

    queue.pause_key("a").await.unwrap();
    queue.pause().await.unwrap();
    other.pause_key("a").await.unwrap();
    tokio::time::sleep(ms(4500)).await;
    queue.resume().await.unwrap();
    queue.resume_key("a").await.unwrap();
    other.resume_key("a").await.unwrap();

    assert_eq!(queue.run_now(["plain", "in both", "keyed"]).await.unwrap(), 3);
    assert_eq!(other.run_now(["free", "paused"]).await.unwrap(), 2);
    let (handler, attempts) = noting(fail);
    let (_, ran) =
        tokio::join!(all_fail(3), other.worker(deadline.clone(), handler).run(attempts.reach(2)));
    ran.unwrap();
    assert_eq!((counts(&queue).await, counts(&other).await), ((3, 0, 0), (1, 0, 1)));
    assert_eq!(fate(&other, "free").await, (Reason::DeadlineExceeded, 2, "no".into()));
}
