//! What a producer can ask for.

use std::collections::HashSet;
use std::future::ready;
use std::time::Instant;

use backoff_queue::{ErrorKind, Job, NewJob, Queue, Reason};
use tokio::task::JoinSet;

use crate::harness::*;
use crate::site::Site;

pub(crate) async fn a_job_outlives_its_producer_runs_once_and_leaves_nothing(site: &Site) {
    let queue = site.open().await;
    let pushed = queue.push(&"hello".into()).await.unwrap();
    queue.close().await;
    assert_eq!(finish(&site.open().await).await, [attempt(pushed.id(), 1)]);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn an_id_is_taken_while_its_job_waits_or_runs(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    let is_taken = async || {
        queue.push_job(NewJob::new("second".to_owned()).id("a")).await.unwrap().is_duplicate()
    };
    push(&queue, ["a"]).await;
    assert!(is_taken().await);

    let worker = Running::start(latch.worker(&queue));
    latch.holds(1).await;
    assert!(is_taken().await);
    latch.release(Err("no".into()));
    worker.stop().await;
    assert_eq!(queue.dead_letter("a").await.unwrap().unwrap().payload(), br#""a""#);

    queue.purge(["a"]).await.unwrap();
    assert!(!is_taken().await);
    finish(&queue).await;
    assert!(!is_taken().await);
}

pub(crate) async fn a_mended_job_takes_the_place_of_its_dead_letter(site: &Site) {
    let queue = site.open().await;
    push(&queue, ["dead"]).await;
    drain(queue.worker(retries(1), fail)).await;
    let jobs = [("new", "a"), ("dead", "mended"), ("new", "b"), ("dead", "c")];
    let pushed =
        queue.push_many(jobs.map(|(id, text)| NewJob::new(text.to_owned()).id(id))).await.unwrap();
    let told: Vec<_> = pushed.iter().map(|job| (job.is_duplicate(), job.is_revived())).collect();
    assert_eq!(told, [(false, false), (false, true), (true, false), (true, false)]);

    let mended = queue.job("dead").await.unwrap().unwrap();
    assert_eq!((mended.payload(), mended.failures().len()), (&br#""mended""#[..], 2));
    assert_eq!(counts(&queue).await, (2, 0, 0));
    assert_eq!(finish_in_order(&queue).await, ["new", "dead"]);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn an_id_that_another_key_has_is_an_error(site: &Site) {
    let queue = site.open().await;
    queue.push_job(job("dead").key("acme")).await.unwrap();
    drain(queue.worker(retries(0), fail)).await;
    queue.push_job(job("1001").key("acme")).await.unwrap();
    for clash in [job("1001").key("zenith"), job("1001"), job("dead").key("zenith")] {
        assert_eq!(queue.push_job(clash).await.unwrap_err().kind(), ErrorKind::IdTaken);
    }

    let error = queue
        .push_many([job("a").key("acme"), job("a").key("zenith"), job("b")])
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.accepted(), error.is_in_doubt()),
        (ErrorKind::IdTaken, 1, false)
    );
    assert_eq!(counts(&queue).await, (2, 0, 1));

    // Pushes that wait together are stored together.
    for round in 0..20 {
        let (first, clash, last) = tokio::join!(
            queue.push_job(job(format!("first {round}"))),
            queue.push_job(job("1001")),
            queue.push_job(job(format!("last {round}"))),
        );
        assert!(!first.unwrap().is_duplicate() && clash.is_err() && !last.unwrap().is_duplicate());
    }
    assert_eq!(counts(&queue).await, (42, 0, 1));
}

pub(crate) async fn a_bulk_push_reports_each_job_in_order(site: &Site) {
    let queue = site.open().await;
    push(&queue, [1500]).await;
    let ids: Vec<_> = [0].into_iter().chain(0..2500).chain([3]).collect();
    let pushed = queue.push_many(ids.iter().map(job)).await.unwrap();
    assert_eq!(pushed.iter().map(|it| it.id().parse().unwrap()).collect::<Vec<i32>>(), ids);
    let duplicates: Vec<_> = (0..ids.len()).filter(|&at| pushed[at].is_duplicate()).collect();
    assert_eq!(duplicates, [1, 1501, 2501]);
    assert_eq!(counts(&queue).await, (2500, 0, 0));
    assert_eq!(queue.push_many(Vec::<NewJob<String>>::new()).await.unwrap(), []);
}

pub(crate) async fn of_pushes_that_race_for_an_id_one_wins(site: &Site) {
    let (queues, mut pushes) = ([site.open().await, site.open().await], JoinSet::new());
    for n in 0..600 {
        let queue = queues[n % 2].clone();
        pushes.spawn(async move { (n / 6, queue.push_job(job(n / 6)).await.unwrap()) });
    }
    let pushed = pushes.join_all().await;
    assert!(pushed.iter().all(|(id, it)| id.to_string() == it.id()));
    assert_eq!(pushed.iter().filter(|(_, it)| !it.is_duplicate()).count(), 100);
    assert_eq!(counts(&queues[0]).await, (100, 0, 0));
}

pub(crate) async fn attempts_made_elsewhere_count_toward_max(site: &Site) {
    let queue = site.open().await;
    queue.push_job(job("a").attempts(2)).await.unwrap();
    let (handler, attempts) = noting(fail);
    drain(queue.worker(retries(3), handler)).await;
    assert_eq!(attempts.all(), [attempt("a", 3), attempt("a", 4)]);
    assert_eq!(fate(&queue, "a").await, (Reason::RetriesExhausted, 4, "no".into()));

    queue.push_job(job("b").attempts(u32::MAX)).await.unwrap();
    drain(queue.worker(retries(3), fail)).await;
    assert_eq!(fate(&queue, "b").await.1, u32::MAX);
}

pub(crate) async fn a_job_never_runs_early(site: &Site) {
    let (queue, runs) = (site.open().await, Notes::new());
    let note = runs.writer();
    let worker = Running::start(queue.worker(retries(0), move |job: Job<String>| {
        note((job.id().parse::<usize>().unwrap(), Instant::now()));
        ready(Ok(()))
    }));
    let mut due = Vec::new();
    for n in 0..60 {
        let delay = ms(n + 1) * 7 / 10;
        due.push(Instant::now() + delay);
        queue.push_job(job(n).delay(delay)).await.unwrap();
    }
    runs.reach(60).await;
    worker.stop().await;
    assert!(runs.all().into_iter().all(|(n, ran)| ran >= due[n]));
}

pub(crate) async fn a_short_delay_is_not_held_up_by_a_long_one(site: &Site) {
    let queue = site.open().await;
    queue.push_many([job("long").delay(HOUR), job("first")]).await.unwrap();
    let (handler, attempts) = noting(|_| ready(Ok(())));
    let worker = Running::start(queue.worker(retries(0), handler).lease(HOUR));
    counts_become(&queue, (1, 0, 0)).await;

    site.open().await.push_job(job("short").delay(ms(50))).await.unwrap();
    attempts.reach(2).await;
    worker.stop().await;
    assert_eq!(attempts.all(), [attempt("first", 1), attempt("short", 1)]);
}

pub(crate) async fn a_hundred_thousand_jobs_due_at_once_each_run_once(site: &Site) {
    let queue = site.open().await;
    push(&queue, 0..100_000).await;
    let (handler, attempts) = noting(|_| ready(Ok(())));
    // Room for more than Lua can pass to one command.
    drain(queue.worker(retries(0), handler).concurrency(20_000).lease(HOUR)).await;
    assert_eq!(attempts.all().len(), 100_000);
    assert_eq!(attempts.all().into_iter().collect::<HashSet<_>>().len(), 100_000);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_hundred_thousand_jobs_can_be_cancelled(site: &Site) {
    let queue = site.open().await;
    queue.push_many((0..100_000).map(|n| job(n).delay(HOUR).attempts(n % 2))).await.unwrap();
    assert_eq!(queue.cancel((0..100_000).map(|n| n.to_string())).await.unwrap(), 100_000);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn queues_in_one_store_keep_apart(site: &Site) {
    let mut queues = Vec::new();
    for suffix in ["a", "A", "a:live", "a.b-c"] {
        let queue = Queue::open(&site.url, &format!("{}{suffix}", site.name)).await.unwrap();
        push(&queue, ["same"]).await;
        queues.push(queue);
    }
    assert_eq!(finish(&queues[0]).await.len(), 1);
    drain(queues[1].worker(retries(0), fail)).await;
    assert_eq!(queues[2].cancel(["same"]).await.unwrap(), 1);
    assert_eq!(queues[3].purge(["same"]).await.unwrap(), 0);
    assert_eq!(queues[3].dead_letters(None, 9).await.unwrap(), []);
    for (queue, expected) in queues.iter().zip([(0, 0, 0), (0, 0, 1), (0, 0, 0), (1, 0, 0)]) {
        assert_eq!(counts(queue).await, expected);
    }
}

pub(crate) async fn a_queue_can_be_created_with_no_job(site: &Site) {
    let queue = site.open().await;
    for _ in 0..2 {
        queue.create().await.unwrap();
        let stats = queue.stats().await.unwrap();
        assert_eq!((stats.exists(), stats.is_paused(), stats.waiting()), (true, false, 0));
    }
    push(&queue, ["a"]).await;
    queue.create().await.unwrap();
    assert_eq!(finish_in_order(&queue).await, ["a"]);
}
