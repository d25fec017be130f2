//! What can be wrong with a file.

use std::fs;
use std::process::Command;

use backoff_queue::{ErrorKind, NewJob, Queue};
use backoff_tests::Process;
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use crate::harness::*;
use crate::site::Site;

async fn assert_refused_untouched(site: &Site, kind: ErrorKind) {
    // The shared-memory file holds only locks and a cache.
    let read = || ["db", "db-wal"].map(|it| fs::read(site.path().with_extension(it)).ok());
    let before = read();
    let error = Queue::<String>::open(&site.url, &site.name).await.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains("jobs.db"), "{error}");
    assert!(read() == before, "the file has changed");
}

/// Runs `sql`, and leaves the log unmerged, as a crash would.
fn crash_after(site: &Site, sql: &str) {
    let database = Connection::open(site.path()).unwrap();
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    database.execute_batch(sql).unwrap();
}

#[tokio::test]
async fn a_file_that_is_no_database_is_left_as_it_is() {
    for text in ["x", "a note\n", &"a long letter\n".repeat(1000)] {
        let site = Site::sqlite();
        fs::write(site.path(), text).unwrap();
        assert_refused_untouched(&site, ErrorKind::Unsupported).await;
    }
}

#[tokio::test]
async fn the_database_of_another_program_is_left_as_it_is() {
    let in_wal_mode = "PRAGMA journal_mode = WAL; CREATE TABLE users (name)";
    for sql in ["CREATE TABLE jobs (id)", "PRAGMA application_id = 7", in_wal_mode] {
        let site = Site::sqlite();
        Connection::open(site.path()).unwrap().execute_batch(sql).unwrap();
        assert_refused_untouched(&site, ErrorKind::Unsupported).await;
    }
    let site = Site::sqlite();
    crash_after(&site, in_wal_mode);
    assert_refused_untouched(&site, ErrorKind::Unsupported).await;
}

#[tokio::test]
async fn a_file_in_a_newer_format_is_left_as_it_is() {
    let site = Site::sqlite();
    site.open().await.close().await;
    crash_after(&site, "PRAGMA user_version = 4");
    assert_refused_untouched(&site, ErrorKind::NewerFormat).await;
}

#[tokio::test]
async fn a_missing_folder_is_named_and_not_made() {
    let site = Site::sqlite();
    let error = Queue::<String>::open(&format!("{}/in.db", site.url), "q").await.unwrap_err();
    assert!(error.to_string().contains("its folder must exist"), "{error}");
    assert!(!site.path().exists());
}

#[tokio::test]
async fn processes_may_create_one_file_at_once() {
    for _ in 0..5 {
        let site = Site::sqlite();
        let start = |_| Process::start(&mut client(&["push", &site.url, &site.name, "3", "1"]));
        for mut process in [(); 8].map(start) {
            process.succeeded().await;
        }
        assert_eq!(counts(&site.open().await).await, (24, 0, 0));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_full_disk_refuses_a_push_and_loses_no_job() {
    let (site, mut command) = (Site::sqlite(), Command::new("sh"));
    command.args(["-c", r#"trap "" XFSZ; ulimit -f 1000; exec "$@""#, "sh", CLIENT]);
    let mut producer =
        Process::start(command.args(["push", &site.url, &site.name, "999", "20000"]));
    assert_eq!(producer.ended().await.code(), Some(1));
    let output = producer.output();
    assert!(output.contains("disk full"), "{output}");

    let accepted = output.lines().filter_map(|line| line.strip_prefix("pushed "));
    let accepted: Vec<_> = accepted.map(|id| attempt(id, 1)).collect();
    assert!(!accepted.is_empty());
    assert_eq!(finish(&site.open().await).await, accepted);
}

#[cfg(unix)]
#[tokio::test]
async fn a_new_file_and_its_log_are_for_their_owner_alone() {
    use std::os::unix::fs::PermissionsExt;
    let site = Site::sqlite();
    let queue = site.open().await;
    push(&queue, ["a"]).await;
    let mode = |extension| {
        site.path().with_extension(extension).metadata().unwrap().permissions().mode() & 0o777
    };
    assert_eq!(["db", "db-wal", "db-shm"].map(mode), [0o600; 3]);
}

#[tokio::test]
async fn the_log_shrinks_once_a_long_read_has_ended() {
    let site = Site::sqlite();
    let (queue, reader) = (site.open().await, Connection::open(site.path()).unwrap());
    let mebibytes = || site.path().with_extension("db-wal").metadata().unwrap().len() >> 20;
    reader.execute_batch("BEGIN; SELECT count(*) FROM jobs").unwrap();
    queue.push_many((0..30).map(|_| NewJob::new("x".repeat(1_000_000)))).await.unwrap();
    assert!(mebibytes() > 25);
    drop(reader);
    for id in 0..3 {
        push(&queue, [id]).await;
    }
    assert!(mebibytes() <= 8);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_deleted_or_replaced_is_noticed() {
    for is_replaced in [false, true] {
        let (site, other) = (Site::sqlite(), Site::sqlite());
        let queue = site.open().await;
        queue.push_job(job("a").delay(HOUR)).await.unwrap();
        let worker = Running::start(queue.worker(retries(0), fail));
        other.open().await.close().await;
        match is_replaced {
            true => fs::rename(other.path(), site.path()).unwrap(),
            false => fs::remove_file(site.path()).unwrap(),
        }
        let errors = [
            queue.push_job(job("b")).await.unwrap_err(),
            queue.stats().await.unwrap_err(),
            worker.failure().await,
        ];
        for error in errors {
            assert!(
                error.kind() == ErrorKind::NotFound
                    && error.to_string().contains("deleted or replaced"),
                "{error}"
            );
        }
        assert_eq!(site.path().exists(), is_replaced);
    }
}

/// A worker that is frozen inside a transaction keeps every other from renewing its leases.
#[tokio::test(flavor = "multi_thread")]
async fn a_lease_that_ends_while_the_file_is_locked_is_no_loss() {
    let site = Site::sqlite();
    let ((queue, gate), latch) = (site.gated().await, Latch::default());
    push(&queue, ["a"]).await;
    let worker = Running::start(latch.worker(&queue).lease(ms(1000)));
    latch.holds(1).await;
    site.steal_lease("a");
    let soon = std::time::UNIX_EPOCH.elapsed().unwrap() + ms(1000);
    site.set_number("a", "lease_end", &soon.as_micros().to_string());
    gate.close();
    latch.holds(0).await;
    // Too short a time for a call to fail.
    tokio::time::sleep(ms(2500)).await;
    gate.open();
    latch.holds(1).await;
    assert_eq!(site.losses(), 0);
    latch.release(Ok(()));
    worker.stop().await;
}
