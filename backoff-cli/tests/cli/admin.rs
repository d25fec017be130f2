use serde_json::json;

use crate::shell::{Shell, finish};

/// Dead letters whose ids count from 0.
fn with_dead_letters(count: usize) -> Shell {
    let shell = Shell::new();
    let lines: String = (0..count).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    shell.file("push", &["--id-field", "id"], lines).ok();
    shell.drain("max = 0", "false");
    shell
}

#[test]
fn people_get_pages_and_scripts_get_everything() {
    let shell = with_dead_letters(120);
    let first = shell.run("dead", &[]).ok();
    assert_eq!(first.out.lines().count(), 51);
    let cursor = first.err.rsplit(' ').next().unwrap().trim_end_matches(['`', '\n']);
    let rest = shell.run("dead", &["--after", cursor, "--limit", "70"]).ok();
    assert_eq!((rest.out.lines().count(), &*rest.err), (71, ""));

    assert_eq!(shell.run("dead", &["--json"]).json().as_array().unwrap().len(), 120);
    assert_eq!(shell.run("dead", &["--ids"]).ok().out.lines().count(), 120);
    assert_eq!(shell.run("dead", &["7", "--json"]).json()["payload"], json!({"id": 7}));
    shell.run("dead", &["120"]).fails(1, "no dead letter has the id \"120\"");
    assert_eq!(Shell::with_jobs("").run("dead", &["--json"]).json(), json!([]));
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let shell = Shell::with_jobs("\"a\u{9b}2J\u{202e}\u{7f}\"");
    let log = shell.drain("max = 0", r"printf '\033[2J\n' >&2; false").err;
    let warning = log.lines().find(|line| line.starts_with("warning")).unwrap();
    assert!(warning.ends_with(r"exit status 1: \u{1b}[2J"), "{warning}");

    let id = shell.run("dead", &["--ids"]).out;
    for arguments in [&[][..], &[id.trim()], &["--json"]] {
        let out = shell.run("dead", arguments).ok().out;
        assert!(out.is_ascii() && !out.contains(['\x1b', '\x7f']) && out.contains("202e"), "{out}");
    }
    assert_eq!(shell.run("dead", &["--json"]).json()[0]["payload"], "a\u{9b}2J\u{202e}\u{7f}");
}

#[test]
fn redrive_takes_ids_or_all_and_reports_misses() {
    let shell = with_dead_letters(4);
    shell.run("redrive", &[]).fails(2, "required");
    shell.run("redrive", &["0", "--all"]).fails(2, "cannot be used with");
    let counts = shell.run("redrive", &["0", "0", "--json"]).json();
    assert_eq!(counts, json!({"redriven": 1, "not_found": 0}));
    shell.run("redrive", &["1", "9"]).fails(1, "1 of the 2 ids named no dead letter");
    assert_eq!(shell.run("redrive", &["--all"]).ok().out, "2 dead letters redriven\n");
    assert_eq!(shell.stats(), [4, 0, 0]);
}

#[test]
fn cancel_takes_the_ids_that_push_printed() {
    let shell = Shell::new();
    let ids = shell.file("push", &["--ids"], "1\n".repeat(6000)).ok().out;
    let ids = format!("\u{feff}{}\r\n", ids.replace('\n', "\r\n"));
    let counts = shell.file("cancel", &["--stdin", "--json"], ids).json();
    assert_eq!(counts, json!({"cancelled": 6000, "not_found": 0}));
    assert_eq!(shell.stats(), [0, 0, 0]);
}

#[test]
fn an_id_with_white_space_round_it_is_shown() {
    let shell = Shell::new();
    shell.push_keyed("key", ["a", "b"], &[]);
    let message =
        r#"1 of the 2 ids named no waiting job; white space is part of an id, as in "b ""#;
    shell.file("cancel", &["--stdin"], "a\nb \n").fails(1, message);
}

#[test]
fn purge_needs_consent_and_spares_waiting_jobs() {
    let shell = with_dead_letters(3);
    shell.pipe("push", &[], "1").ok();
    shell.pipe("purge", &["--all"], "y\n").fails(2, "--yes");
    shell.run("purge", &["--yes"]).fails(2, "required");
    shell.run("purge", &["1", "--yes"]).ok();
    assert_eq!(shell.stats(), [1, 0, 2]);
    shell.run("purge", &["--all", "--yes"]).ok();
    assert_eq!(shell.stats(), [1, 0, 0]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let shell = Shell::with_jobs("1");
    let (_, writer) = std::io::pipe().unwrap();
    assert_eq!(finish(shell.queue("stats", &[]).stdout(writer).spawn().unwrap()).ok().err, "");
}

#[test]
fn a_password_never_shows_wherever_the_url_is_put() {
    let shell = Shell::new();
    for line in [
        "URL",
        "queue URL",
        "queue stats URL",
        "queue stats URL mail",
        "queue stats mail URL",
        "queue stats DB URL",
        "queue stats DB mail URL",
        "queue stats DB mail --json=URL",
        "queue push DB mail --delay URL",
        "queue dead DB mail URL",
        "queue list URL",
        "queue serve URL",
        "queue show DB mail URL",
        "queue jobs DB mail --after URL",
        "run --policy max=1 -- URL",
        "queue cancel DB mail URL",
        "queue work DB mail --policy URL -- true",
        "queue work DB mail --policy a --config=URL -- true",
        "queue work DB mail --policy max=1 -- URL",
    ] {
        // Neither has a host, so nothing is dialled.
        for url in ["redis://u:hunter2@", "redis+sentinel:///m?sentinel_password=hunter2"] {
            let line = line.replace("URL", url).replace("DB", "sqlite://jobs.db");
            let ran = finish(shell.backoff(&line.split(' ').collect::<Vec<_>>()).spawn().unwrap());
            assert!(
                ran.code != Some(0) && !format!("{ran:?}").contains("hunter2"),
                "{line}: {ran:?}"
            );
        }
    }
}
