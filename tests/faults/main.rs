//! Worker processes and servers are killed under load, and no accepted job may be lost.

mod cluster;
mod feed;
mod fleet;
mod postgres;
mod sentinel;

use backoff_tests::RedisServer;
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
