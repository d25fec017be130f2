//! The throttle of each key, which workers share through the store. The ledger's own tests hold it to
//! its figures, in virtual time.

use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use backoff_queue::Job;
use backoff_tests::eventually;

use crate::harness::*;
use crate::site::Site;

pub(crate) async fn a_written_rate_spans_workers(site: &Site) {
    let (queue, starts) = (site.open().await, Notes::new());
    push_keyed(&queue, "a", 12).await;
    push(&queue, 0..12).await;
    let began = Instant::now();
    let worker = || {
        let note = starts.writer();
        drain(queue.worker(
            policy(r#"throttle(rate = "8/s", burst = 2)"#),
            move |job: Job<String>| {
                note((job.key().is_some(), began.elapsed()));
                ready(Ok(()))
            },
        ))
    };
    tokio::join!(worker(), worker(), worker());
    for has_key in [true, false] {
        let own = Vec::from_iter(starts.all().into_iter().filter(|start| start.0 == has_key));
        assert_eq!(own.len(), 12);
        assert!(
            own[2..].iter().zip(1..).all(|(start, turn)| start.1 >= ms(125 * turn - 2)),
            "{own:?}"
        );
    }
    assert_eq!(site.contents_in_an_hour().await, [""; 0]);
}

pub(crate) async fn a_written_concurrency_spans_workers_even_with_no_key(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, 0..9).await;
    push_keyed(&queue, "a", 9).await;
    let workers = [(); 2].map(|()| {
        let latch = latch.clone();
        Running::start(queue.worker(policy("throttle(concurrency = 3)"), move |_| latch.wait()))
    });
    latch.holds(6).await;
    let_workers_look().await;
    assert_eq!(counts(&queue).await, (12, 6, 0));
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    for worker in workers {
        worker.stop().await;
    }
}

pub(crate) async fn a_hint_pauses_its_key_for_every_worker_and_no_other_key(site: &Site) {
    let (queue, throttle) = (site.open().await, policy(r#"throttle, max_retry_after = "1h""#));
    for (key, is_busy) in [("busy", true), ("broken", false)] {
        push_keyed(&queue, key, 1).await;
        let (handler, attempts) = noting(fail);
        let worker = queue.worker(throttle.clone(), handler).busy_when(move |_| is_busy);
        worker.retry_after(|_| Some(HOUR / 2)).run(attempts.reach(1)).await.unwrap();
    }
    let limit = async |key| queue.key_stats(key).await.unwrap().learned_limit();
    assert!(limit("busy").await.unwrap().paused_until() > Some(SystemTime::now() + HOUR / 3));
    assert_eq!((limit("broken").await, queue.stats().await.unwrap().slowed_keys()), (None, 1));

    queue.push_many(["busy", "broken"].map(|key| job(key).key(key))).await.unwrap();
    let (handler, attempts) = noting(|_| ready(Ok(())));
    let worker = Running::start(queue.worker(throttle, handler));
    attempts.reach(1).await;
    let_workers_look().await;
    worker.stop().await;
    assert_eq!(attempts.all(), [attempt("broken", 1)]);
}

pub(crate) async fn workers_learn_a_limit_together(site: &Site) {
    let queue = site.open().await;
    push_keyed(&queue, "api", 200).await;
    // It takes 40 a second, with a burst of 10.
    let paid_until = Arc::new(Mutex::new(Instant::now()));
    let (handler, attempts) = noting(move |job| {
        let (mut paid_until, now) = (paid_until.lock().unwrap(), Instant::now());
        if *paid_until > now + ms(250) {
            return fail(job);
        }
        *paid_until = now.max(*paid_until) + ms(25);
        ready(Ok(()))
    });
    let handler = Arc::new(handler);
    let worker =
        || {
            let handler = handler.clone();
            drain(queue.worker(policy(r#"fixed(delay = "10ms"), max = 9, throttle"#), move |job| {
                handler(job)
            }))
        };
    tokio::join!(worker(), worker(), worker());
    assert_eq!(counts(&queue).await, (0, 0, 0));
    assert!((201..280).contains(&attempts.all().len()), "{}", attempts.all().len());
}

pub(crate) async fn a_looser_rate_that_is_swapped_in_frees_the_jobs_that_wait(site: &Site) {
    let (queue, (handler, attempts)) = (site.open().await, noting(|_| ready(Ok(()))));
    push_keyed(&queue, "a", 5).await;
    install(&site.name, r#"throttle(rate = "1/h")"#);
    let worker = Running::start(queue.worker(site.name.as_str(), handler));
    attempts.reach(1).await;
    let_workers_look().await;
    assert_eq!(attempts.all().len(), 1);
    install(&site.name, r#"throttle(rate = "100/s")"#);
    eventually("the rest to run", async || attempts.all().len() == 5).await;
    worker.stop().await;
}
