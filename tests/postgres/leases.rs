//! Leases, which are stored apart from their jobs.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use backoff_queue::{Filter, Job, JobState, NewJob, Policy, Queue};
use backoff_tests::{Database, Loss, Proxy, eventually, in_time};
use tokio::sync::{Semaphore, mpsc};

use crate::{Raw, drain, drain_at, open, raw};

async fn push(queue: &Queue<Raw>, numbers: std::ops::Range<u32>) {
    queue.push_many(numbers.map(|n| NewJob::new(raw(&n.to_string())))).await.unwrap();
}

/// Drains the queue, but holds the first `count` jobs until `meanwhile` has run. Gives the payloads, sorted.
async fn drain_after(
    queue: &Queue<Raw>,
    count: usize,
    lease: Duration,
    meanwhile: impl Future<Output = ()>,
) -> Vec<u32> {
    let (gate, (tell, mut told)) = (Arc::new(Semaphore::new(0)), mpsc::unbounded_channel());
    let held = gate.clone();
    let worker = queue.worker(Policy::default(), move |job: Job<Raw>| {
        let held = held.clone();
        tell.send(job.payload().get().parse().unwrap()).unwrap();
        async move { held.acquire().await.map(drop) }
    });
    let worker = worker.concurrency(count).lease(lease).until_empty().run(pending::<()>());
    let release = async {
        eventually("the jobs to begin", async || told.len() == count).await;
        meanwhile.await;
        gate.add_permits(1);
    };
    in_time("the queue to drain", async { tokio::join!(worker, release) }).await.0.unwrap();
    let mut ran = Vec::from_iter(std::iter::from_fn(|| told.try_recv().ok()));
    ran.sort();
    ran
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn a_job_that_succeeds_is_never_updated() {
    let database = Database::create();
    let queue = open(&database.url()).await;
    database.ask(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'updated'; END $$;
         CREATE TRIGGER refuse BEFORE UPDATE ON backoff.jobs EXECUTE FUNCTION refuse()",
    );
    push(&queue, 0..500).await;
    assert_eq!(drain_at(120, &queue).await.len(), 500);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn each_job_runs_once_though_the_table_is_rewritten_while_it_runs() {
    let database = Database::create();
    let queue = open(&database.url()).await;
    // These leave a gap, into which the rewriting moves the others.
    push(&queue, 0..30).await;
    drain(&queue).await;
    push(&queue, 0..200).await;
    let rewrite = async { drop(database.ask("VACUUM FULL backoff.jobs, backoff.leases")) };
    let ran = drain_after(&queue, 120, Duration::from_secs(3600), rewrite).await;
    assert_eq!(ran, Vec::from_iter(0..200));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn the_lease_of_a_job_that_was_deleted_by_hand_ends() {
    let database = Database::create();
    let queue = open(&database.url()).await;
    push(&queue, 0..3).await;
    let delete = async {
        database.ask("DELETE FROM backoff.jobs");
        let rows = || database.ask("SELECT number FROM backoff.leases");
        let first = rows();
        eventually("a renewal or an end", async || rows() != first).await;
    };
    assert_eq!(drain_after(&queue, 3, Duration::from_secs(3), delete).await, [0, 1, 2]);
    assert_eq!(database.ask("TABLE backoff.leases"), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn a_reader_is_sent_each_lease_once_and_sees_it_end() {
    let database = Database::create();
    let proxy = Proxy::to(database.port()).await;
    let (queue, reader) = (open(&database.url()).await, open(&database.url_at(proxy.port())).await);
    push(&queue, 0..5).await;
    let read = async {
        assert_eq!(reader.stats().await.unwrap().running(), 3);
        proxy.lose_reply(&database.ask("SELECT ids[1] FROM backoff.leases")[0], Loss::Closed);
        let mut waiting = reader.jobs(Filter::new()).state(JobState::Waiting);
        assert_eq!(waiting.next_batch(10).await.unwrap().unwrap().len(), 2);
    };
    drain_after(&queue, 3, Duration::from_secs(3600), read).await;
    assert_eq!(reader.stats().await.unwrap().running(), 0);
}
