//! `errors`, and the filters that take an error from a list.

use serde_json::json;

use crate::shell::{Shell, finish};

fn kinds_are_counted_and_lead_to_their_jobs(shell: Shell) {
    shell.push_keyed("a", ["1-503", "22-503", "3-404"], &[]);
    shell.push_keyed("b", ["4-503"], &[]);
    let script = r#"echo "can't send ${BACKOFF_JOB_ID%-*}: HTTP ${BACKOFF_JOB_ID#*-}" >&2; false"#;
    shell.drain("max = 0", script);
    shell.push_keyed("b", ["new"], &["--delay", "1h"]);

    let kinds = shell.run("errors", &["--json"]).json();
    let commonest = json!({
        "error": "exit status 1: can't send *: HTTP 503", "count": 3,
        "keys": [{"key": "a", "count": 2}, {"key": "b", "count": 1}], "more_keys": false,
        "example": kinds[0]["example"], "waiting": 0, "running": 0, "dead": 3, "done": 0,
    });
    assert_eq!((kinds.as_array().unwrap().len(), &kinds[0]), (2, &commonest));
    for field in ["error", "example"] {
        let mut ids = shell.ids(&["--like", kinds[0][field].as_str().unwrap()]);
        ids.sort();
        assert_eq!(ids, ["1-503", "22-503", "4-503"]);
    }
    let none = shell.run("errors", &["--state", "waiting"]).ok();
    assert_eq!(none.out, "no waiting job has an error\n");

    let table = shell.run("errors", &["--key", "a"]).ok();
    assert_eq!(
        table.out.lines().nth(1),
        Some("2     0        2     a (2)  exit status 1: can't send *: HTTP 503")
    );
    let redrive = table.err.lines().last().unwrap().replace("URL", &format!("'{}'", shell.url));
    assert_eq!(
        finish(shell.typed(&redrive).spawn().unwrap()).ok().out,
        "2 dead letters redriven\n"
    );
    assert_eq!(shell.ids(&["--state", "dead", "--key", "a"]), ["3-404"]);
}

#[test]
fn on_sqlite_kinds_are_counted_and_lead_to_their_jobs() {
    kinds_are_counted_and_lead_to_their_jobs(Shell::new());
}

#[test]
#[ignore = "needs a server: tests/with-servers redis"]
fn on_redis_kinds_are_counted_and_lead_to_their_jobs() {
    kinds_are_counted_and_lead_to_their_jobs(Shell::on_redis());
}

#[test]
#[ignore = "needs a server: tests/with-servers postgres"]
fn on_postgres_kinds_are_counted_and_lead_to_their_jobs() {
    kinds_are_counted_and_lead_to_their_jobs(Shell::on_postgres());
}

#[test]
fn a_list_shows_the_end_of_an_error_and_its_text_finds_the_job() {
    let frames = "  File \"deliver.py\", line 7, in send\n\t\tpost(url)\n";
    let errors = [
        ("trace", format!("Traceback:\n{}ConnectionError: refused", frames.repeat(4)), "refused"),
        ("long", format!("{}KeyError: 'to'", frames.repeat(40)), "KeyError: 'to'"),
        ("colour", "\x1b[31mno\x1b[0m\r\n\tway \u{202e}".into(), r"[0m way \u{202e}"),
        ("solid", format!("{}終", "字17".repeat(60)), "字17終"),
    ];
    let shell = Shell::new();
    for (id, error, _) in &errors {
        std::fs::write(shell.path(id), error).unwrap();
        shell.push_keyed("a", [id], &[]);
    }
    shell.drain("max = 0", "cat $BACKOFF_JOB_ID >&2; false");
    let (jobs, dead) = (shell.run("jobs", &[]).ok().out, shell.run("dead", &[]).ok().out);
    for (table, (id, _, end)) in errors.iter().flat_map(|it| [(&jobs, it), (&dead, it)]) {
        let row = table.lines().find(|row| row.starts_with(id)).unwrap();
        let shown = row[row.find("exit status").unwrap()..].split("  ").next().unwrap();
        assert!(shown.ends_with(end), "{shown}");
        assert_eq!(shell.ids(&["--error", shown]), [*id], "{shown}");
        assert_eq!(shell.ids(&["--like", shown]), [*id], "{shown}");
    }
}
