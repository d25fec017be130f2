//! What can go wrong in the middle of an upgrade. Each store is a fixture, with many more jobs in its format.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use backoff_queue::{ErrorKind, Queue, Store};
use backoff_tests::{Process, Proxy, RedisServer, eventually};

use crate::{copy, load_dump};

/// The queue `large` has this many waiting jobs, and this many that are running.
const WAITING: u64 = 60_000;
const RUNNING: u64 = 20_000;

fn large_file(format: u32, folder: &Path) -> String {
    let path = copy(format, "jobs.db", folder);
    let jobs = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {WAITING} + {RUNNING})
         INSERT INTO jobs (queue, id, visible_at, token, payload)
         SELECT 'large', n, 4e12 + n, iif(n > {WAITING}, 7, NULL), CAST(n AS BLOB) FROM numbers"
    );
    rusqlite::Connection::open(&path).unwrap().execute_batch(&jobs).unwrap();
    format!("sqlite://{}", path.display())
}

async fn large_server(format: u32, folder: &Path) -> RedisServer {
    let server = load_dump(format, folder).await;
    let jobs = format!(
        "redis.call('SET', 'backoff:{{large}}:format', {format})
         for n = 1, {WAITING} + {RUNNING} do
           redis.call('HSET', 'backoff:{{large}}:jobs', n, n)
           redis.call('ZADD', 'backoff:{{large}}:live', 4e12 + n, n)
           if n > {WAITING} then redis.call('HSET', 'backoff:{{large}}:leases', n, 7) end
         end"
    );
    redis::cmd("EVAL").arg(jobs).arg(0).exec(&mut server.connect().unwrap()).unwrap();
    server.ask::<()>("CONFIG SET appendonly yes");
    server
}

fn start_upgrade(url: &str) -> Process {
    Process::start(
        Command::new(env!("CARGO_BIN_EXE_queue-client")).args(["push", url, "large", "0", "0"]),
    )
}

/// Whether it has been upgraded. It must be whole by then.
async fn is_upgraded(url: &str) -> bool {
    let queue = Store::open_existing(url).await.unwrap().queue::<u64>("large").await.unwrap();
    match queue.stats().await {
        Ok(stats) => {
            assert_eq!((stats.waiting(), stats.running(), stats.due()), (WAITING, RUNNING, 0))
        }
        Err(error) => {
            assert!(
                error.kind() == ErrorKind::OlderFormat
                    && error.to_string().contains("`backoff queue upgrade`"),
                "{error}"
            );
            return false;
        }
    }
    let (job, unkeyed) =
        (queue.job("17").await.unwrap().unwrap(), queue.key_stats(None).await.unwrap());
    assert_eq!(
        job.summary().due_at(),
        Some(std::time::UNIX_EPOCH + Duration::from_millis(4_000_000_000_017))
    );
    assert_eq!((job.payload(), unkeyed.running()), (&b"17"[..], RUNNING));
    true
}

/// Each process is left to run for longer, until one has had time enough.
async fn survives_kills(url: &str) {
    let mut life = Duration::from_millis(5);
    while !is_upgraded(url).await {
        assert!(life < backoff_tests::PATIENCE);
        let mut process = start_upgrade(url);
        tokio::time::sleep(life).await;
        process.kill();
        life = life.mul_f64(1.4);
    }
}

async fn is_shared_by_processes_that_begin_together(url: &str) {
    for mut process in [url; 4].map(start_upgrade) {
        process.succeeded().await;
    }
    assert!(is_upgraded(url).await);
}

#[tokio::test]
async fn that_of_a_file_survives_kills_and_rivals() {
    for format in [1, 2] {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        survives_kills(&large_file(format, folders[0].path())).await;
        is_shared_by_processes_that_begin_together(&large_file(format, folders[1].path())).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn that_of_a_redis_queue_survives_kills_and_rivals() {
    for format in [1, 2] {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        survives_kills(&large_server(format, folders[0].path()).await.url()).await;
        is_shared_by_processes_that_begin_together(
            &large_server(format, folders[1].path()).await.url(),
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn on_redis_it_goes_in_steps_and_no_program_uses_the_queue_between_them() {
    let folder = tempfile::tempdir().unwrap();
    let server = large_server(2, folder.path()).await;
    let proxy = Proxy::to(server.port()).await;
    proxy.throttle(20_000);
    let mut first = start_upgrade(&format!("redis://127.0.0.1:{}", proxy.port()));
    let moved = || server.ask::<u64>("ZCARD backoff:{large}:running");
    eventually("a step", async || moved() > 0).await;
    first.kill();
    proxy.cut();

    assert!(moved() < RUNNING);
    // Earlier releases stop at any number above their own.
    assert_eq!(server.ask::<String>("GET backoff:{large}:format").parse(), Ok(3));
    assert!(!is_upgraded(&server.url()).await);
    Queue::<u64>::open(&server.url(), "large").await.unwrap();
    assert!(is_upgraded(&server.url()).await);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_redis_store_upgrades_all_its_queues_and_a_push_only_its_own() {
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
    let store = Store::open_existing(&server.url()).await.unwrap();
    let queue = store.queue::<u8>("a").await.unwrap();
    assert_eq!(queue.pause().await.unwrap_err().kind(), ErrorKind::OlderFormat);
    assert_eq!(formats(), [1, 1, 1]);
    queue.push(&7).await.unwrap();
    assert_eq!(formats(), [3, 1, 1]);
    assert!(store.upgrade().await.unwrap());
    assert!(!store.upgrade().await.unwrap());
    assert_eq!(formats(), [3, 3, 3]);
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_push_that_is_refused_leaves_the_queue_to_the_old_producers() {
    let folder = tempfile::tempdir().unwrap();
    let server = load_dump(2, folder.path()).await;
    let queue = Queue::<u8>::open(&server.url(), "other").await.unwrap();
    assert_eq!(queue.push(&7).await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(server.ask::<u32>("GET backoff:{other}:format"), 2);
    assert_eq!(queue.stats().await.unwrap().waiting(), 1);
}
