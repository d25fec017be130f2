//! Feeding a queue from a Redis Stream.

use std::future::{pending, ready};
use std::time::Duration;

use backoff_queue::{Error, ErrorKind, Feed, Filter, Job, Queue, Stream};
use backoff_tests::{Proxy, RedisServer, eventually, in_time, logs};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::harness::{counts, counts_become, let_workers_look, retries};
use crate::site::Site;

/// A stream that is named as its queue is, in a Redis of its own.
struct Source {
    server: RedisServer,
    name: String,
    queue: Queue<Value>,
}

impl Source {
    async fn new(site: &Site) -> Self {
        let queue = Queue::open(&site.url, &site.name).await.unwrap();
        Self { server: RedisServer::start("").await, name: site.name.clone(), queue }
    }

    fn stream(&self) -> Stream {
        Stream::new(self.server.url(), &self.name, "g")
    }

    fn feed(&self) -> Feed {
        self.queue.feed(self.stream().order_field("of"))
    }

    /// Adds entries with the ids `N-0`, and the fields `n` and `of`.
    fn add(&self, numbers: impl IntoIterator<Item = u32>, of: &str) {
        let mut all = redis::pipe();
        for n in numbers {
            all.cmd("XADD").arg((&self.name, format!("{n}-0"), "n", n, "of", of));
        }
        all.exec(&mut self.server.connect().unwrap()).unwrap();
    }

    /// Runs a command, in which `$` stands for the stream.
    fn ask(&self, command: &str) -> redis::Value {
        self.server.ask(&command.replace('$', &self.name))
    }

    /// Gives the next entries to a member that will never acknowledge them.
    fn give_to_another(&self, count: u32) {
        let _ = self.server.try_ask::<()>(&format!("XGROUP CREATE {} g 0", self.name));
        self.ask(&format!("XREADGROUP GROUP g another COUNT {count} STREAMS $ >"));
    }

    fn pending(&self) -> usize {
        self.ask("XPENDING $ g - + 10000").as_sequence().unwrap().len()
    }

    /// Lets every job succeed, one at a time, and gives their payloads.
    async fn handle_all(&self) -> Vec<Value> {
        let (seen, payloads) = std::sync::mpsc::channel();
        let handler = move |job: Job<Value>| ready(seen.send(job.into_payload()));
        let worker = self.queue.worker(retries(0), handler).concurrency(1).until_empty();
        in_time("the queue to drain", worker.run(pending::<()>())).await.unwrap();
        payloads.try_iter().collect()
    }

    async fn handle_numbers(&self) -> Vec<u32> {
        let payloads = self.handle_all().await;
        payloads.iter().map(|it| it["n"].as_str().unwrap().parse().unwrap()).collect()
    }

    async fn warns(&self, text: &str) {
        let is_ours = |line: &str| line.contains(&self.name) && line.contains(text);
        eventually(text, async || logs().lines().any(is_ours)).await;
    }
}

async fn to_the_end(feed: Feed) -> Result<(), Error> {
    in_time("the feed to end", feed.until_empty().run(pending::<()>())).await
}

/// Returns what stops it.
fn start(feed: Feed) -> impl AsyncFnOnce() {
    let (stop, stopped) = oneshot::channel::<()>();
    let running = tokio::spawn(feed.run(stopped));
    async move || {
        drop(stop);
        in_time("the feed to stop", running).await.unwrap().unwrap();
    }
}

