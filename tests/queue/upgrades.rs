//! A queue of format 1: what it refuses, and its upgrade.

use std::future::{pending, ready};

use backoff_queue::{ErrorKind, JobState, Store};
use backoff_tests::{RedisServer, eventually, logs};

use crate::harness::*;
use crate::site::Site;

const BREAKER: &str =
    r#"fixed(delay = "1ms"), max = 1, deadline = "1h", breaker(after = 2, probe = "1h")"#;

pub(crate) async fn what_needs_format_2_names_the_command_and_changes_nothing(site: &Site) {
    let queue = site.open().await;
    push(&queue, ["a"]).await;
    let before = site.contents();
    for outcome in [
        queue.push_many([job("plain"), job("keyed").key("a")]).await.map(drop),
        queue.pause().await,
        queue.pause_key("a").await,
        queue.resume().await,
        queue.worker(retries(0), fail).keep_done(HOUR).run(pending::<()>()).await,
        queue.worker(policy(BREAKER), fail).run(pending::<()>()).await,
    ] {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OlderFormat);
        assert!(error.to_string().contains("`backoff queue upgrade`"), "{error}");
    }
    assert_eq!((site.contents(), site.format()), (before, 1));
}

pub(crate) async fn a_push_with_a_key_fails_no_push_beside_it(site: &Site) {
    let queue = site.open().await;
    for round in 0..20 {
        let (first, keyed, last) = tokio::join!(
            queue.push_job(job(format!("first {round}"))),
            queue.push_job(job("keyed").key("a")),
            queue.push_job(job(format!("last {round}"))),
        );
        assert!(first.is_ok() && keyed.is_err() && last.is_ok());
    }
}

pub(crate) async fn it_keeps_no_history_and_a_breaker_that_is_swapped_in_only_warns(site: &Site) {
    let (queue, (handler, attempts)) = (site.open().await, noting(fail));
    install(&site.name, "max = 0");
    let worker = Running::start(queue.worker(site.name.as_str(), handler));
    push(&queue, ["first"]).await;
    attempts.reach(1).await;
    install(&site.name, BREAKER);
    push(&queue, 0..10).await;
    counts_become(&queue, (0, 0, 11)).await;
    worker.stop().await;
    assert!(logs().contains("the policy's `breaker` has no effect: the queue is in format 1"));
    let dead = queue.job("3").await.unwrap().unwrap();
    assert_eq!(
        (dead.summary().state(), dead.summary().attempts(), dead.payload()),
        (JobState::Dead, 2, &b"\"3\""[..])
    );
    assert_eq!((dead.pushed_at(), dead.failures(), site.format()), (None, &[][..], 1));
}

pub(crate) async fn an_upgrade_keeps_each_count_due_time_and_lease_and_workers_run_on(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, ["dead"]).await;
    drain(queue.worker(retries(1), fail)).await;
    queue.push_many([job("running"), job("later").delay(HOUR).attempts(3)]).await.unwrap();
    let worker = Running::start(latch.worker(&queue));
    latch.holds(1).await;
    let records = async || {
        [queue.job("dead").await, queue.job("running").await, queue.job("later").await]
            .map(Result::unwrap)
    };
    let (before, letters) = (records().await, queue.dead_letters(None, 9).await.unwrap());

    assert!(queue.upgrade().await.unwrap());
    assert!(!queue.upgrade().await.unwrap());
    assert_eq!((records().await, site.format()), (before, 2));
    assert_eq!(queue.dead_letters(None, 9).await.unwrap(), letters);
    assert!(site.lease_left("running") > 3_000_000);

    push_keyed(&queue, "a", 5).await;
    latch.holds(5).await;
    latch.release(Ok(()));
    counts_become(&queue, (1, 0, 1)).await;
    worker.stop().await;
    queue.redrive_all().await.unwrap();
    queue.cancel(["later"]).await.unwrap();
    drain(queue.worker(retries(0), |_| ready(Ok(())))).await;
    assert_eq!(site.contents(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_store_upgrades_all_its_queues_and_a_queue_only_itself() {
    let server = RedisServer::start("").await;
    // More keys than one step of a scan takes.
    server.ask::<()>(&format!(
        "MSET{}",
        (0..3000).map(|n| format!(" other:{n} 1")).collect::<String>()
    ));
    let names = ["a", "b:c", "d"];
    for name in names {
        server.ask::<()>(&format!("SET backoff:{{{name}}}:format 1"));
    }
    let formats = || names.map(|name| server.ask::<u32>(&format!("GET backoff:{{{name}}}:format")));
    let store = Store::open(&server.url()).await.unwrap();
    assert!(store.queue::<()>("a").await.unwrap().upgrade().await.unwrap());
    assert_eq!(formats(), [2, 1, 1]);
    assert!(store.upgrade().await.unwrap());
    assert!(!store.upgrade().await.unwrap());
    assert_eq!(formats(), [2, 2, 2]);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_queue_that_has_had_no_push_is_in_format_1_only_if_an_old_worker_listens() {
    let server = RedisServer::start("").await;
    let store = Store::open(&server.url()).await.unwrap();
    let mut old_worker = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    let mut old_worker = old_worker.as_pubsub();
    old_worker.subscribe(&["backoff:{old}:live", "backoff:{upgraded}:live"]).unwrap();
    for (name, listeners, format) in [("new", 1, 2), ("old", 2, 1), ("upgraded", 2, 2)] {
        let queue = store.queue(name).await.unwrap();
        let worker = Running::start(queue.worker(retries(0), fail));
        let ask = format!("PUBSUB NUMSUB backoff:{{{name}}}:live");
        eventually("it to listen", async || server.ask::<(String, u32)>(&ask).1 == listeners).await;
        if name == "upgraded" {
            assert!(queue.upgrade().await.unwrap());
        }
        push(&queue, ["a"]).await;
        worker.stop().await;
        assert_eq!(server.ask::<u32>(&format!("GET backoff:{{{name}}}:format")), format, "{name}");
    }
}
