//! Waiting for a store at the start, and sharing one among queues.

use std::time::{Duration, Instant};

use backoff_queue::{ErrorKind, Queue, Store};
use backoff_tests::{RedisServer, eventually, in_time};
use tokio::task::JoinSet;

use crate::harness::*;
use crate::site::Site;

pub(crate) async fn the_queues_of_one_opened_store_keep_apart(site: &Site) {
    let (store, mut users) = (Store::open(&site.url).await.unwrap(), JoinSet::new());
    // Enough to be spread over every master of a cluster.
    for n in 0..24 {
        let queue = store.queue(&format!("{}{n}", site.name)).await.unwrap();
        users.spawn(async move {
            for id in 0..n {
                push(&queue, [id]).await;
            }
            assert_eq!(queue.cancel(["0", "23"]).await.unwrap(), u64::from(n > 0));
            assert_eq!(finish(&queue).await.len(), n.max(1) - 1);
        });
    }
    assert_eq!(store.queue::<()>("a b").await.unwrap_err().kind(), ErrorKind::InvalidInput);
    // Its queues outlive it.
    store.close().await;
    users.join_all().await;
}

pub(crate) async fn open_within_waits_for_a_store_that_is_away(site: &Site) {
    let (_, proxy) = site.proxied().await;
    let url = site.url_through(&proxy);
    proxy.cut();
    assert_eq!(
        Queue::<()>::open(&url, &site.name).await.unwrap_err().kind(),
        ErrorKind::Unavailable
    );
    assert_eq!(Store::open(&url).await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(proxy.refused(), 2);

    let mend = async {
        eventually("more tries", async || proxy.refused() >= 8).await;
        proxy.mend();
    };
    let (queue, store, ()) = tokio::join!(
        Queue::open_within(&url, &site.name, Duration::MAX),
        Store::open_within(&url, HOUR),
        mend
    );
    push(&queue.unwrap(), ["a"]).await;
    assert_eq!(counts(&store.unwrap().queue::<()>(&site.name).await.unwrap()).await, (1, 0, 0));
}

pub(crate) async fn open_within_gives_up_on_a_silent_link_at_its_time(site: &Site) {
    let (_, proxy) = site.proxied().await;
    let (url, asked) = (site.url_through(&proxy), Instant::now());
    proxy.silence();
    let error = Queue::<()>::open_within(&url, &site.name, ms(11_000)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!((11..14).contains(&asked.elapsed().as_secs()), "{:?}", asked.elapsed());
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_hundred_queues_share_one_connection() {
    let server = RedisServer::start("").await;
    let connections = || server.info("total_connections_received").parse::<u32>().unwrap();
    let (before, store) = (connections(), Store::open(&server.url()).await.unwrap());
    for n in 0..100 {
        push(&store.queue(&n.to_string()).await.unwrap(), ["a"]).await;
    }
    // The other is the one that asks.
    assert_eq!(connections() - before, 2);
    store.close().await;
    eventually("it to close", async || server.info("connected_clients") == "1").await;
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_refusal_is_not_waited_for_and_spoils_no_other_queue() {
    let server = RedisServer::start("user app on >pw ~backoff:{ours}:* +@all -ping").await;
    let url = |login| server.url().replace("//", &format!("//{login}@"));
    let refused = in_time("a refusal", Store::open_within(&url("app:wrong"), HOUR)).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Denied);

    let store = Store::open(&url("app:pw")).await.unwrap();
    let ours = store.queue("ours").await.unwrap();
    assert_eq!(store.queue::<()>("theirs").await.unwrap_err().kind(), ErrorKind::Denied);
    push(&ours, ["a"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_worker_that_can_open_no_more_connections_keeps_its_leases() {
    let (server, latch) = (RedisServer::start("").await, Latch::default());
    let queue = Queue::open(&server.url(), "q").await.unwrap();
    push(&queue, ["a"]).await;
    let held = latch.clone();
    let (handler, attempts) = noting(move |_| held.wait());
    let worker = Running::start(queue.worker(retries(0), handler).lease(ms(4000)));
    latch.holds(1).await;
    server.ask::<()>("CONFIG SET maxclients 1");
    tokio::time::sleep(ms(5000)).await;
    latch.release(Ok(()));
    worker.stop().await;
    assert_eq!((attempts.all().len(), counts(&queue).await), (1, (0, 0, 0)));
}
