//! The breaker of each key, which workers share through the store.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use backoff_queue::{Job, NewJob, Policy, Queue, Reason};
use backoff_tests::{eventually, logs};

use crate::harness::*;
use crate::site::Site;

/// A job would die at its second failure, and the breaker opens at the third job's first.
fn breaker(probe: &str) -> Policy {
    policy(&format!(
        r#"fixed(delay = "1ms"), max = 1, deadline = "1h", breaker(after = 3, probe = "{probe}")"#
    ))
}

/// Fails the first three jobs, once each. They wait an hour, and the next probe is due after `probe`.
pub(crate) async fn trip(queue: &Queue<String>, probe: &str) {
    let (handler, attempts) = noting(fail);
    let worker = queue.worker(breaker(probe), handler).retry_after(|_| Some(HOUR));
    worker.concurrency(3).run(attempts.reach(3)).await.unwrap();
}

fn is_open(site: &Site) -> bool {
    site.contents().concat().contains("open;")
}

pub(crate) async fn an_outage_costs_no_job_and_holds_up_no_other_key(site: &Site) {
    let (queue, is_down) = (site.open().await, Arc::new(AtomicBool::new(true)));
    let (key, refused) = (site.name.clone(), Notes::new());
    push_keyed(&queue, &key, 100).await;
    let worker = || {
        let (is_down, key, refuse) = (is_down.clone(), key.clone(), refused.writer());
        let handler = move |job: Job<String>| {
            if job.key() == Some(&key) && is_down.load(SeqCst) {
                refuse(job.id().to_owned());
                return fail(job);
            }
            ready(Ok(()))
        };
        let text = r#"fixed(delay = "1ms"), max = 3, deadline = "1h", breaker(after = 5, probe = "100ms")"#;
        Running::start(queue.worker(policy(text), handler).lease(HOUR))
    };
    let workers = [worker(), worker()];
    refused.reach(25).await;
    push_keyed(&queue, "other", 20).await;
    push(&queue, 0..20).await;
    eventually("the others", async || matches!(counts(&queue).await, (100, 0, 0))).await;

    is_down.store(false, SeqCst);
    counts_become(&queue, (0, 0, 0)).await;
    for worker in workers {
        worker.stop().await;
    }
    assert_eq!(site.contents_in_an_hour().await, [""; 0]);
    let events =
        |what| logs().lines().filter(|line| line.contains(what) && line.contains(&key)).count();
    assert_eq!((events("breaker opened"), events("breaker closed")), (1, 1));
}

pub(crate) async fn an_open_breaker_stops_every_worker_and_jobs_with_no_key_share_one(site: &Site) {
    let queue = site.open().await;
    for key in [None, Some("a")] {
        let ids: Vec<_> = (1..=10).map(|n| n.to_string()).collect();
        let job = |id| key.into_iter().fold(job(id), NewJob::key);
        queue.push_many(ids[..3].iter().map(job)).await.unwrap();
        trip(&queue, "1h").await;
        queue.push_many(ids[3..].iter().map(job)).await.unwrap();
        push_keyed(&queue, "b", 1).await;

        let (handler, attempts) = noting(|_| ready(Ok(())));
        let worker = Running::start(queue.worker(breaker("1h"), handler));
        attempts.reach(1).await;
        let_workers_look().await;
        worker.stop().await;
        assert_eq!(attempts.all(), [attempt("b1", 1)]);
        assert_eq!(queue.cancel(ids).await.unwrap(), 10);
        assert_eq!(site.contents_in_an_hour().await, [""; 0]);
    }
}

pub(crate) async fn the_failures_of_several_workers_add_up_unless_a_success_comes_between(
    site: &Site,
) {
    let queue = site.open().await;
    for id in ["no1", "no2", "yes", "no3", "no4", "no5"] {
        queue.push_job(job(id).key("a")).await.unwrap();
        let (handler, attempts) =
            noting(|job| if job.id() == "yes" { ready(Ok(())) } else { fail(job) });
        let before = site.contents().into_iter().find(|row| row.contains("closed;"));
        let stored = eventually("the evidence to be stored", async || {
            !attempts.all().is_empty()
                && site.contents().into_iter().find(|row| row.contains("closed;")) != before
        });
        let worker = queue.worker(breaker("1h"), handler).retry_after(|_| Some(HOUR));
        worker.run(stored).await.unwrap();
        assert_eq!(is_open(site), id == "no5", "{id}");
    }
}

