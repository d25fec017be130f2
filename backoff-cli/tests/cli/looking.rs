//! `list`, `stats`, `keys`, `jobs` and `show`.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::shell::{Shell, eventually, finish};

/// The key `a` has two dead letters and two jobs that are due in an hour. `b` has one of each.
pub(crate) fn with_trouble(shell: Shell) -> Shell {
    shell.push_keyed("a", ["a-503", "a-410"], &[]);
    shell.push_keyed("b", ["b-503"], &[]);
    shell.drain("max = 0", "echo status ${BACKOFF_JOB_ID#*-} >&2; false");
    shell.push_keyed("a", ["a1", "a2"], &["--delay", "1h 30s"]);
    shell.push_keyed("b", ["b1"], &["--delay", "2h 30s"]);
    shell
}

fn scripts_get_json_and_people_get_times_from_now(shell: Shell) {
    let shell = with_trouble(shell);
    shell.push_keyed("b", ["due"], &[]);
    shell.run("pause", &["--key", "a"]).ok();
    let mut stats = shell.run("stats", &["--json"]).json();
    assert!(stats.as_object_mut().unwrap().remove("oldest_due_ms").unwrap().is_u64());
    let expected = json!({
        "waiting": 4, "running": 0, "dead": 3, "due": 1, "delayed": 3, "done": 0,
        "paused": false, "paused_keys": 1, "open_breakers": 0, "exists": true, "format": 3,
        "slowed_keys": 0, "held_up": 0,
    });
    assert_eq!(stats, expected);
    let key = json!({"key": "a", "waiting": 2, "due": 0, "running": 0, "paused": true, "breaker_opened_at": null, "next_probe_at": null, "learned_rate": null, "learned_concurrency": null, "held_up": 0, "holds": [{"what": "paused", "error": null, "job": null}]});
    assert_eq!(shell.run("keys", &["--json"]).json()[0], key);

    let jobs = shell.run("jobs", &["--key", "b", "--json"]).json();
    let due_at = humantime::parse_rfc3339(jobs[1]["due_at"].as_str().unwrap()).unwrap();
    assert_eq!(due_at.elapsed().unwrap_err().duration().as_secs() / 600, 12);
    let dead = json!({"id": "b-503", "key": "b", "state": "dead", "attempts": 1, "due_at": null, "error": "exit status 1: status 503", "ordered_by": null, "held_up_by": null});
    assert_eq!((jobs.as_array().unwrap().len(), &jobs[2]), (3, &dead));
    let shown = shell.run("show", &["b-503", "--json"]).json();
    assert_eq!(
        (&shown["payload"]["to"], &shown["failures"][0]["error"]),
        (&json!("b"), &dead["error"])
    );

    assert!(shell.run("jobs", &["--state", "waiting"]).ok().out.contains("due in 1h"));
    assert!(shell.run("show", &["a1"]).ok().out.contains("the key \"a\" is paused"));
    assert!(
        shell
            .ran(&["queue", "list", &shell.url])
            .ok()
            .out
            .lines()
            .any(|line| line.starts_with(&shell.name) && line.ends_with("1 key paused"))
    );
    assert_eq!(shell.run("dead", &["--key", "a", "--error", "503", "--ids"]).ok().out, "a-503\n");
    assert_eq!(shell.run("jobs", &["--error", "404"]).ok().out, "no jobs match\n");
}

#[test]
fn on_sqlite_scripts_get_json_and_people_get_times_from_now() {
    scripts_get_json_and_people_get_times_from_now(Shell::new());
}

#[test]
#[ignore = "needs a server: tests/with-servers redis"]
fn on_redis_scripts_get_json_and_people_get_times_from_now() {
    scripts_get_json_and_people_get_times_from_now(Shell::on_redis());
}

#[test]
#[ignore = "needs a server: tests/with-servers postgres"]
fn on_postgres_scripts_get_json_and_people_get_times_from_now() {
    scripts_get_json_and_people_get_times_from_now(Shell::on_postgres());
}

