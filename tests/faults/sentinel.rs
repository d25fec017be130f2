//! Failovers under Sentinel, to a replica that has kept up and to one that has not.

use std::future::{pending, ready};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backoff_queue::{Job, NewJob, Policy, Queue};
use backoff_tests::{RedisServer, eventually, in_time};
use tokio::sync::watch;

use crate::fleet::Fleet;

struct Watched {
    master: RedisServer,
    replica: RedisServer,
    _sentinel: RedisServer,
    url: String,
}

impl Watched {
    async fn start() -> Self {
        let config = "requirepass data\nmasterauth data\nrepl-diskless-sync-delay 0";
        let master = RedisServer::start(config).await;
        let at = format!("127.0.0.1 {}", master.port());
        let replica = RedisServer::start(&format!("{config}\nreplicaof {at}")).await;
        replica.catches_up_with(&master).await;
        let watch = format!(
            "requirepass watch\nsentinel monitor main {at} 1\nsentinel auth-pass main data\n\
             sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000"
        );
        let sentinel = RedisServer::sentinel(&watch).await;
        eventually("the sentinel to know the replica", async || {
            let replicas: Vec<Vec<String>> = sentinel.ask("SENTINEL replicas main");
            replicas.concat().windows(2).any(|field| field == ["master-link-status", "ok"])
        })
        .await;

        // The first sentinel in the URL is down.
        let mut gone = RedisServer::sentinel("").await;
        gone.kill();
        let sentinels = format!("127.0.0.1:{},127.0.0.1:{}", gone.port(), sentinel.port());
        let url = format!("redis+sentinel://:data@{sentinels}/main?sentinel_password=watch");
        Self { master, replica, _sentinel: sentinel, url }
    }
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_failover_loses_no_job_that_was_replicated() {
    let mut servers = Watched::start().await;
    let mut fleet = Fleet::new(&servers.url).await;
    fleet.push(2000).await;
    // Replication is asynchronous, so only what has reached the replica is promised.
    servers.replica.catches_up_with(&servers.master).await;
    servers.master.kill();
    servers.replica.is_promoted().await;
    fleet.push(1000).await;
    fleet.finish_after_failover().await;
}

/// The manual's table says: "writes that the replica had not received".
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_failover_to_a_replica_that_lags_undoes_the_writes_that_it_missed_and_no_more() {
    let mut servers = Watched::start().await;
    let queue = Queue::<()>::open(&servers.url, "q").await.unwrap();
    let push = async |id: &str| queue.push_job(NewJob::new(()).id(id)).await.unwrap();
    let policy = || "max = 0".parse::<Policy>().unwrap();
    let drain = async || {
        let ran = Arc::new(Mutex::new(Vec::new()));
        let noted = ran.clone();
        let handler = move |job: Job<()>| {
            noted.lock().unwrap().push(job.id().to_owned());
            ready(if job.id().starts_with("buried") { Err("no") } else { Ok(()) })
        };
        let worker = queue.worker(policy(), handler).until_empty();
        in_time("the queue to drain", worker.run(pending::<()>())).await.unwrap();
        let mut ran = ran.lock().unwrap().clone();
        ran.sort();
        ran
    };

    push("done before").await;
    push("buried before").await;
    drain().await;
    for id in ["done after", "buried after", "cancelled after"] {
        push(id).await;
    }
    servers.replica.catches_up_with(&servers.master).await;
    servers.replica.ask::<()>("CONFIG SET masterauth wrong");
    servers.master.ask::<()>("CLIENT KILL TYPE replica");

    queue.cancel(["cancelled after"]).await.unwrap();
    assert_eq!(drain().await, ["buried after", "done after"]);
    // A worker holds this one through the failover, and must learn that it is gone.
    push("pushed after").await;
    let handlers = watch::Sender::new(());
    let count = handlers.clone();
    let handler = move |_| {
        let counted = count.subscribe();
        async move {
            let _counted = counted;
            pending::<Result<(), String>>().await
        }
    };
    let failover = async {
        eventually("the job to begin", async || handlers.receiver_count() == 1).await;
        servers.master.kill();
        servers.replica.is_promoted().await;
    };
    let holder = queue.worker(policy(), handler).concurrency(1).lease(Duration::from_secs(15));
    in_time("the worker", holder.grace(Duration::from_secs(3600)).run(failover)).await.unwrap();

    let stats = queue.stats().await.unwrap();
    assert_eq!((stats.waiting(), stats.running(), stats.dead()), (3, 0, 1));
    assert!(!push("pushed after").await.is_duplicate());
    assert_eq!(drain().await, ["buried after", "cancelled after", "done after", "pushed after"]);
    let dead = queue.dead_letters(None, 10).await.unwrap();
    assert!(dead.iter().map(|letter| letter.id()).eq(["buried before", "buried after"]));
}
