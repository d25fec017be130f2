//! PostgreSQL crashes, fails over, or is heard badly.

use std::time::Duration;

use backoff_tests::{Database, Loss, PostgresServer, Proxy};
use tokio::time::sleep;

use crate::fleet::Fleet;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn no_job_is_lost_while_it_and_its_workers_are_killed() {
    let mut server = PostgresServer::start("").await;
    let mut fleet = Fleet::new(&server.url()).await;
    for round in 0..6 {
        let crash = async {
            if round % 3 == 1 {
                sleep(Duration::from_millis(20)).await;
                server.restart().await;
            }
        };
        tokio::join!(fleet.push(1000), crash);
        fleet.kill_one_at_work().await;
    }
    fleet.finish().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn no_job_is_lost_with_the_replies_to_commits_or_on_a_silent_link() {
    let database = Database::create();
    let proxy = Proxy::to(database.port()).await;
    let mut fleet = Fleet::new(&database.url_at(proxy.port())).await;
    let faults = async {
        for loss in [Loss::Closed, Loss::Truncated].repeat(8).into_iter().chain([Loss::Silent]) {
            proxy.lose_reply("COMMIT", loss);
            proxy.lost().await;
            proxy.mend();
            sleep(Duration::from_millis(100)).await;
        }
        // A push gives up after 15 seconds, and has perhaps just waited for five.
        sleep(Duration::from_secs(6)).await;
        proxy.silence();
        sleep(Duration::from_secs(6)).await;
        proxy.mend();
    };
    tokio::join!(fleet.push(5000), faults);
    fleet.finish().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgres: tests/with-servers postgres"]
async fn no_job_is_lost_when_a_synchronous_replica_is_promoted_under_load() {
    let mut primary = PostgresServer::start("").await;
    let replica = primary.replica().await;
    primary.ask("ALTER SYSTEM SET synchronous_standby_names = '*'");
    primary.ask("SELECT pg_reload_conf()");
    let url = primary.url().replacen("@", &format!("@127.0.0.1:{},", replica.port()), 1);
    let mut fleet = Fleet::new(&url).await;
    fleet.push(1000).await;
    let failover = async {
        sleep(Duration::from_millis(200)).await;
        primary.crash();
        replica.ask("SELECT pg_promote()");
    };
    tokio::join!(fleet.push(3000), failover);
    fleet.finish().await;
}
