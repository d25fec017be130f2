//! A Redis that is full or crowded, and what an idle worker costs it.

use std::time::Instant;

use backoff_queue::{ErrorKind, NewJob, Queue};
use backoff_tests::{RedisServer, eventually};

use crate::harness::*;

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_full_server_refuses_pushes_and_can_be_drained() {
    let server = RedisServer::start("maxmemory 8mb").await;
    let queue = Queue::<String>::open(&server.url(), "q").await.unwrap();
    let jobs = (0..20_000).map(|n| NewJob::new("x".repeat(1000)).id(n.to_string()));
    let error = queue.push_many(jobs).await.unwrap_err();
    let accepted = error.accepted() as u64;
    assert!(error.kind() == ErrorKind::Full && accepted > 0, "{error}");

    server.ask::<()>("CONFIG SET maxmemory 1");
    let queue = Queue::<String>::open(&server.url(), "q").await.unwrap();
    assert_eq!(queue.push_job(job("a")).await.unwrap_err().kind(), ErrorKind::Full);
    assert_eq!(queue.cancel(["0"]).await.unwrap(), 1);
    drain(queue.worker(retries(1), fail).concurrency(500)).await;
    assert_eq!(counts(&queue).await, (0, 0, accepted - 1));
    assert_eq!(queue.dead_letters(None, 5).await.unwrap().len(), 5);
    assert_eq!(queue.redrive_oldest(5).await.unwrap(), 5);
    assert_eq!(queue.purge_all().await.unwrap(), accepted - 6);
    assert_eq!(finish(&queue).await.len(), 5);

    server.ask::<()>("CONFIG SET maxmemory 8mb");
    push(&queue, ["a"]).await;
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_server_that_cannot_save_refuses_pushes_and_is_waited_for() {
    let server = RedisServer::start("").await;
    let queue = Queue::<String>::open(&server.url(), "q").await.unwrap();
    push(&queue, ["a"]).await;
    let saves_with = async |status: &str| {
        server.ask::<()>("BGSAVE");
        eventually("a save", async || server.info("rdb_last_bgsave_status") == status).await;
    };
    let obstacle = server.folder().join("dump.rdb");
    std::fs::create_dir(&obstacle).unwrap();
    saves_with("err").await;

    let error = queue.push_job(job("b")).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Full && error.to_string().contains("disk"), "{error}");
    let queue = Queue::<String>::open(&server.url(), "q").await.unwrap();
    server.ask::<()>("CONFIG RESETSTAT");
    let worker = Running::start(queue.worker(retries(0), fail));
    eventually("a refusal", async || !server.info("errorstat_MISCONF").is_empty()).await;
    assert_eq!(counts(&queue).await, (1, 0, 0));

    std::fs::remove_dir(&obstacle).unwrap();
    saves_with("ok").await;
    counts_become(&queue, (0, 0, 1)).await;
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_server_with_too_many_clients_is_waited_for() {
    for (config, login) in [("", ""), ("requirepass pw", ":pw@")] {
        let server = RedisServer::start(config).await;
        let url = server.url().replace("//", &format!("//{login}"));
        let queue = Queue::<String>::open(&url, "q").await.unwrap();
        let mut admin = server.connect().unwrap();
        let mut ask = |command: &str| -> String {
            redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut admin).unwrap()
        };
        ask("CONFIG SET maxclients 1");
        // A refusal may reach the client as a reply or as a reset, so it takes several.
        for _ in 0..20 {
            let error = Queue::<String>::open(&url, "q").await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
        }
        push(&queue, ["a"]).await;
        ask("CONFIG RESETSTAT");
        let worker = Running::start(queue.worker(retries(0), fail));
        eventually("a refusal", async || !ask("INFO").contains("rejected_connections:0")).await;
        ask("CONFIG SET maxclients 100");
        counts_become(&queue, (0, 0, 1)).await;
        worker.stop().await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn an_idle_worker_makes_a_few_calls_a_second_and_writes_nothing() {
    let server = RedisServer::start("").await;
    let queue = Queue::<String>::open(&server.url(), "q").await.unwrap();
    queue.push_many([job("now"), job("later").delay(HOUR)]).await.unwrap();
    let worker = Running::start(queue.worker(retries(0), fail).concurrency(128));
    counts_become(&queue, (1, 0, 1)).await;

    let (began, writes) = (Instant::now(), server.info("rdb_changes_since_last_save"));
    server.ask::<()>("CONFIG RESETSTAT");
    eventually("a poll", async || !server.info("cmdstat_evalsha").is_empty()).await;
    tokio::time::sleep(ms(1500)).await;
    let stats = server.info("cmdstat_evalsha");
    let calls: f64 = stats.split(['=', ',']).nth(1).unwrap().parse().unwrap();
    assert!(calls <= 3.0 + 5.0 * began.elapsed().as_secs_f64(), "{stats}");
    assert_eq!(server.info("rdb_changes_since_last_save"), writes);
    worker.stop().await;
}
