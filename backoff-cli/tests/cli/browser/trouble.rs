//! Finding what is wrong with a queue and mending it, while a worker moves its jobs.

use std::process::Stdio;

use super::tab::Tab;
use crate::server::{Process, Server};
use crate::shell::{Shell, eventually};

pub(super) fn worker(shell: &Shell, policy: &str, script: &str) -> Process {
    let options = ["--policy", policy, "--concurrency", "4", "--", "sh", "-c", script];
    Process(
        shell.queue("work", &options).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
    )
}

pub(super) async fn a_rare_error_is_counted_found_and_redriven(tab: Tab, shell: Shell) {
    shell.push_keyed("acme", 100..160, &[]);
    shell.push_keyed("zeta", 160..165, &[]);
    shell.push_keyed("rare", 165..167, &[]);
    let fail = r#"if [ $BACKOFF_JOB_KEY = rare ]; then
            for line in $(seq 20); do echo "  at frame $line  of a long trace"; done
            echo "order $BACKOFF_JOB_ID: certificate has expired"
        else echo "no account for order $BACKOFF_JOB_ID"; fi >&2; false"#;
    shell.drain("max = 0", fail);
    shell.push_keyed("busy", 0..3, &[]);
    let _worker =
        worker(&shell, r#"fixed(delay = "200ms"), max = 10000"#, "[ $BACKOFF_JOB_KEY != busy ]");

    let server = Server::start(&shell, &["--allow-changes"]);
    tab.open(&server, &format!("/jobs?queue={}", shell.name)).await;
    tab.follow("Errors", "65 dead").await;
    let first = tab.texts("tbody tr:first-child").await.remove(0);
    assert!(
        ["no account for order", "acme 60", "zeta 5"].iter().all(|text| first.contains(text)),
        "{first}"
    );
    tab.follow("2 dead", "1–2 of 2").await;
    assert_eq!(tab.texts(".tabs span").await, ["0", "0", "2", "0", "", ""]);

    let shown = tab.texts("td.wide").await.remove(0);
    assert!(
        shown.ends_with("order 165: certificate has expired")
            || shown.ends_with("order 166: certificate has expired"),
        "{shown}"
    );
    tab.follow("Any kind", "1–50 of 67").await;
    tab.enter("error", &shown, "1–1 of 1").await;

    tab.follow("Clear", "1–50 of 67").await;
    tab.follow("Errors", "65 dead").await;
    tab.follow("Redrive", "Redrive 65 dead letters?").await;
    tab.follow("Redrive 65", "65 dead letters redriven.").await;
    assert_eq!(shell.ids(&["--state", "dead", "--key", "rare"]).len(), 2);
    eventually(|| matches!(shell.stats(), [waiting, running, 2] if waiting + running == 3));
}

pub(super) async fn a_key_says_what_holds_it_up(tab: Tab, shell: Shell) {
    shell.push_keyed("ordered", ["head", "next"], &["--order-field", "to"]);
    shell.drain("max = 0", "echo no such account >&2; false");
    shell.push_keyed("down", 0..20, &[]);
    let policy = r#"fixed(delay = "1h"), cap = "1h", deadline = "1d", breaker(probe = "10m")"#;
    let _worker = worker(&shell, policy, "echo certificate has expired >&2; false");
    eventually(|| shell.run("stats", &["--json"]).json()["open_breakers"] == 1);

    let server = Server::start(&shell, &[]);
    tab.open(&server, &format!("/keys?queue={}", shell.name)).await;
    let holds = tab.texts("td.wide").await;
    assert!(
        holds[0].contains("breaker open") && holds[0].contains("certificate has expired"),
        "{holds:?}"
    );
    tab.enter("search", "ORDER", "Clear").await;
    assert_eq!(tab.texts("tbody th").await, ["ordered"]);
    tab.follow("ordered", "This key is held up").await;
    tab.follow("head", "no such account").await;
    assert_eq!(tab.texts("#state").await, ["dead"]);
}

pub(super) async fn a_result_says_what_it_missed(tab: Tab, shell: Shell) {
    shell.push_keyed("a", ["done", "running"], &[]);
    shell.push_keyed("a", 0..3, &["--delay", "1h"]);
    let server = Server::start(&shell, &["--allow-changes"]);
    tab.open(&server, &format!("/jobs?queue={}", shell.name)).await;
    tab.follow("Cancel all", "Cancel all 5 waiting jobs?").await;
    let _worker = worker(
        &shell,
        "max = 0",
        "[ $BACKOFF_JOB_ID = done ] || while [ -e input ]; do sleep 0.1; done",
    );
    eventually(|| shell.stats() == [3, 1, 0]);
    tab.follow("Cancel all 5", "3 of 5 waiting jobs cancelled.").await;
    tab.shows("Of the rest, 1 had gone, 1 was running.").await;
    assert_eq!(tab.texts("h1").await, ["Some jobs were missed"]);
}
