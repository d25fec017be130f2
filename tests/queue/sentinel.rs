//! Finding the master through sentinels that are wrong, slow or hung.

use std::time::Instant;

use backoff_queue::{ErrorKind, Queue};
use backoff_tests::{Proxy, RedisServer};

use crate::harness::*;

/// With a quorum that it never has, it begins no failover.
async fn sentinel_that_names(server: &RedisServer) -> RedisServer {
    RedisServer::sentinel(&format!("sentinel monitor main 127.0.0.1 {} 9", server.port())).await
}

fn url(ports: &[u16]) -> String {
    let sentinels: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    format!("redis+sentinel://{}/main", sentinels.join(","))
}

async fn open(ports: &[u16]) -> Queue<String> {
    Queue::open(&url(ports), "q").await.unwrap()
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_sentinel_that_names_a_replica_is_passed_over() {
    let master = RedisServer::start("").await;
    let replica = RedisServer::start(&format!("replicaof 127.0.0.1 {}", master.port())).await;
    let (wrong, right) = (sentinel_that_names(&replica).await, sentinel_that_names(&master).await);
    push(&open(&[wrong.port(), right.port()]).await, ["a"]).await;
    assert_eq!(master.ask::<u32>("HLEN backoff:{q}:jobs"), 1);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_user_that_may_not_ask_for_the_role_is_still_served() {
    let master = RedisServer::start("user app on >pw ~* &* +@all -@dangerous").await;
    let sentinel = sentinel_that_names(&master).await;
    let url = format!("redis+sentinel://app:pw@127.0.0.1:{}/main", sentinel.port());
    push(&Queue::open(&url, "q").await.unwrap(), ["a"]).await;
    assert_ne!(master.info("errorstat_NOPERM"), "");
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_hung_sentinel_is_soon_left_and_the_one_that_answered_is_then_asked_first() {
    let master = RedisServer::start("").await;
    let sentinel = sentinel_that_names(&master).await;
    let hung = Proxy::to(sentinel.port()).await;
    hung.silence();
    let asked = Instant::now();
    let queue = open(&[hung.port(), sentinel.port()]).await;
    assert!(asked.elapsed() < ms(4000), "{:?}", asked.elapsed());

    hung.cut();
    master.ask::<()>("CLIENT KILL TYPE normal");
    push(&queue, ["a"]).await;
    assert_eq!(hung.refused(), 0);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_slow_sentinel_is_waited_for_if_no_other_answers() {
    let master = RedisServer::start("").await;
    let sentinel = sentinel_that_names(&master).await;
    let slow = Proxy::to(sentinel.port()).await;
    slow.throttle(200);
    push(&open(&[slow.port()]).await, ["a"]).await;
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn sentinels_that_all_hang_share_one_wait() {
    let (server, mut hung) = (RedisServer::start("").await, Vec::new());
    for _ in 0..3 {
        hung.push(Proxy::to(server.port()).await);
    }
    hung.iter().for_each(Proxy::silence);
    let (url, asked) = (url(&hung.iter().map(Proxy::port).collect::<Vec<_>>()), Instant::now());
    let error = Queue::<String>::open(&url, "q").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!((ms(6500)..ms(11_000)).contains(&asked.elapsed()), "{:?}", asked.elapsed());
}
