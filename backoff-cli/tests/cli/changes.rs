//! `run-now`, `pause` and `resume`, and the filters, spreads and dry runs of every change.

use rustix::process::Signal;
use serde_json::json;

use crate::looking::with_trouble;
use crate::shell::{Shell, eventually, finish, signal};

fn each_change_takes_what_its_dry_run_counted(shell: Shell) {
    let shell = with_trouble(shell);
    for (verb, field, arguments, count, left) in [
        ("purge", "purged", &["--key", "a", "--error", "410", "--yes"][..], 1, [3, 0, 2]),
        ("redrive", "redriven", &["--error", "503", "--spread", "1h"], 2, [5, 0, 0]),
        ("run-now", "run_now", &["--key", "b"], 2, [5, 0, 0]),
        ("cancel", "cancelled", &["--key", "a"], 3, [2, 0, 0]),
    ] {
        let before = shell.run("jobs", &["--json"]).json();
        let dry = shell.run(verb, &[arguments, &["--json", "--dry-run"]].concat()).json();
        assert_eq!(dry, json!({ field: count, "not_found": 0, "dry_run": true }));
        assert_eq!(shell.run("jobs", &["--json"]).json(), before);
        assert_eq!(
            shell.run(verb, &[arguments, &["--json"]].concat()).json(),
            json!({ field: count, "not_found": 0 })
        );
        assert_eq!(shell.stats(), left);
    }
    assert_eq!(shell.run("stats", &["--json"]).json()["due"], 2);
}

#[test]
fn on_sqlite_each_change_takes_what_its_dry_run_counted() {
    each_change_takes_what_its_dry_run_counted(Shell::new());
}

#[test]
#[ignore = "needs a server: tests/with-servers redis"]
fn on_redis_each_change_takes_what_its_dry_run_counted() {
    each_change_takes_what_its_dry_run_counted(Shell::on_redis());
}

#[test]
#[ignore = "needs a server: tests/with-servers postgres"]
fn on_postgres_each_change_takes_what_its_dry_run_counted() {
    each_change_takes_what_its_dry_run_counted(Shell::on_postgres());
}

#[test]
fn a_choice_that_is_empty_or_ambiguous_changes_nothing() {
    let shell = with_trouble(Shell::new());
    for verb in ["run-now", "redrive", "cancel", "purge"] {
        shell.run(verb, &[]).fails(2, "required");
        shell.run(verb, &["--key", ""]).fails(2, "a value is required");
        shell.run(verb, &["--error", ""]).fails(2, "a value is required");
        shell.run(verb, &["a1", "--key", "a"]).fails(2, "cannot be used with");
        shell.run(verb, &["--stdin", "--error", "5"]).fails(2, "cannot be used with");
    }
    shell.run("redrive", &["--all", "--key", "a"]).fails(2, "cannot be used with");
    shell.run("redrive", &["--all", "--spread", "101y"]).fails(2, "100 years");
    shell.run("pause", &["--key", ""]).fails(2, "a value is required");
    shell.run("purge", &["--key", "a"]).fails(2, "--yes");
    assert_eq!(
        shell.run("purge", &["--all", "--dry-run"]).ok().out,
        "3 dead letters would be purged\n"
    );
    assert_eq!(shell.run("redrive", &["--stdin"]).ok().out, "0 dead letters redriven\n");
    shell
        .run("run-now", &["a1", "a-503", "--dry-run"])
        .fails(1, "1 of the 2 ids named no waiting job");
    assert_eq!(
        (shell.stats(), shell.run("stats", &["--json"]).json()["due"].as_u64()),
        ([3, 0, 3], Some(0))
    );
}

#[test]
fn a_pause_says_what_it_holds_and_a_change_what_still_holds_its_jobs() {
    let shell = with_trouble(Shell::new());
    let said = |verb, arguments| shell.run(verb, arguments).ok().out;
    assert_eq!(said("pause", &["--key", "a"]), "the key \"a\" is paused, and has 2 waiting jobs\n");
    assert!(said("pause", &["--key", "a"]).contains("was already paused"));
    assert_eq!(said("pause", &[]), "the queue mail is paused, and has 3 waiting jobs\n");
    shell
        .run("run-now", &["a1"])
        .fails(0, "warning: the queue is paused\nwarning: the key \"a\" is paused");
    shell.run("resume", &[]).fails(0, "warning: the queue has 1 key paused");
    assert!(said("resume", &["--key", "c"]).contains("was not paused"));
    assert!(said("resume", &["--key", "a"]).contains("is resumed"));
    assert_eq!(shell.run("redrive", &["--key", "a"]).ok().err, "");
}

#[test]
fn a_change_that_is_interrupted_says_how_far_it_got_and_can_be_run_again() {
    let shell = Shell::new();
    shell.push_keyed("a", 0..50_000, &[]);
    let mut database = rusqlite::Connection::open(shell.path("jobs.db")).unwrap();
    // SQLite's own waits are too long to end between two batches.
    let keep_trying = |tries| {
        std::thread::sleep(std::time::Duration::from_micros(100));
        tries < 300_000
    };
    database.busy_handler(Some(keep_trying)).unwrap();
    let left =
        || database.query_row("SELECT count(*) FROM jobs", [], |row| row.get::<_, u32>(0)).unwrap();
    let cancel = shell.start("cancel", &["--key", "a"]);
    // The lock holds it between two batches.
    eventually(|| {
        database.execute_batch("BEGIN IMMEDIATE").unwrap();
        left() < 50_000 || database.execute_batch("ROLLBACK").is_err()
    });
    let left = left();
    signal(&cancel, Signal::INT);
    database.execute_batch("ROLLBACK").unwrap();
    finish(cancel).fails(1, "waiting jobs cancelled; run this again to do the rest");
    let rest = shell.run("cancel", &["--key", "a", "--json"]).json()["cancelled"].as_u64().unwrap();
    assert!((1..=left.into()).contains(&rest) && shell.stats() == [0; 3], "{rest} of {left}");
}

#[test]
fn a_cancel_that_missed_jobs_fails() {
    let shell = Shell::new();
    shell.push_keyed("a", 0..1500, &[]);
    // The first batch takes a job of the second with it, as a worker might have.
    let trigger = "CREATE TRIGGER steal AFTER DELETE ON jobs WHEN old.id = '0'
                   BEGIN DELETE FROM jobs WHERE id = '1499'; END";
    rusqlite::Connection::open(shell.path("jobs.db")).unwrap().execute_batch(trigger).unwrap();
    let cancel = shell.run("cancel", &["--key", "a"]);
    let cancel = cancel.fails(1, "error: missed 1 of those that were counted: 1 had gone");
    assert_eq!(cancel.out, "1499 waiting jobs cancelled\n");
}
