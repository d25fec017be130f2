//! Commands that name a store, a queue or a key which is not there.

use std::fs;

use crate::shell::Shell;

/// Each command that takes a queue and creates none, with what else it needs.
const COMMANDS: [&[&str]; 13] = [
    &["stats", "--json"],
    &["keys"],
    &["errors"],
    &["jobs"],
    &["dead"],
    &["show", "a"],
    &["pause"],
    &["resume"],
    &["run-now", "--all"],
    &["redrive", "--all"],
    &["cancel", "--key", "a"],
    &["purge", "--all", "--yes"],
    &["upgrade"],
];

fn every_command_fails(shell: &Shell, message: &str) {
    for command in COMMANDS {
        assert_eq!(shell.run(command[0], &command[1..]).fails(1, message).out, "");
    }
}

fn every_command_on_the_store_fails(shell: &Shell, message: &str) {
    every_command_fails(shell, message);
    for command in ["list", "upgrade", "serve"] {
        assert_eq!(shell.ran(&["queue", command, &shell.url]).fails(1, message).out, "");
    }
}

#[test]
fn a_mistyped_path_fails_names_the_nearest_file_and_creates_nothing() {
    let mut shell = Shell::new();
    every_command_on_the_store_fails(&shell, "sqlite://jobs.db does not exist; check the path");
    assert_eq!(fs::read_dir(shell.path("")).unwrap().count(), 0);

    fs::create_dir(shell.path("data")).unwrap();
    shell.url = "sqlite://data/jobs.db".into();
    shell.run("push", &[]).ok();
    for slip in ["job.db", "jobs.sqlite3"] {
        shell.url = format!("sqlite://data/{slip}");
        shell.run("pause", &[]).fails(1, "did you mean sqlite://data/jobs.db?");
        assert!(!shell.path("data").join(slip).exists());
    }
    shell.url = "sqlite://missing/jobs.db".into();
    shell.run("stats", &[]).fails(1, "its folder must exist");
}

fn a_mistyped_queue_fails_names_the_nearest_and_is_not_made(mut shell: Shell) {
    assert_eq!(shell.run("push", &[]).ok().out, "pushed 0 jobs\n");
    assert_eq!(shell.run("stats", &[]).ok().err, "");
    let right = shell.name.clone();
    shell.name.push('s');
    every_command_fails(&shell, &format!("; did you mean `{right}`?"));
    shell.run("stats", &[]).fails(1, &format!("the queue `{right}s` does not exist in "));
}

#[test]
fn on_sqlite_a_mistyped_queue_fails_names_the_nearest_and_is_not_made() {
    a_mistyped_queue_fails_names_the_nearest_and_is_not_made(Shell::new());
}

#[test]
#[ignore = "needs a server: tests/with-servers redis"]
fn on_redis_a_mistyped_queue_fails_names_the_nearest_and_is_not_made() {
    a_mistyped_queue_fails_names_the_nearest_and_is_not_made(Shell::on_redis());
}

#[test]
#[ignore = "needs a server: tests/with-servers postgres"]
fn on_postgres_a_mistyped_queue_fails_names_the_nearest_and_is_not_made() {
    a_mistyped_queue_fails_names_the_nearest_and_is_not_made(Shell::on_postgres());
}

#[test]
#[ignore = "needs a server: tests/with-servers postgres"]
fn on_postgres_a_database_with_no_schema_fails_and_gets_none() {
    let mut shell = Shell::on_postgres();
    shell.url = format!("{}/template1", shell.url.rsplit_once('/').unwrap().0);
    every_command_on_the_store_fails(&shell, "that database has no schema `backoff`");
}

#[test]
fn a_near_miss_of_a_key_is_neither_paused_nor_resumed() {
    let shell = Shell::new();
    shell.push_keyed("merchant-18", ["dead"], &[]);
    shell.push_keyed("initech", ["also dead"], &[]);
    shell.drain("max = 0", "false");
    shell.push_keyed("merchant-17", ["waiting"], &[]);
    for verb in ["pause", "resume"] {
        for (slip, key) in
            [("merchnat-17", "merchant-17"), ("Merchant_17", "merchant-17"), ("intech", "initech")]
        {
            shell.run(verb, &["--key", slip]).fails(1, &format!("did you mean {key:?}?"));
        }
    }
    shell.run("cancel", &["--key", "merchant17"]).fails(0, "did you mean \"merchant-17\"?");
    for blank in ["--error", "--like"] {
        shell.run("purge", &[blank, " ", "--yes"]).fails(2, "the error to look for is empty");
    }
    let paused_keys = || shell.run("stats", &["--json"]).json()["paused_keys"].clone();
    assert_eq!(paused_keys(), 0);

    for key in [&["merchant-17"][..], &["merchant-18"], &["umbrella"], &["merchant-19", "--force"]]
    {
        shell.run("pause", &[&["--key"], key].concat()).ok();
    }
    assert_eq!(paused_keys(), 4);
    shell.run("resume", &["--key", "umbrela"]).fails(1, "did you mean \"umbrella\"?");
    shell.run("resume", &["--key", "merchant-19"]).ok();
}

#[test]
fn a_near_miss_of_a_small_key_among_many_is_refused() {
    let shell = Shell::new();
    let lines = (0..2400).map(|n| format!("{{\"to\": {}}}\n", n / 2));
    shell.file("push", &["--key-field", "to"], lines.collect::<String>()).ok();
    shell.push_keyed("umbrella", ["one"], &[]);
    shell.run("pause", &["--key", "umbrela"]).fails(1, "did you mean \"umbrella\"?");
}
