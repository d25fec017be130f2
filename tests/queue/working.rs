//! Running handlers, and stopping.

use std::collections::HashSet;
use std::future::{pending, ready};

use backoff_queue::{Job, NewJob, Queue, Reason};
use tokio::time::sleep;

use crate::harness::*;
use crate::site::Site;

pub(crate) async fn no_more_jobs_are_claimed_than_the_concurrency(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, 0..10).await;
    let worker = Running::start(latch.worker(&queue).concurrency(3));
    latch.holds(3).await;
    push(&queue, [10]).await;
    sleep(ms(300)).await;
    assert_eq!(counts(&queue).await, (8, 3, 0));
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    worker.stop().await;
}

pub(crate) async fn workers_share_a_queue_and_run_no_job_twice(site: &Site) {
    let queue = site.open().await;
    push(&queue, 0..2000).await;
    let (a, b, c) = tokio::join!(finish(&queue), finish(&queue), finish(&queue));
    let all = [a, b, c].concat();
    assert_eq!((all.len(), all.iter().collect::<HashSet<_>>().len()), (2000, 2000));
}

pub(crate) async fn shutdown_waits_for_running_jobs_and_takes_no_more(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, 0..5).await;
    let run = latch.worker(&queue).concurrency(2).grace(HOUR).run(latch.holds(2));
    let release = async {
        latch.holds(2).await;
        sleep(ms(200)).await;
        latch.release(Ok(()));
    };
    tokio::join!(biased; run, release).0.unwrap();
    assert_eq!(counts(&queue).await, (3, 0, 0));
}

pub(crate) async fn jobs_that_outlast_the_grace_are_handed_back_at_no_cost(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    queue.push_job(job("a").attempts(1)).await.unwrap();
    // More often than a job may lose its lease.
    for _ in 0..6 {
        latch.worker(&queue).grace(ms(10)).run(latch.holds(1)).await.unwrap();
        assert_eq!(counts(&queue).await, (1, 0, 0));
        latch.holds(0).await;
    }
    assert_eq!(finish(&queue).await, [attempt("a", 2)]);
}

pub(crate) async fn dropping_the_run_future_hands_jobs_back(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, ["a"]).await;
    tokio::select! {
        outcome = latch.worker(&queue).run(pending::<()>()) => panic!("{outcome:?}"),
        () = latch.holds(1) => {}
    }
    latch.holds(0).await;
    assert_eq!(finish(&queue).await, [attempt("a", 1)]);
}

pub(crate) async fn dropping_the_runtime_hands_jobs_back(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, 0..200).await;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
    runtime.spawn(latch.worker(&queue).concurrency(200).run(pending::<()>()));
    latch.holds(200).await;
    runtime.shutdown_background();
    counts_become(&queue, (200, 0, 0)).await;
}

pub(crate) async fn a_payload_that_never_decodes_is_dead_with_its_bytes(site: &Site) {
    let other = Queue::<[u8; 2]>::open(&site.url, &site.name).await.unwrap();
    other.push_job(NewJob::new([1, 2]).id("odd")).await.unwrap();
    let queue = site.open().await;
    push(&queue, ["fine"]).await;
    assert_eq!(finish(&queue).await, [attempt("fine", 1)]);
    let letter = queue.dead_letter("odd").await.unwrap().unwrap();
    assert_eq!((letter.reason(), letter.attempts()), (Reason::RetriesExhausted, 1));
    assert_eq!(letter.payload(), b"[1,2]");
    assert!(letter.error().contains("expected a string"), "{letter:?}");
}

pub(crate) async fn a_decoder_that_panics_is_a_failed_attempt(site: &Site) {
    #[derive(serde::Deserialize)]
    #[serde(from = "String")]
    struct Fragile;
    impl From<String> for Fragile {
        fn from(_: String) -> Self {
            panic!("in the decoder")
        }
    }
    let queue = site.open().await;
    push(&queue, ["a"]).await;
    let fragile = Queue::<Fragile>::open(&site.url, &site.name).await.unwrap();
    let worker = fragile.worker(retries(3), |_| ready(Outcome::Ok(())));
    worker.lease(HOUR).until_empty().run(pending::<()>()).await.unwrap();
    let (reason, attempts, error) = fate(&queue, "a").await;
    assert_eq!((reason, attempts), (Reason::RetriesExhausted, 4));
    assert!(error.contains("panicked"), "{error}");
}

pub(crate) async fn a_panic_in_a_destructor_does_not_stop_the_worker(site: &Site) {
    struct Fragile;
    impl Drop for Fragile {
        fn drop(&mut self) {
            panic!("in the destructor")
        }
    }
    let queue = site.open().await;
    push(&queue, ["a"]).await;
    let handler = |_| async {
        let _held = Fragile;
        pending().await
    };
    drain(queue.worker(policy(r#"max = 0, timeout = "1ms""#), handler).lease(ms(100))).await;
    assert_eq!(counts(&queue).await, (0, 0, 1));
}

pub(crate) async fn a_panic_is_a_failed_attempt(site: &Site) {
    let queue = site.open().await;
    push(&queue, ["early", "late", "fine"]).await;
    let handler = |job: Job<String>| {
        assert!(job.id() != "early", "before the future");
        async move {
            assert!(job.id() != "late", "in the future");
            Ok(())
        }
    };
    drain(queue.worker(retries(1), handler).when(|_| false)).await;
    for (id, text) in [("early", "before the future"), ("late", "in the future")] {
        let error = format!("the handler panicked: {text}");
        assert_eq!(fate(&queue, id).await, (Reason::RetriesExhausted, 2, error));
    }
    assert_eq!(counts(&queue).await, (0, 0, 2));
}

pub(crate) async fn a_timeout_is_a_failed_attempt(site: &Site) {
    let queue = site.open().await;
    push(&queue, ["a"]).await;
    let policy = policy(r#"fixed(delay = "1ms"), max = 1, timeout = "20ms""#);
    drain(queue.worker(policy, |_| pending())).await;
    let error = "the attempt timed out".into();
    assert_eq!(fate(&queue, "a").await, (Reason::RetriesExhausted, 2, error));
}

pub(crate) async fn a_hook_that_panics_costs_no_job(site: &Site) {
    let queue = site.open().await;
    push(&queue, ["a"]).await;
    let worker = queue.worker(retries(1), |_| ready(Err("no".to_owned())));
    let worker = worker.when(|_| panic!()).retry_after(|_| panic!());
    drain(worker.on_retry(|_, _| panic!()).on_give_up(|_, _| panic!())).await;
    assert_eq!(fate(&queue, "a").await, (Reason::RetriesExhausted, 2, "no".into()));
}
