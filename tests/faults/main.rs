//! Worker processes and servers are killed under load, and no accepted job may be lost.

mod fleet;

use backoff_tests::{RedisServer, eventually};
use fleet::Fleet;

#[tokio::test]
async fn sqlite_loses_no_job_while_workers_are_killed() {
    let folder = tempfile::tempdir().unwrap();
    let mut fleet = Fleet::new(&format!("sqlite://{}/jobs.db", folder.path().display())).await;
    for _ in 0..10 {
        fleet.push(1000).await;
        fleet.kill_one_at_work().await;
    }
    fleet.finish().await;
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn redis_loses_no_job_while_it_and_its_workers_are_killed() {
    let mut server = RedisServer::start("appendonly yes\nappendfsync always").await;
    let mut fleet = Fleet::new(&server.url()).await;
    for round in 0..10 {
        if round % 3 == 2 {
            // Producers and workers are both at it when the server goes.
            let restart = async {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                server.restart().await;
            };
            tokio::join!(fleet.push(1000), restart);
        } else {
            fleet.push(1000).await;
        }
        fleet.kill_one_at_work().await;
    }
    fleet.finish().await;
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_sentinel_failover_loses_no_job_that_was_replicated() {
    let config = "requirepass data\nmasterauth data\nrepl-diskless-sync-delay 0";
    let mut master = RedisServer::start(config).await;
    let at = format!("127.0.0.1 {}", master.port());
    let replica = RedisServer::start(&format!("{config}\nreplicaof {at}")).await;
    eventually("the replica", async || replica.info("master_link_status") == "up").await;
    let watch = format!(
        "requirepass watch\nsentinel monitor main {at} 1\nsentinel auth-pass main data\n\
         sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000"
    );
    let sentinel = RedisServer::sentinel(&watch).await;
    eventually("the sentinel to know the replica", async || {
        let replicas: Vec<Vec<String>> = sentinel.ask("SENTINEL replicas main");
        replicas.concat().windows(2).any(|it| it == ["master-link-status", "ok"])
    })
    .await;

    // The first sentinel in the URL is down.
    let mut gone = RedisServer::sentinel("").await;
    gone.kill();
    let sentinels = format!("127.0.0.1:{},127.0.0.1:{}", gone.port(), sentinel.port());
    let url = format!("redis+sentinel://:data@{sentinels}/main?sentinel_password=watch");
    let mut fleet = Fleet::new(&url).await;
    fleet.push(2000).await;
    // Replication is asynchronous, so only what has reached the replica is promised.
    let offset = |server: &RedisServer| server.info("master_repl_offset").parse::<u64>().unwrap();
    let pushed = offset(&master);
    eventually("the pushes to be replicated", async || offset(&replica) >= pushed).await;
    master.kill();

    // The sentinel closes the connections of the replica that it promotes, and one may be ours.
    eventually("the failover", async || {
        replica.try_ask::<String>("INFO replication").is_ok_and(|it| it.contains("role:master"))
    })
    .await;
    fleet.push(1000).await;
    fleet.finish().await;
}