#[test]
fn a_table_is_a_page_and_says_how_to_go_on() {
    let shell = Shell::new();
    shell.push_keyed("a", 0..120, &[]);
    let next =
        |page: &str| page.rsplit(' ').next().unwrap().trim_end_matches(['`', '\n']).to_owned();
    let first = shell.run("jobs", &["--state", "waiting"]).ok();
    assert_eq!(first.out.lines().count(), 51);
    assert!(
        shell
            .ids(&["--after", &next(&first.err)])
            .into_iter()
            .eq((50..120).map(|id| id.to_string()))
    );
    shell.run("jobs", &["--after", "50"]).fails(2, "this is no cursor");

    shell.drain("max = 0", "echo $((BACKOFF_JOB_ID % 2))th >&2; false");
    let first = shell.run("dead", &["--error", "0th"]).ok();
    let rest = shell.run("dead", &["--error", "0th", "--ids", "--after", &next(&first.err)]).ok();
    assert!(rest.out.lines().eq((100..120).step_by(2).map(|id| id.to_string())));
}

#[test]
fn a_list_ends_though_jobs_arrive_faster_than_it_is_read() {
    let shell = Shell::new();
    // A batch of these is more than a pipe holds.
    let push =
        |batch: usize| shell.push_keyed("a", (0..1000).map(|n| format!("{batch}-{n:0200}")), &[]);
    (0..3).for_each(push);
    let mut list = shell.start("jobs", &["--ids"]);
    let lines = BufReader::new(list.stdout.take().unwrap()).lines().take(20_000);
    let read = lines
        .enumerate()
        .inspect(|(line, _)| {
            if line % 1000 == 0 {
                push(3 + line)
            }
        })
        .count();
    finish(list).fails(0, "so it stops here\nthere may be more");
    assert_eq!(read, 8000);
}

#[test]
fn keys_says_when_it_leaves_out_some_that_are_paused() {
    let shell = Shell::with_jobs("1");
    for key in ["a", "b", "c"] {
        shell.run("pause", &["--key", key]).ok();
    }
    assert_eq!(
        shell
            .run("keys", &["--limit", "1"])
            .fails(0, "not listed: 2 paused keys; raise `--limit`")
            .out
            .lines()
            .count(),
        3
    );
    assert_eq!(shell.run("keys", &["--limit", "2"]).ok().err, "");
}

#[test]
fn keys_says_what_holds_each_key_and_can_be_searched() {
    let shell = Shell::new();
    for key in ["acme", "eu.Acme", "initech"] {
        shell.push_keyed(key, [1, 2].map(|n| format!("{key}-{n}")), &["--order-field", "to"]);
    }
    let mut worker = shell.start("work", &["--policy", "max = 0", "--", "false"]);
    eventually(|| shell.stats() == [3, 0, 3]);
    worker.kill().unwrap();
    finish(worker);
    shell.run("pause", &["--key", "eu.Acme"]).ok();

    let table = "\
KEY      WAITING  DUE  RUNNING  HELD UP
eu.Acme  1        1    0        paused
                                ordered behind a dead letter
                                  eu.Acme-1: exit status 1
acme     1        1    0        ordered behind a dead letter
                                  acme-1: exit status 1
";
    assert_eq!(shell.run("keys", &["--search", "CME"]).ok().out, table);
    let hold = json!({"what": "ordered behind a dead letter", "error": "exit status 1", "job": "initech-1"});
    assert_eq!(
        shell.run("keys", &["--search", "tech", "--json"]).json()[0]["holds"],
        json!([hold])
    );
    shell.run("keys", &["--search", "cme", "--limit", "1"]).fails(0, "more keys may match");
    shell
        .run("keys", &["--limit", "1"])
        .fails(0, "not listed: the keys of 1 job ordered behind others");
}

#[test]
fn keys_ids_and_errors_never_reach_the_terminal_as_controls() {
    let (shell, key, id) = (Shell::new(), "k\x1b[2J\n\u{202e}", "i\u{202e}");
    shell.push_keyed(key, [id], &[]);
    shell.drain("max = 0", r"printf '\033[2J\n' >&2; false");
    for (verb, arguments) in [
        ("pause", &["--key", key][..]),
        ("redrive", &[id]),
        ("keys", &[]),
        ("jobs", &[]),
        ("show", &[id]),
        ("show", &[id, "--json"]),
        ("resume", &["--key", key]),
    ] {
        let ran = shell.run(verb, arguments).ok();
        let all = ran.out + &ran.err;
        assert!(all.is_ascii() && !all.contains('\x1b') && all.contains("202e"), "{verb}: {all}");
    }
}
