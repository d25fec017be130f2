//! What can be wrong with a file.

use std::fs;
use std::process::Command;

use backoff_queue::{ErrorKind, Queue};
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
    crash_after(&site, "PRAGMA user_version = 3");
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
