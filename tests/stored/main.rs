//! Holds every release to the queues that earlier ones stored. The script `write` made each `format-N`.

mod odd_text;
mod upgrades;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use backoff_queue::{Job, JobState, Policy, Queue, Reason, Store};
use backoff_tests::{Database, RedisServer, eventually};
use serde_json::{Value, json};

fn copy(format: u32, file: &str, folder: &Path) -> PathBuf {
    let stored = format!("{}/stored/format-{format}/{file}", env!("CARGO_MANIFEST_DIR"));
    std::fs::copy(stored, folder.join(file)).unwrap();
    folder.join(file)
}

/// A server with an append-only file would not read the dump.
async fn load_dump(format: u32, folder: &Path) -> RedisServer {
    copy(format, "dump.rdb", folder);
    RedisServer::start(&format!("appendonly no\ndir {folder:?}")).await
}

/// Each format, and whether to upgrade the whole store before a queue is opened.
const CASES: [(u32, bool); 5] = [(1, false), (1, true), (2, false), (2, true), (3, false)];

#[tokio::test]
async fn a_sqlite_queue_of_each_format_opens_whole() {
    for (format, upgrades) in CASES {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite://{}", copy(format, "jobs.db", folder.path()).display());
        check(&url, format, upgrades).await;
    }
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers redis"]
async fn a_redis_dump_of_each_format_opens_whole() {
    for (format, upgrades) in CASES {
        let folder = tempfile::tempdir().unwrap();
        let server = load_dump(format, folder.path()).await;
        check(&server.url(), format, upgrades).await;
    }
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn a_postgresql_dump_opens_whole() {
    let database = Database::create();
    database.ask(include_str!("format-3/postgres.sql"));
    let inbox = Queue::<Value>::open(&database.url(), "inbox").await.unwrap();
    let job = inbox.job("unfiled").await.unwrap().unwrap();
    assert_eq!(
        (job.payload(), job.summary().key(), job.summary().attempts()),
        ("\"naïve ✓\"".as_bytes(), Some("ké"), 2)
    );
    database.ask("DELETE FROM backoff.queues WHERE name = 'inbox'");
    check(&database.url(), 3, false).await;
}

async fn check(url: &str, format: u32, upgrades: bool) {
    if upgrades {
        assert!(Store::open(url).await.unwrap().upgrade().await.unwrap());
    }
    // The day on which it was written.
    opens_whole(url, [20_812, 20_816, 20_819][format as usize - 1]).await;
    let names = ["keyed", "mail", "ordered", "other"].into_iter().filter(|&name| match name {
        "keyed" => format >= 2,
        "ordered" => format >= 3,
        _ => true,
    });
    assert!(Store::open(url).await.unwrap().queues().await.unwrap().into_iter().eq(names));
    if format >= 2 {
        keeps_its_keys(url).await;
    }
    if format >= 3 {
        keeps_its_order_and_throttles(url).await;
    }
}

async fn keeps_its_order_and_throttles(url: &str) {
    let queue = Queue::<Value>::open(url, "ordered").await.unwrap();
    let stats = queue.stats().await.unwrap();
    assert_eq!(
        (stats.is_paused(), stats.held_up(), stats.slowed_keys(), stats.dead()),
        (true, 2, 1, 1)
    );
    let last = queue.job("last").await.unwrap().unwrap();
    assert_eq!(
        (last.summary().ordered_by(), last.summary().held_up_by()),
        (Some("é 1"), Some("first"))
    );
    assert!(queue.key_stats("slowed").await.unwrap().learned_limit().unwrap().rate() <= 10.0);

    assert_eq!(
        (queue.redrive_all().await.unwrap(), queue.cancel(["refused"]).await.unwrap()),
        (1, 1)
    );
    queue.resume().await.unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    let handler = move |job: Job<Value>| {
        noted.lock().unwrap().push(job.id().to_owned());
        std::future::ready(Ok::<_, String>(()))
    };
    queue
        .worker(Policy::default(), handler)
        .until_empty()
        .run(std::future::pending::<()>())
        .await
        .unwrap();
    assert_eq!(*seen.lock().unwrap(), ["first", "next", "last"]);
}

async fn keeps_its_keys(url: &str) {
    let queue = Queue::<Value>::open(url, "keyed").await.unwrap();
    let record = async |id| queue.job(id).await.unwrap().unwrap();
    let (kept, dead) = (record("kept").await, record("dead").await);
    assert_eq!(
        (kept.summary().state(), kept.summary().key(), kept.summary().attempts()),
        (JobState::Done, Some("ké"), 1)
    );
    assert_eq!(kept.payload(), r#"{"id":"kept","to":"ké"}"#.as_bytes());
    assert!(kept.pushed_at().unwrap() <= kept.summary().ended_at().unwrap());
    let failures = dead.failures().iter().map(|failure| (failure.attempt(), failure.error()));
    assert!(failures.eq([1, 2].map(|attempt| (attempt, "exit status 3: refused ✗"))));
    let stats = queue.stats().await.unwrap();
    assert_eq!((stats.done(), stats.paused_keys(), stats.open_breakers()), (1, 1, 1));
    assert_eq!(queue.redrive(["dead"]).await.unwrap(), 1);

    // The open breaker lets through one probe, which fails. The full key's lease has long ended.
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let run = async |count| {
        let noted = seen.clone();
        let handler = move |job: Job<Value>| {
            noted.lock().unwrap().insert(format!("{} {}", job.key().unwrap(), job.id()));
            std::future::ready(if job.key() == Some("down") { Err("again") } else { Ok(()) })
        };
        let policy: Policy = r#"breaker(probe = "1h"), deadline = "1h""#.parse().unwrap();
        let ran = eventually("the jobs to run", async || seen.lock().unwrap().len() >= count);
        queue.worker(policy, handler).per_key(1).run(ran).await.unwrap();
        std::mem::take(&mut *seen.lock().unwrap())
    };
    let mut ran = run(4).await;
    // Neither job of the key has been tried, so either may be the probe.
    assert!(ran.remove("down probe") || ran.remove("down behind"), "{ran:?}");
    assert!(ran.iter().eq(["full abandoned", "full waiting", "ké dead"]), "{ran:?}");
    queue.resume_key("paused").await.unwrap();
    assert!(run(1).await.iter().eq(["paused held"]));
    assert_eq!(queue.cancel(["tripped-1", "tripped-2", "probe", "behind"]).await.unwrap(), 4);
}

async fn opens_whole(url: &str, day: u64) {
    let payload = |id: &str| json!({ "id": id, "text": "naïve ✓" });
    let queue = Queue::<Value>::open(url, "mail").await.unwrap();
    let stats = queue.stats().await.unwrap();
    // One of the five was running when it was stored, and its lease has long ended.
    assert_eq!((stats.waiting(), stats.running(), stats.dead()), (5, 0, 1));
    let other = Queue::<Value>::open(url, "other").await.unwrap();
    assert_eq!(other.stats().await.unwrap().waiting(), 1);

    let [letter] = &queue.dead_letters(None, 10).await.unwrap()[..] else { panic!("one letter") };
    assert_eq!(
        (letter.id(), letter.attempts(), letter.reason()),
        ("dead", 2, Reason::RetriesExhausted)
    );
    assert_eq!(serde_json::from_slice::<Value>(letter.payload()).unwrap(), payload("dead"));
    assert_eq!(letter.error(), "exit status 3: refused ✗");
    assert_eq!(letter.died_at().duration_since(UNIX_EPOCH).unwrap().as_secs() / 86_400, day);
    assert_eq!(queue.redrive_all().await.unwrap(), 1);

    // Every job fails once more. Only `retried` has a deadline that has been running since it was stored.
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    let handler = move |job: Job<Value>| {
        noted.lock().unwrap().push((job.id().to_owned(), job.attempt(), job.into_payload()));
        std::future::ready(Err("again"))
    };
    let policy: Policy = r#"fixed(delay = "1h"), max = 5, deadline = "1h 30s""#.parse().unwrap();
    let five_ran = eventually("five jobs to run", async || seen.lock().unwrap().len() >= 5);
    queue.worker(policy, handler).grace(Duration::from_secs(60)).run(five_ran).await.unwrap();

    let mut seen = seen.lock().unwrap().clone();
    seen.sort_by(|a, b| a.0.cmp(&b.0));
    let expected = [("abandoned", 1), ("dead", 1), ("due", 1), ("held", 1), ("retried", 3)];
    assert_eq!(seen, expected.map(|(id, attempt)| (id.to_owned(), attempt, payload(id))));
    let dead = queue.dead_letters(None, 10).await.unwrap();
    let dead: Vec<_> = dead.iter().map(|letter| (letter.id(), letter.reason())).collect();
    assert_eq!(dead, [("retried", Reason::DeadlineExceeded)]);
    assert_eq!(queue.cancel(["delayed"]).await.unwrap(), 1);
}
