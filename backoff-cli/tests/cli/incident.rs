//! Runs the commands of `docs/incident.md`, and holds the page to what they print.

use std::fs;

use regex::Regex;

use crate::server::Server;
use crate::shell::{Shell, finish};

const EXPIRED: &str = "echo certificate has expired >&2; exit 60";

/// The queue as the alert finds it.
fn in_the_night() -> Shell {
    let mut shell = Shell::new();
    shell.name = "callbacks".into();
    let orders = |numbers: std::ops::Range<u32>| numbers.map(|number| format!("order-{number}"));
    shell.push_keyed("merchant-17", orders(1000..1012), &[]);
    shell.drain(r#"fixed(delay = "1ms"), max = 2"#, EXPIRED);
    shell.push_keyed("merchant-4", orders(1012..1013), &[]);
    shell.drain("max = 0", "echo 410 Gone >&2; exit 22");

    shell.push_keyed("merchant-17", orders(2000..2400), &[]);
    let policy = r#"fixed(delay = "1h"), cap = "1h", deadline = "1d", breaker(probe = "10m")"#;
    let worker = shell.start("work", &["--policy", policy, "--", "sh", "-c", EXPIRED]);
    crate::shell::eventually(|| shell.run("stats", &["--json"]).json()["open_breakers"] == 1);
    crate::shell::signal(&worker, rustix::process::Signal::TERM);
    finish(worker).ok();
    shell.push_keyed("merchant-9", orders(3000..3003), &["--delay", "5m"]);

    fs::write(shell.path("ping"), "#!/bin/sh\n[ $BACKOFF_ATTEMPT -gt 1 ] || exit 60\n").unwrap();
    fs::set_permissions(shell.path("ping"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    shell
}

/// Moves the store's times back, and lets the workers deliver whatever is then due.
fn twenty_minutes_pass(shell: &Shell) {
    let sql = "UPDATE jobs SET due_at = due_at - 1200000000; \
        UPDATE keys SET turn_at = turn_at - 1200000000, probed_at = probed_at - 1200000000";
    rusqlite::Connection::open(shell.path("jobs.db")).unwrap().execute_batch(sql).unwrap();
    assert_eq!(shell.run("stats", &["--json"]).json()["delayed"], 0);
    shell.drain(r#"breaker, deadline = "1d""#, "true");
}

/// The words of some output, but for its times.
fn timeless(text: &str) -> String {
    let times =
        Regex::new(r"\d{4}-\S+Z|dead:[^`]+|\bnow\b|<1s|\b\d+(ms|[smh])( \d+m)?( ago)?\b").unwrap();
    times.replace_all(text, "TIME").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_incident_goes_as_the_manual_tells_it() {
    let page =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/incident.md")).unwrap();
    let shell = in_the_night();
    let metrics = Server::start(&shell, &[]).get("/metrics").text;
    let alerts: Vec<_> = Regex::new(r"expr: .*?(backoff_\w+)")
        .unwrap()
        .captures_iter(&page)
        .map(|alert| alert[1].to_owned())
        .collect();
    assert!(
        alerts.len() == 3 && alerts.iter().all(|name| metrics.contains(&format!("\n{name}{{"))),
        "{alerts:?}"
    );

    let blocks = page.split("```console").skip(1).map(|block| block.split_once("```").unwrap().0);
    let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert_eq!(steps.len(), 11);
    for (number, step) in (1..).zip(steps) {
        if number == 11 {
            twenty_minutes_pass(&shell);
        }
        let (command, shown) = step.split_once('\n').unwrap();
        let mut typed = shell.typed(&format!("{command} 2>&1"));
        let printed = finish(typed.env("URL", &shell.url).spawn().unwrap()).ok().out;
        assert_eq!(timeless(&printed), timeless(shown), "{command}\n{printed}");
    }
}
