//! The counts of a queue and of its keys, and which queues there are.

use std::future::{pending, ready};
use std::time::SystemTime;

use backoff_queue::{Change, ErrorKind, Filter, KeyStats, Queue, Store};
use backoff_tests::RedisServer;

use crate::breakers::trip;
use crate::harness::*;
use crate::site::Site;

fn counted(key: &KeyStats) -> (Option<&str>, u64, u64, u64) {
    (key.key(), key.waiting(), key.due(), key.running())
}

pub(crate) async fn due_jobs_are_told_from_delayed_ones_and_have_an_age(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    queue.push_many([job("running"), job("later").delay(HOUR)]).await.unwrap();
    let worker = Running::start(latch.worker(&queue).concurrency(1));
    latch.holds(1).await;
    let stats = queue.stats().await.unwrap();
    assert_eq!((stats.due(), stats.delayed(), stats.oldest_due()), (0, 1, None));
    assert_eq!((stats.exists(), stats.format()), (true, Some(site.format())));

    let before = SystemTime::now() - ms(1);
    push(&queue, ["due", "also due"]).await;
    tokio::time::sleep(ms(50)).await;
    let stats = queue.stats().await.unwrap();
    assert_eq!((stats.due(), stats.delayed(), stats.running()), (2, 1, 1));
    assert!((ms(49)..=before.elapsed().unwrap()).contains(&stats.oldest_due().unwrap()));
    assert!(queue.keys(5).await.unwrap().iter().map(counted).eq([(None, 3, 2, 1)]));
    latch.release(Ok(()));
    worker.stop().await;
}

pub(crate) async fn running_jobs_make_no_key_seem_long_or_old(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    for key in ["a", "b", "c"] {
        push_keyed(&queue, key, 2).await;
    }
    let worker = Running::start(latch.worker(&queue).concurrency(6));
    latch.holds(6).await;
    assert_eq!(queue.stats().await.unwrap().oldest_due(), None);

    let before = SystemTime::now() - ms(1);
    push_keyed(&queue, "waiting", 1).await;
    assert!(queue.stats().await.unwrap().oldest_due().unwrap() <= before.elapsed().unwrap());
    assert!(queue.keys(1).await.unwrap().iter().map(counted).eq([(Some("waiting"), 1, 1, 0)]));
    latch.release(Ok(()));
    worker.stop().await;
}

pub(crate) async fn a_store_lists_its_queues(site: &Site) {
    let store = Store::open(&site.url).await.unwrap();
    // In a cluster these live on every master.
    let names: Vec<_> = (0..10).map(|n| format!("{}{n}", site.name)).collect();
    for name in &names {
        push(&store.queue(name).await.unwrap(), ["a"]).await;
    }
    let mut listed = store.queues().await.unwrap();
    listed.retain(|name| name.starts_with(&site.name) && *name != site.name);
    assert_eq!(listed, names);
}

pub(crate) async fn a_queue_exists_from_its_first_push_even_once_it_is_empty(site: &Site) {
    let (queue, store) = (site.open().await, Store::open(&site.url).await.unwrap());
    let exists = async || {
        (queue.stats().await.unwrap().exists(), store.queues().await.unwrap().contains(&site.name))
    };
    assert_eq!(exists().await, (false, false));
    push(&queue, ["a"]).await;
    drain(queue.worker(retries(0), |_| ready(Ok(()))).keep_done(HOUR)).await;
    assert_eq!((exists().await, queue.stats().await.unwrap().done()), ((true, true), 1));
}

pub(crate) async fn the_busiest_keys_come_first_and_then_those_that_are_held(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push_keyed(&queue, "busy", 5).await;
    let worker = Running::start(latch.worker(&queue).concurrency(4));
    latch.holds(4).await;
    site.expire_lease("busy1");
    for (key, count) in [("long", 700), ("short", 3), ("tiny", 1)] {
        push_keyed(&queue, key, count).await;
    }
    queue.push_job(job("later").key("short").delay(HOUR)).await.unwrap();
    queue.pause_key("idle").await.unwrap();
    queue.pause().await.unwrap();

    let keys = queue.keys(2).await.unwrap();
    assert!(
        keys.iter().map(counted).eq([
            (Some("long"), 700, 700, 0),
            (Some("short"), 4, 3, 0),
            (Some("idle"), 0, 0, 0)
        ]),
        "{keys:?}"
    );
    assert!(keys.iter().map(KeyStats::is_paused).eq([false, false, true]));
    assert_eq!(counted(&queue.key_stats("busy").await.unwrap()), (Some("busy"), 2, 2, 3));
    assert_eq!(counted(&queue.key_stats("unknown").await.unwrap()), (Some("unknown"), 0, 0, 0));
    let stats = queue.stats().await.unwrap();
    assert_eq!(
        (stats.is_paused(), stats.paused_keys(), stats.due(), stats.running()),
        (true, 1, 706, 3)
    );
    latch.release(Ok(()));
    worker.stop().await;
}