pub(crate) async fn neither_one_bad_job_nor_errors_that_are_answers_open_it(site: &Site) {
    let queue = site.open().await;
    push_keyed(&queue, "a", 1).await;
    let stubborn = policy(r#"fixed(delay = "1ms"), max = 9, breaker(after = 2, probe = "1h")"#);
    drain(queue.worker(stubborn, fail)).await;
    assert_eq!(fate(&queue, "a1").await, (Reason::RetriesExhausted, 10, "no".into()));

    push_keyed(&queue, "b", 10).await;
    drain(queue.worker(breaker("1h"), fail).when(|_| false)).await;
    push_keyed(&queue, "c", 10).await;
    drain(queue.worker(breaker("1h"), fail).down_when(|_| false)).await;
    assert_eq!(counts(&queue).await, (0, 0, 21));
}

pub(crate) async fn probes_go_one_at_a_time_to_fresh_jobs_and_spend_no_attempt(site: &Site) {
    let queue = site.open().await;
    // The oldest have failed before, and so have more than a probe is chosen from.
    queue.push_many((0..150).map(|n| job(format!("old{n}")).key("a").attempts(1))).await.unwrap();
    let patient = policy(r#"fixed(delay = "1h"), max = 9, breaker(after = 3, probe = "500ms")"#);
    let is_tripped = eventually("it to open", async || is_open(site));
    queue.worker(patient, fail).run(is_tripped).await.unwrap();
    push_keyed(&queue, "a", 3).await;

    let (running, most) = (Arc::new(()), Notes::new());
    let note = most.writer();
    let (handler, attempts) = noting(move |_| {
        let running = running.clone();
        note(Arc::strong_count(&running) - 1);
        async move {
            tokio::time::sleep(ms(30)).await;
            drop(running);
            Err("no".to_owned())
        }
    });
    let hasty = policy(r#"fixed(delay = "1h"), max = 0, breaker(after = 3, probe = "500ms")"#);
    queue.worker(hasty, handler).run(attempts.reach(4)).await.unwrap();
    let mut first = attempts.all()[..3].to_vec();
    first.sort();
    assert_eq!(first, ["a1", "a2", "a3"].map(|id| attempt(id, 1)));
    assert!(most.all().iter().all(|&running| running == 1));
    assert_eq!(counts(&queue).await, (153, 0, 0));
    assert_eq!(queue.job("a1").await.unwrap().unwrap().summary().attempts(), 0);
}

pub(crate) async fn no_run_of_bad_jobs_hides_the_good_ones(site: &Site) {
    let queue = site.open().await;
    for (key, good, all) in [(None, 200..300, 300), (Some("a"), 150..250, 400)] {
        let job = |id: u32| key.into_iter().fold(job(id), NewJob::key);
        queue.push_many((0..all).map(job)).await.unwrap();
        let (done, good_ones) = (Notes::new(), good.len());
        let note = done.writer();
        let handler = move |job: Job<String>| match good.contains(&job.id().parse().unwrap()) {
            true => {
                note(());
                ready(Ok(()))
            }
            false => fail(job),
        };
        // To probe with each bad job in turn would take minutes.
        let text = r#"fixed(delay = "1h"), deadline = "1d", breaker"#;
        queue.worker(policy(text), handler).run(done.reach(good_ones)).await.unwrap();
        queue.cancel((0..all).map(|id| id.to_string())).await.unwrap();
    }
}

pub(crate) async fn fewer_jobs_than_after_wait_out_an_outage(site: &Site) {
    let (queue, (handler, attempts)) = (site.open().await, noting(fail));
    push_keyed(&queue, "a", 2).await;
    let text = r#"fixed(delay = "50ms"), max = 2, deadline = "1d", breaker(probe = "10ms")"#;
    queue.worker(policy(text), handler).run(attempts.reach(12)).await.unwrap();
    assert_eq!(counts(&queue).await, (2, 0, 0));
}

pub(crate) async fn a_probe_comes_back_with_its_lease(site: &Site) {
    let queue = site.open().await;
    for key in [None, Some("a")] {
        let (latch, job) = (Latch::default(), |id| key.into_iter().fold(job(id), NewJob::key));
        queue.push_many(["1", "2", "3"].map(job)).await.unwrap();
        trip(&queue, "1h").await;
        queue.push_many([job("4")]).await.unwrap();
        site.set_probe_gap(key.unwrap_or_default(), 1);

        let lost = Running::start(latch.worker(&queue).concurrency(1));
        latch.holds(1).await;
        queue.push_many([job("5")]).await.unwrap();
        let (handler, attempts) = noting(|_| ready(Ok(())));
        let next = Running::start(queue.worker(breaker("1h"), handler));
        let_workers_look().await;
        assert_eq!(attempts.all(), []);
        site.expire_lease("4");
        counts_become(&queue, (3, 0, 0)).await;
        latch.release(Ok(()));
        tokio::join!(lost.stop(), next.stop());
        assert_eq!(queue.cancel(["1", "2", "3"]).await.unwrap(), 3);
    }
}

pub(crate) async fn a_probe_that_hangs_cannot_keep_it_open(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push_keyed(&queue, "a", 3).await;
    trip(&queue, "50ms").await;
    queue.push_many([job("hangs").key("a")]).await.unwrap();
    let held = latch.clone();
    let handler = move |job: Job<String>| {
        let held = (job.id() == "hangs").then(|| held.wait());
        async move { if let Some(held) = held { held.await } else { Ok(()) } }
    };
    let worker = Running::start(queue.worker(breaker("50ms"), handler).lease(HOUR));
    latch.holds(1).await;
    queue.push_many([job("fine").key("a")]).await.unwrap();
    eventually("it to close", async || !is_open(site)).await;
    latch.release(Ok(()));
    worker.stop().await;
}

pub(crate) async fn only_a_deadline_gives_up_a_job_whose_breaker_is_open(site: &Site) {
    let (queue, (handler, attempts)) = (site.open().await, noting(fail));
    push_keyed(&queue, "a", 3).await;
    let text =
        r#"fixed(delay = "1ms"), max = 9, deadline = "1s", breaker(after = 3, probe = "10ms")"#;
    drain(queue.worker(policy(text), handler)).await;
    for id in ["a1", "a2", "a3"] {
        assert_eq!(fate(&queue, id).await.0, Reason::DeadlineExceeded);
    }
    assert!(attempts.all().len() > 3);
    site.contents_in_an_hour().await;
    assert!(!is_open(site));
}

pub(crate) async fn taking_the_breaker_out_of_the_policy_frees_its_jobs(site: &Site) {
    let queue = site.open().await;
    push_keyed(&queue, "a", 3).await;
    trip(&queue, "10ms").await;
    queue.push_many((0..10).map(|n| job(n).key("a"))).await.unwrap();
    let worker = Running::start(queue.worker(retries(0), fail));
    counts_become(&queue, (3, 0, 10)).await;
    worker.stop().await;
    assert!(!is_open(site));
}
