//! Feeds of one stream are killed, as are its Redis and the store, while entries are added and handled.

use std::collections::HashMap;
use std::future::ready;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backoff_queue::{Job, Policy, Queue};
use backoff_tests::{PostgresServer, Process, RedisServer, eventually};

const DURABLE: &str = "appendfsync always";
const ROUNDS: u32 = 8;
const IN_A_ROUND: u32 = 600;
const ORDERS: u32 = 97;

async fn every_entry_is_handled_in_order(url: &str, mut restart_store: impl AsyncFnMut()) {
    let mut source = RedisServer::start(DURABLE).await;
    source.ask::<()>("XGROUP CREATE orders g 0 MKSTREAM");
    let queue: Queue<HashMap<String, String>> = Queue::open(url, "fed").await.unwrap();
    let handled = Arc::new(Mutex::new(Vec::<u32>::new()));
    let noted = handled.clone();
    let handler = move |job: Job<HashMap<String, String>>| {
        ready(job.payload()["n"].parse().map(|n| noted.lock().unwrap().push(n)))
    };
    let worker =
        queue.worker(Policy::default(), handler).concurrency(100).lease(Duration::from_secs(5));
    let worker = tokio::spawn(worker.run(std::future::pending::<()>()));

    let from = source.url();
    let start_feed = || {
        Process::start(
            Command::new(env!("CARGO_BIN_EXE_queue-client")).args(["feed", url, "fed", &from]),
        )
    };
    let mut feeds = [start_feed(), start_feed()];
    for round in 0..ROUNDS {
        // A feed that starts during an outage stops, for its supervisor to start again.
        feeds.iter_mut().for_each(|feed| {
            if !feed.is_running() {
                *feed = start_feed()
            }
        });
        let mut entries = redis::pipe();
        for n in round * IN_A_ROUND..(round + 1) * IN_A_ROUND {
            entries.cmd("XADD").arg(("orders", "*", "n", n, "order", n % ORDERS));
        }
        entries.exec(&mut source.connect().unwrap()).unwrap();
        let is_held = || source.ask::<Vec<redis::Value>>("XPENDING orders g - + 1").len() == 1;
        for _ in (0..1000).take_while(|_| !is_held()) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        match round % 4 {
            1 => source.restart().await,
            3 => restart_store().await,
            _ => feeds = [start_feed(), start_feed()],
        }
    }

    let first_times = || {
        let mut seen = std::collections::HashSet::new();
        Vec::from_iter(handled.lock().unwrap().iter().copied().filter(|&n| seen.insert(n)))
    };
    eventually("every entry to be handled", async || {
        feeds.iter_mut().for_each(|feed| {
            if !feed.is_running() {
                *feed = start_feed()
            }
        });
        first_times().len() == (ROUNDS * IN_A_ROUND) as usize
    })
    .await;
    let mut by_order = first_times();
    by_order.sort_by_key(|n| n % ORDERS);
    for pair in by_order.windows(2) {
        assert!(
            pair[0] % ORDERS != pair[1] % ORDERS || pair[0] < pair[1],
            "out of order: {pair:?}"
        );
    }
    println!("{} were handled again", handled.lock().unwrap().len() - by_order.len());
    let is_acknowledged =
        async || source.ask::<Vec<redis::Value>>("XPENDING orders g - + 1").is_empty();
    eventually("every entry to be acknowledged", is_acknowledged).await;
    worker.abort();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn into_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}/jobs.db", folder.path().display());
    every_entry_is_handled_in_order(&url, async || {}).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn into_redis() {
    let mut store = RedisServer::start(DURABLE).await;
    every_entry_is_handled_in_order(&store.url(), async || store.restart().await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server and postgres: tests/with-servers redis postgres"]
async fn into_postgres() {
    let mut store = PostgresServer::start("").await;
    every_entry_is_handled_in_order(&store.url(), async || store.restart().await).await;
}