pub(crate) async fn a_long_key_is_found_among_thirty_thousand(site: &Site) {
    let queue = site.open().await;
    queue.push_many((0..30_000).map(|n| job(n).key(format!("{n:05}")))).await.unwrap();
    for (key, count) in [("00007x", 2), ("25000x", 9), ("z", 5)] {
        push_keyed(&queue, key, count).await;
    }
    let keys = queue.keys(3).await.unwrap();
    assert!(keys.iter().map(|key| (key.key().unwrap(), key.waiting())).eq([
        ("25000x", 9),
        ("z", 5),
        ("00007x", 2)
    ]));
}

pub(crate) async fn an_open_breaker_is_counted_until_it_closes_or_its_key_is_forgotten(
    site: &Site,
) {
    let queue = site.open().await;
    let open = async || queue.stats().await.unwrap().open_breakers();
    for closes in [true, false] {
        let before = SystemTime::now() - ms(1);
        push_keyed(&queue, "down", 3).await;
        trip(&queue, "1h").await;
        let breaker = queue.keys(1).await.unwrap()[0].open_breaker().unwrap();
        assert!((before..SystemTime::now()).contains(&breaker.opened_at()));
        assert!(breaker.next_probe_at() >= before + HOUR / 32);
        assert_eq!(open().await, 1);
        if closes {
            site.set_probe_gap("down", 1);
            queue.run_now(["down1"]).await.unwrap();
            let worker =
                queue.worker(policy(r#"breaker, deadline = "1h""#), |_| ready(Ok::<_, String>(())));
            worker.run(counts_become(&queue, (2, 0, 0))).await.unwrap();
            assert_eq!(
                (open().await, queue.key_stats("down").await.unwrap().open_breaker()),
                (0, None)
            );
        }
        queue.plan(Change::Cancel, Filter::new()).apply().await.unwrap();
        assert_eq!((site.contents_in_an_hour().await, open().await), (vec![], 0));
    }
}

async fn read_everything(store: &Store) -> Queue<String> {
    let queue = store.queue("mail").await.unwrap();
    assert!(store.queues().await.unwrap().is_empty() && !queue.stats().await.unwrap().exists());
    assert!(queue.keys(9).await.unwrap().is_empty() && queue.job("a").await.unwrap().is_none());
    assert_eq!(queue.key_stats("a").await.unwrap().waiting(), 0);
    assert_eq!(queue.jobs(Filter::new()).next_batch(9).await.unwrap(), Some(vec![]));
    assert_eq!(queue.dead_letters(None, 9).await.unwrap(), []);
    assert_eq!(queue.plan_ids(Change::Purge, ["a"]).count().await.unwrap(), 0);
    queue
}

#[tokio::test]
async fn a_missing_file_reads_as_empty_until_something_else_makes_it() {
    let site = Site::sqlite();
    let store = Store::open_existing(&site.url).await.unwrap();
    let queue = read_everything(&store).await;
    assert_eq!(queue.cancel(["a"]).await.unwrap(), 0);
    for outcome in [
        queue.push_job(job("a")).await.map(drop),
        queue.pause().await,
        store.upgrade().await.map(drop),
        queue.worker(retries(0), fail).run(pending::<()>()).await,
    ] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::NotFound);
    }
    assert_eq!(site.path().parent().unwrap().read_dir().unwrap().count(), 0);

    push(&Queue::open(&site.url, "mail").await.unwrap(), ["a"]).await;
    assert_eq!(counts(&queue).await, (1, 0, 0));
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers redis"]
async fn reading_writes_nothing_to_redis() {
    let server = RedisServer::start("").await;
    read_everything(&Store::open_existing(&server.url()).await.unwrap()).await;
    assert_eq!(server.info("rdb_changes_since_last_save"), "0");

    let mistyped = Queue::<String>::open(&server.url(), "male").await.unwrap();
    assert!(!mistyped.upgrade().await.unwrap() && !mistyped.stats().await.unwrap().exists());
}
