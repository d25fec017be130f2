//! Stale statistics and dead rows. Work is counted in the rows that the server reads.
//! Each test has a server of its own, since a transaction in any database holds up a vacuum.

use std::future::ready;

use backoff_queue::{NewJob, Policy, Queue};
use backoff_tests::{PostgresServer, eventually, in_time};
use tokio::sync::mpsc;

use crate::{Raw, connect, drain_at, open, raw};

async fn fill(queue: &Queue<Raw>, jobs: usize) {
    let job = |n: usize| {
        n.is_multiple_of(2)
            .then(|| (n % 100).to_string())
            .into_iter()
            .fold(NewJob::new(raw("1")), NewJob::key)
    };
    let job = |n: usize| {
        n.is_multiple_of(3)
            .then(|| (n % 3000).to_string())
            .into_iter()
            .fold(job(n), NewJob::ordered_by)
    };
    queue.push_many((0..jobs).map(job)).await.unwrap();
}

/// The rows that have been read from our tables, live or dead. A connection reports its own as it closes.
async fn rows_read(database: &PostgresServer) -> u64 {
    let ours = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'backoff'";
    eventually("our connections to close", async || {
        database.ask(&format!("SELECT EXISTS ({ours})")) == ["f"]
    })
    .await;
    let sum = "SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)";
    database.ask(sum)[0].parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn no_job_costs_more_than_a_few_reads_whatever_the_statistics() {
    for statistics in ["SELECT", "ANALYZE"] {
        let database = PostgresServer::start("").await;
        let queue = open(&database.url()).await;
        database.ask("ALTER TABLE backoff.jobs SET (autovacuum_enabled = off); ALTER TABLE backoff.keys SET (autovacuum_enabled = off)");
        database.ask(statistics);
        fill(&queue, 20_000).await;
        database.ask("SELECT count(backoff.push('q', '1')) FROM generate_series(1, 20000)");
        assert_eq!(drain_at(200, &queue).await.len(), 40_000);
        queue.close().await;
        let read = rows_read(&database).await;
        assert!(read < 25 * 40_000, "{statistics}: {read}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn plans_that_were_made_for_empty_tables_suit_full_ones() {
    let database = PostgresServer::start("autovacuum = off").await;
    let (queue, (tell, mut told)) = (open(&database.url()).await, mpsc::unbounded_channel());
    database.ask("VACUUM ANALYZE");
    let few_and_then_many = async {
        for jobs in [3, 2000] {
            queue.pause().await.unwrap();
            fill(&queue, jobs).await;
            database.ask(&format!(
                "SELECT count(backoff.push('q', '1')) FROM generate_series(1, {jobs})"
            ));
            queue.resume().await.unwrap();
            for _ in 0..2 * jobs {
                told.recv().await;
            }
        }
    };
    let worker = queue.worker(Policy::default(), move |_| ready(tell.send(())));
    in_time("the jobs to run", worker.pass_dead_letters().run(few_and_then_many)).await.unwrap();
    queue.close().await;
    let read = rows_read(&database).await;
    assert!(read < 25 * 4000, "{read}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn under_an_old_snapshot_a_turn_does_not_read_the_dead_rows_again() {
    let database = PostgresServer::start("").await;
    let (queue, holder) = (open(&database.url()).await, connect(&database.url()).await);
    holder
        .batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
        .await
        .unwrap();
    database.ask("SELECT count(backoff.push('q', '1')) FROM generate_series(1, 20000)");
    drain_at(1000, &queue).await;
    queue.close().await;

    let before = rows_read(&database).await;
    let (queue, (tell, mut told)) = (open(&database.url()).await, mpsc::unbounded_channel());
    let one_at_a_time = async {
        for _ in 0..100 {
            database.ask("SELECT backoff.push('q', '1')");
            told.recv().await;
        }
    };
    queue
        .worker(Policy::default(), move |_| ready(tell.send(())))
        .run(one_at_a_time)
        .await
        .unwrap();
    queue.close().await;
    let read = rows_read(&database).await - before;
    assert!(read < 10 * 20_000, "{read}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn nothing_is_left_behind_and_a_vacuum_keeps_the_size_bounded() {
    let (database, mut sizes) = (PostgresServer::start("").await, Vec::new());
    for _ in 0..8 {
        let queue = open(&database.url()).await;
        fill(&queue, 4000).await;
        database.ask("SELECT count(backoff.push('q', '1')) FROM generate_series(1, 2000)");
        drain_at(500, &queue).await;
        queue.close().await;
        database.ask("VACUUM");
        let size = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables";
        sizes.push(database.ask(size)[0].parse::<u64>().unwrap());
    }
    assert!(sizes[7] < sizes[3] * 3 / 2, "{sizes:?}");
    let left = ["jobs", "leases", "keys", "inbox", "receipts"]
        .map(|table| format!("TABLE backoff.{table};"));
    assert_eq!(database.ask(&left.concat()), [""; 0]);
}
