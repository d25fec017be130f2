//! Jobs that are ordered by a value.

use std::collections::BTreeMap;
use std::future::ready;

use backoff_queue::{ErrorKind, Job, MAX_KEY_BYTES, NewJob, Queue};

use crate::harness::*;
use crate::site::Site;

/// Each is ordered by the first letter of its id.
async fn push_ordered<const N: usize>(queue: &Queue<String>, ids: [&str; N]) {
    queue.push_many(ids.map(|id| job(id).ordered_by(&id[..1]))).await.unwrap();
}

async fn held_up_by(queue: &Queue<String>, id: &str) -> Option<String> {
    queue.job(id).await.unwrap().unwrap().summary().held_up_by().map(Into::into)
}

/// Runs a worker under which only the job `id` fails, and gives the jobs that ran.
async fn bury(queue: &Queue<String>, id: &'static str) -> Vec<String> {
    let (handler, attempts) =
        noting(move |job| if job.id() == id { fail(job) } else { ready(Ok(())) });
    drain(queue.worker(retries(0), handler).concurrency(1)).await;
    attempts.all().into_iter().map(|(id, _)| id).collect()
}

pub(crate) async fn each_value_runs_in_order_through_retries_whatever_the_keys_and_workers(
    site: &Site,
) {
    let (queue, events) = (site.open().await, Notes::new());
    let worker = || {
        let note = events.writer();
        let handler = move |job: Job<String>| {
            let (note, n) = (note.clone(), job.id().parse::<u64>().unwrap());
            async move {
                note((n, "began"));
                tokio::time::sleep(ms(n % 3)).await;
                let fails = u64::from(job.attempt()) <= n % 7 / 3;
                note((n, if fails { "failed" } else { "done" }));
                if fails { Err("no".to_owned()) } else { Ok(()) }
            }
        };
        Running::start(queue.worker(retries(2), handler))
    };
    let workers = [worker(), worker(), worker()];
    let job = |n: usize| {
        [None, Some("a"), Some("b")][n % 3]
            .into_iter()
            .fold(job(n).ordered_by((n % 40).to_string()), NewJob::key)
    };
    for first in (0..800).step_by(100) {
        queue.push_many((first..first + 100).map(job)).await.unwrap();
    }
    counts_become(&queue, (0, 0, 0)).await;
    for worker in workers {
        worker.stop().await;
    }

    let mut by_value = BTreeMap::<_, Vec<_>>::new();
    events
        .all()
        .into_iter()
        .for_each(|event| by_value.entry(event.0 % 40).or_default().push(event));
    let life = |n| {
        (0..n % 7 / 3)
            .map(|_| "failed")
            .chain(["done"])
            .flat_map(move |end| [(n, "began"), (n, end)])
    };
    for value in 0..40 {
        assert_eq!(by_value[&value], Vec::from_iter((value..800).step_by(40).flat_map(life)));
    }
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn neither_a_delay_nor_run_now_changes_the_order(site: &Site) {
    let queue = site.open().await;
    let later = |id| job(id).ordered_by("a").delay(HOUR);
    queue
        .push_many([later("a1"), job("a2").ordered_by("a"), later("a3"), job("free")])
        .await
        .unwrap();
    let (handler, attempts) = noting(|_| ready(Ok(())));
    let worker = Running::start(queue.worker(retries(0), handler));
    assert_eq!(queue.run_now(["a2", "a3"]).await.unwrap(), 2);
    let_workers_look().await;
    assert_eq!(
        (held_up_by(&queue, "a1").await, held_up_by(&queue, "a3").await),
        (None, Some("a1".into()))
    );
    assert_eq!(queue.stats().await.unwrap().held_up(), 2);

    queue.run_now(["a1"]).await.unwrap();
    counts_become(&queue, (0, 0, 0)).await;
    worker.stop().await;
    assert_eq!(attempts.all(), ["free", "a1", "a2", "a3"].map(|id| attempt(id, 1)));
}

pub(crate) async fn a_dead_letter_holds_up_the_rest_until_it_is_mended_or_purged(site: &Site) {
    let queue = site.open().await;
    for (mend, expected) in [
        ("redrive", &["a2", "a3", "a4"][..]),
        ("push", &["a2", "a3", "a4"]),
        ("purge", &["a3", "a4"]),
    ] {
        push_ordered(&queue, ["a1", "a2", "a3"]).await;
        assert_eq!(bury(&queue, "a2").await, ["a1", "a2"]);
        push_ordered(&queue, ["a4"]).await;
        assert_eq!(
            (finish(&queue).await, held_up_by(&queue, "a4").await),
            (vec![], Some("a2".into()))
        );
        match mend {
            "redrive" => assert_eq!(queue.redrive(["a2"]).await.unwrap(), 1),
            "push" => push_ordered(&queue, ["a2"]).await,
            _ => assert_eq!(queue.purge(["a2"]).await.unwrap(), 1),
        }
        assert_eq!(finish_in_order(&queue).await, expected, "{mend}");
        assert_eq!(site.contents(), [""; 0]);
    }
}

pub(crate) async fn a_cancel_lets_the_next_go(site: &Site) {
    let queue = site.open().await;
    queue.push_job(job("a1").ordered_by("a").delay(HOUR)).await.unwrap();
    push_ordered(&queue, ["a2", "a3", "a4", "a5"]).await;
    assert_eq!(queue.cancel(["a4", "a1", "a2"]).await.unwrap(), 3);
    assert_eq!(finish_in_order(&queue).await, ["a3", "a5"]);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_letter_that_was_passed_comes_back_ahead_of_those_that_wait(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push_ordered(&queue, ["a1", "a2", "a3"]).await;
    assert_eq!(bury(&queue, "a1").await, ["a1"]);

    let held = latch.clone();
    let (handler, attempts) = noting(move |_| held.wait());
    let worker = Running::start(queue.worker(retries(0), handler).pass_dead_letters());
    latch.holds(1).await;
    queue.redrive(["a1"]).await.unwrap();
    let_workers_look().await;
    assert_eq!((attempts.all().len(), held_up_by(&queue, "a1").await), (1, Some("a2".into())));
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    worker.stop().await;
    assert_eq!(attempts.all(), ["a2", "a1", "a3"].map(|id| attempt(id, 1)));
}

pub(crate) async fn a_job_that_has_lost_its_lease_runs_again_before_the_next(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push_ordered(&queue, ["a1", "a2"]).await;
    let stalled = Running::start(latch.worker(&queue).concurrency(1));
    latch.holds(1).await;
    site.expire_lease("a1");
    assert_eq!(finish_in_order(&queue).await, ["a1", "a2"]);
    latch.release(Ok(()));
    stalled.stop().await;
}

pub(crate) async fn a_value_stays_text_and_has_limits(site: &Site) {
    let (queue, longest) = (site.open().await, "é".repeat(MAX_KEY_BYTES / 2));
    for value in ["a", "a b", "a\u{1}", "' OR 1 --", "%s\n", &longest] {
        queue
            .push_many([1, 2].map(|n| {
                job(format!("{n} {:?}", Vec::from_iter(value.chars().take(9)))).ordered_by(value)
            }))
            .await
            .unwrap();
    }
    assert_eq!(queue.stats().await.unwrap().held_up(), 6);
    let listed = crate::listing::waiting(&queue).await;
    assert_eq!(listed.iter().filter(|job| job.ordered_by() == Some("%s\n")).count(), 2);
    for value in ["", "a\0b", &format!("{longest}x")] {
        assert_eq!(
            queue.push_job(job("bad").ordered_by(value)).await.unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
    assert_eq!(finish(&queue).await.len(), 12);
}