#[tokio::test]
#[ignore = "needs servers: tests/with-servers redis redis-cluster postgres"]
async fn each_entry_becomes_a_job_in_any_store_and_is_then_acknowledged() {
    for site in [Site::sqlite(), Site::redis(), Site::cluster(), Site::postgres()] {
        let source = Source::new(&site).await;
        let fields: [(&str, &[u8]); 3] = [("to", b"acme"), ("of", b"order-7"), ("scan", b"\xff\0")];
        let mut add = redis::cmd("XADD");
        add.arg((&source.name, "5-1", &fields))
            .exec(&mut source.server.connect().unwrap())
            .unwrap();
        source.add(6..2500, "");
        to_the_end(source.queue.feed(source.stream().key_field("to").order_field("of")))
            .await
            .unwrap();
        assert_eq!((counts(&source.queue).await, source.pending()), ((2495, 0, 0), 0));
        assert_eq!(source.ask("XINFO CONSUMERS $ g"), redis::Value::Array(Vec::new()));

        let mut jobs = source.queue.jobs(Filter::new().key("acme"));
        let job = jobs.next_batch(10).await.unwrap().unwrap().remove(0);
        assert!(job.id().starts_with(&format!("{}:5-1:", source.name)), "{job:?}");
        assert_eq!(job.ordered_by(), Some("order-7"));
        let record = source.queue.job(job.id()).await.unwrap().unwrap();
        let payload: Value = serde_json::from_slice(record.payload()).unwrap();
        assert_eq!(payload, json!({ "to": "acme", "of": "order-7", "scan": [255, 0] }));
        let warning = r#"the entry 6-0 has no field "to", only n, of"#;
        assert!(logs().contains(warning));
    }
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers redis-cluster"]
async fn a_stream_is_found_on_any_node_of_a_cluster() {
    let (site, cluster) = (Site::sqlite(), Site::cluster());
    let queue = site.open().await;
    let nodes = cluster.url.split_once("://").unwrap().1.split(',');
    let clients =
        Vec::from_iter(nodes.map(|node| redis::Client::open(format!("redis://{node}")).unwrap()));
    for n in 0..6 {
        let name = format!("{}{n}", site.name);
        let add = |client: &redis::Client| {
            redis::cmd("XADD")
                .arg((&name, "*", "n", n))
                .exec(&mut client.get_connection().unwrap())
                .is_ok()
        };
        assert!(clients.iter().any(add));
        to_the_end(queue.feed(Stream::new(&cluster.url, name, "g"))).await.unwrap();
    }
    assert_eq!(counts(&queue).await, (6, 0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn what_a_dead_member_held_is_taken_over_and_with_an_order_nothing_passes_it() {
    let site = Site::sqlite();
    let source = Source::new(&site).await;
    source.add(1..=6, "a");
    source.give_to_another(3);
    let stop = start(source.feed().lease(Duration::from_secs(3600)));
    let_workers_look().await;
    assert_eq!(counts(&source.queue).await, (0, 0, 0));
    source.ask("XCLAIM $ g another 0 1-0 2-0 3-0 IDLE 3600000");
    counts_become(&source.queue, (6, 0, 0)).await;
    stop().await;
    assert_eq!((source.handle_numbers().await, source.pending()), (vec![1, 2, 3, 4, 5, 6], 0));

    source.add(7..=9, "a");
    source.give_to_another(1);
    let stop = start(source.queue.feed(source.stream()));
    counts_become(&source.queue, (2, 0, 0)).await;
    source.ask("XCLAIM $ g another 0 7-0 IDLE 30000");
    counts_become(&source.queue, (3, 0, 0)).await;
    stop().await;
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn an_entry_that_was_stored_and_not_acknowledged_never_runs_behind_a_later_one() {
    let site = Site::sqlite();
    let source = Source::new(&site).await;
    source.add(1..=4, "a");
    to_the_end(source.feed()).await.unwrap();
    // As if the first two had succeeded, and the feed had been killed before it acknowledged any.
    let jobs = source.queue.jobs(Filter::new()).next_batch(2).await.unwrap().unwrap();
    assert_eq!(source.queue.cancel(jobs.iter().map(|job| job.id())).await.unwrap(), 2);
    source.add(5..=6, "a");
    source.ask("XGROUP SETID $ g 0");
    source.give_to_another(5);
    to_the_end(source.feed().lease(Duration::from_millis(100))).await.unwrap();
    assert_eq!(source.handle_numbers().await, [3, 4, 5, 6]);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_large_takeover_comes_in_pages_and_the_last_shows_what_the_first_had_stored() {
    let site = Site::sqlite();
    let source = Source::new(&site).await;
    let scan = "x".repeat(900_000);
    let add = |n: u32| {
        let fields = ("n", n, "of", "a", "scan", &scan);
        let mut redis = source.server.connect().unwrap();
        redis::cmd("XADD").arg((&source.name, format!("{n}-0"), fields)).exec(&mut redis).unwrap();
    };
    (1..=6).for_each(add);
    to_the_end(source.feed()).await.unwrap();
    // As if a whole page had succeeded, and the feed had been killed before it acknowledged any.
    let jobs = source.queue.jobs(Filter::new()).next_batch(5).await.unwrap().unwrap();
    assert_eq!(source.queue.cancel(jobs.iter().map(|job| job.id())).await.unwrap(), 5);
    add(7);
    source.ask("XGROUP SETID $ g 0");
    source.give_to_another(7);
    source.ask("XCLAIM $ g another 0 1-0 2-0 3-0 4-0 5-0 6-0 7-0 IDLE 3600000 JUSTID");

    let proxy = Proxy::to(source.server.port()).await;
    let stream = Stream::new(format!("redis://127.0.0.1:{}", proxy.port()), &source.name, "g");
    to_the_end(source.queue.feed(stream.order_field("of"))).await.unwrap();
    assert!(String::from_utf8_lossy(&proxy.sent()).contains("(5-0"), "it asked for no second page");
    assert_eq!((source.handle_numbers().await, source.pending()), (vec![6, 7], 0));
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn entries_that_were_trimmed_are_counted_and_hold_nothing_up() {
    let site = Site::sqlite();
    let source = Source::new(&site).await;
    source.add(1..=10, "a");
    source.give_to_another(3);
    source.ask("XTRIM $ MAXLEN 8");
    to_the_end(source.feed().lease(Duration::from_millis(100))).await.unwrap();
    source.warns("before they were known to be stored: 2").await;

    source.add(11..=20, "a");
    source.ask("XTRIM $ MAXLEN 3");
    to_the_end(source.feed()).await.unwrap();
    source.warns("before they were known to be stored: 7").await;
    assert_eq!(source.handle_numbers().await, [3, 4, 5, 6, 7, 8, 9, 10, 18, 19, 20]);
    assert_eq!(source.pending(), 0);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn trimming_is_told_once_to_a_new_group_and_to_a_feed_that_is_running() {
    let site = Site::sqlite();
    let source = Source::new(&site).await;
    source.ask("XGROUP CREATE $ g 0 MKSTREAM");
    source.add(1..=20, "a");
    source.ask("XTRIM $ MAXLEN 5");
    let stop = start(source.feed());
    counts_become(&source.queue, (5, 0, 0)).await;

    let mut burst = redis::pipe();
    for n in 21..=50 {
        burst.cmd("XADD").arg((&source.name, "MAXLEN", 5, format!("{n}-0"), "n", n, "of", "a"));
    }
    burst.atomic().exec(&mut source.server.connect().unwrap()).unwrap();
    counts_become(&source.queue, (10, 0, 0)).await;
    stop().await;
    source.ask("XTRIM $ MAXLEN 0");
    source.add([51], "a");
    to_the_end(source.feed()).await.unwrap();

    let logs = logs();
    let ours = logs.lines().filter(|line| line.contains(&source.name));
    let told = ours.filter_map(|line| line.split_once("known to be stored: ")?.1.split(' ').next());
    assert_eq!(Vec::from_iter(told), ["15", "25"]);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_read_that_reaches_redis_late_is_not_overtaken() {
    let site = Site::sqlite();
    let source = Source::new(&site).await;
    source.add([1], "a");
    let stop = start(source.feed());
    counts_become(&source.queue, (1, 0, 0)).await;
    let members: Vec<redis::Value> =
        source.server.ask(&format!("XINFO CONSUMERS {} g", source.name));
    let name: String = redis::from_redis_value_ref(&members[0].as_sequence().unwrap()[1]).unwrap();

    let mut late = redis::pipe();
    for n in 2..=5 {
        late.cmd("XADD").arg((&source.name, format!("{n}-0"), "n", n, "of", "a"));
    }
    late.cmd("XREADGROUP").arg(("GROUP", "g", name, "COUNT", 2, "STREAMS", &source.name, ">"));
    late.atomic().exec(&mut source.server.connect().unwrap()).unwrap();
    counts_become(&source.queue, (5, 0, 0)).await;
    stop().await;
    assert_eq!(source.handle_numbers().await, [1, 2, 3, 4, 5]);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_feed_acknowledges_nothing_of_a_stream_that_was_made_again_while_it_pushed() {
    let site = Site::sqlite();
    let source = Source::new(&site).await;
    let (_, gate) = site.gated().await;
    source.queue.create().await.unwrap();
    source.add(1..=2, "old");
    source.give_to_another(2);
    source.ask("XCLAIM $ g another 0 1-0 2-0 IDLE 3600000");
    gate.close();
    let stop = start(source.feed().lease(Duration::from_secs(3600)));
    let is_taken =
        async || source.ask("XPENDING $ g - + 9 another") == redis::Value::Array(Vec::new());
    eventually("a takeover", is_taken).await;

    source.ask("DEL $");
    source.add(1..=2, "new");
    source.give_to_another(2);
    gate.open();
    counts_become(&source.queue, (2, 0, 0)).await;
    stop().await;
    assert_eq!(source.pending(), 2);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_missing_stream_is_an_error_and_one_that_is_made_again_is_read_from_its_start() {
    let site = Site::sqlite();
    let source = Source::new(&site).await;
    let error = to_the_end(source.feed()).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::NotFound && error.to_string().contains("MKSTREAM"),
        "{error}"
    );
    assert_eq!(source.ask("DBSIZE"), redis::Value::Int(0));
    source.ask("SET $ text");
    assert!(to_the_end(source.feed()).await.unwrap_err().to_string().contains("holds no stream"));
    source.ask("DEL $");

    source.add(1..=2, "old");
    let stop = start(source.feed());
    counts_become(&source.queue, (2, 0, 0)).await;
    source.ask("DEL $");
    source.warns("has been deleted").await;
    source.add(1..=2, "new");
    counts_become(&source.queue, (4, 0, 0)).await;
    stop().await;
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn an_entry_that_is_too_large_stops_the_feed_and_stays_in_the_stream() {
    let site = Site::sqlite();
    let source = Source::new(&site).await;
    source.add([1], "a");
    source.add([2], &"x".repeat(backoff_queue::MAX_PAYLOAD_BYTES));
    source.add([3], "a");
    // The second feed waits for no lease.
    for _ in 0..2 {
        let error = to_the_end(source.feed().lease(Duration::from_secs(3600))).await.unwrap_err();
        assert!(error.to_string().contains("the entry 2-0 of"), "{error}");
        assert_eq!((counts(&source.queue).await, source.pending()), ((1, 0, 0), 2));
    }
    source.ask("XDEL $ 2-0");
    to_the_end(source.feed()).await.unwrap();
    assert_eq!(source.handle_numbers().await, [1, 3]);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn it_reads_no_further_while_the_backlog_is_large_or_the_store_is_full() {
    let (mut site, store) = (Site::sqlite(), RedisServer::start("").await);
    site.url = store.url();
    let source = Source::new(&site).await;
    source.add(1..=100, "");
    let stop = start(source.feed().backlog(30));
    counts_become(&source.queue, (30, 0, 0)).await;
    let_workers_look().await;
    assert_eq!(counts(&source.queue).await, (30, 0, 0));
    stop().await;
    assert_eq!(source.pending(), 0);

    store.ask::<()>("CONFIG SET maxmemory 1");
    let stop = start(source.feed());
    let is_ours =
        |line: &str| line.contains(&format!(":{}", store.port())) && line.contains("maxmemory");
    eventually("a warning", async || logs().lines().any(is_ours)).await;
    assert!((1..70).contains(&source.pending()));
    store.ask::<()>("CONFIG SET maxmemory 0");
    counts_become(&source.queue, (100, 0, 0)).await;
    stop().await;
    assert_eq!(source.pending(), 0);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn the_manuals_user_can_feed_and_no_error_shows_a_password() {
    let site = Site::sqlite();
    let source = Source::new(&site).await;
    let page = include_str!("../../docs/queue-streams.md");
    let rule = page.split("```").find_map(|block| block.strip_prefix("text\nACL")).unwrap();
    let rule = Vec::from_iter(rule.split_whitespace()).join(" ");
    source.ask(&format!("ACL {}", rule.replace("~orders", "~$")));
    source.add(1..=3, "a");
    source.give_to_another(1);
    let feed = |password: &str| {
        let url = source.server.url().replace("//", &format!("//feed:{password}@"));
        source.queue.feed(Stream::new(url, &source.name, "g").order_field("of"))
    };
    assert!(!format!("{:?}", feed("hunter2")).contains("hunter2"));
    let error = to_the_end(feed("hunter2")).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Denied && !error.to_string().contains("hunter2"), "{error}");
    to_the_end(feed("PASSWORD").lease(Duration::from_millis(100))).await.unwrap();
    assert_eq!(source.handle_numbers().await, [1, 2, 3]);
}
