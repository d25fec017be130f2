//! Searching for keys, and finding why one is held up.

use std::future::ready;

use backoff_queue::{Job, JobState, KeyStats, NewJob, Queue};
use backoff_tests::eventually;

use crate::harness::*;
use crate::site::Site;

fn names(keys: &[KeyStats]) -> Vec<&str> {
    keys.iter().map(|key| key.key().unwrap_or_default()).collect()
}

async fn cause(queue: &Queue<String>, key: Option<&str>) -> Option<String> {
    let job = queue.breaker_cause(&queue.key_stats(key).await.unwrap()).await.unwrap()?;
    job.error().map(String::from)
}

/// Fails each job with `error`, and has it wait an hour.
fn failing(queue: &Queue<String>, probe: &str, error: &'static str) -> Running {
    let policy = policy(&format!(r#"max = 5, breaker(after = 3, probe = "{probe}")"#));
    let worker = queue.worker(policy, move |_: Job<String>| ready(Err(error.to_owned())));
    Running::start(worker.retry_after(|_| Some(HOUR)).concurrency(1))
}

pub(crate) async fn an_open_breaker_shows_its_error_from_behind_a_backlog(site: &Site) {
    let queue = site.open().await;
    for (key, error) in [(Some("a"), "HTTP 503"), (None, "refused")] {
        let job = |n| key.into_iter().fold(job(format!("{error} {n}")), NewJob::key);
        queue.push_many((0..500).map(job)).await.unwrap();
        assert_eq!(cause(&queue, key).await, None);
        let worker = failing(&queue, "1h", error);
        eventually("the cause", async || cause(&queue, key).await.is_some()).await;
        worker.stop().await;
        assert_eq!(cause(&queue, key).await.as_deref(), Some(error));
    }
}

pub(crate) async fn an_open_breaker_shows_the_error_of_its_last_probe(site: &Site) {
    let queue = site.open().await;
    push_keyed(&queue, "a", 500).await;
    for error in ["HTTP 503", "certificate has expired"] {
        let worker = failing(&queue, "100ms", error);
        eventually(error, async || cause(&queue, Some("a")).await.as_deref() == Some(error)).await;
        worker.stop().await;
    }
}

pub(crate) async fn a_key_shows_the_failed_head_of_its_order_and_is_listed(site: &Site) {
    let queue = site.open().await;
    let push_ordered = async |key: &str, order: &str| {
        let job = |n| job(format!("{order}{n}")).key(key).ordered_by(order);
        queue.push_many([1, 2].map(job)).await.unwrap();
    };
    let head = async |key| {
        let head = queue.failed_head(&queue.key_stats(key).await.unwrap()).await.unwrap()?;
        Some((head.id().to_owned(), head.state()))
    };
    push_ordered("a", "retried").await;
    assert_eq!(head("a").await, None);
    let (handler, attempts) = noting(fail);
    let worker = queue.worker(retries(1), handler).retry_after(|_| Some(HOUR));
    worker.run(attempts.reach(1)).await.unwrap();
    assert_eq!(head("a").await, Some(("retried1".into(), JobState::Waiting)));

    push_ordered("a", "dead").await;
    let (handler, attempts) = noting(fail);
    queue.worker(retries(0), handler).run(attempts.reach(1)).await.unwrap();
    push_keyed(&queue, "busy", 200).await;
    push_keyed(&queue, "free", 100).await;
    assert_eq!(head("a").await, Some(("dead1".into(), JobState::Dead)));
    assert_eq!(head("busy").await, None);

    let keys = queue.keys(1).await.unwrap();
    assert_eq!((names(&keys), keys[0].held_up(), keys[1].held_up()), (vec!["busy", "a"], 0, 2));
    assert_eq!(names(&queue.find_keys("A", 5).await.unwrap()), ["a"]);
    queue.pause_key("paused").await.unwrap();
    assert_eq!(names(&queue.keys(1).await.unwrap()), ["busy", "paused"]);
}

pub(crate) async fn keys_are_found_by_any_part_in_any_case(site: &Site) {
    let queue = site.open().await;
    let found = async |text, limit| names(&queue.find_keys(text, limit).await.unwrap()).join(" ");
    assert_eq!(found("a", 5).await, "");
    queue.push_many((0..2100).map(|n| job(n).key(format!("k{n}")))).await.unwrap();
    push(&queue, ["no key"]).await;
    for (key, jobs) in [("école", 1), ("a.École", 2), ("z.ÉCOLE", 3), ("50%", 1)] {
        push_keyed(&queue, key, jobs).await;
    }
    queue.pause_key("idle.école").await.unwrap();
    queue
        .push_many(["x", "y"].map(|key| job(key).key(format!("{key}-line")).ordered_by("o")))
        .await
        .unwrap();

    assert_eq!(found("éco", 10).await, "idle.école z.ÉCOLE a.École école");
    assert_eq!(found("ÉCOLE", 3).await, "école idle.école z.ÉCOLE");
    assert_eq!(found("K209", 2).await, "k209 k2090");
    assert_eq!(found("%", 10).await, "50%");
    assert_eq!(found("-line", 10).await, "x-line y-line");
}
