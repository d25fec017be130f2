//! Holds every release to the queues that earlier ones stored. The script `write` made each `format-N`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use backoff_queue::{Job, Policy, Queue, Reason};
use backoff_tests::{RedisServer, eventually};
use serde_json::{Value, json};

fn copy(file: &str, folder: &Path) -> PathBuf {
    let copy = folder.join(file);
    std::fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("stored/format-1").join(file), &copy)
        .unwrap();
    copy
}

#[tokio::test]
async fn a_sqlite_queue_of_format_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    opens_whole(&format!("sqlite://{}", copy("jobs.db", folder.path()).display())).await;
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers redis"]
async fn a_redis_dump_of_format_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    copy("dump.rdb", folder.path());
    opens_whole(&RedisServer::start(&format!("dir {:?}", folder.path())).await.url()).await;
}

async fn opens_whole(url: &str) {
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
    assert_eq!(letter.died_at().duration_since(UNIX_EPOCH).unwrap().as_secs() / 86_400, 20_812);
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
