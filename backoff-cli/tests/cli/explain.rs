//! `backoff explain`.

use std::collections::BTreeSet;

use backoff_config::Loader;
use serde_json::{Value, json};

use crate::shell::{Shell, finish};

const FILE: &str = r#"[policies.db]
linear = { base = "50ms" }
jitter = true
[policies.reports]
extends = "db"
[env.production.policies]
db.cap = "5s"
extra = {}
[env.incident]
extends = "production"
all = { hold = "1m" }
"#;

fn explain(policy: &str) -> Value {
    Shell::new().ran(&["explain", policy, "--json"]).json()
}

#[test]
fn json_has_each_wait_and_their_total_in_whole_milliseconds() {
    let report = explain(r#"linear(base = "50ms"), max = 2, jitter, timeout = "1s""#);
    assert_eq!(report["policy"], r#"linear(base = "50ms"), max = 2, jitter, timeout = "1s""#);
    let waits = json!([{"min_ms": 25, "max_ms": 75}, {"min_ms": 50, "max_ms": 150}]);
    assert_eq!(report["waits"], waits);
    assert_eq!([&report["total_max_ms"], &report["elapsed_max_ms"]], [&json!(225), &json!(3225)]);
    assert_eq!(explain(r#"fixed(delay = "500us")"#)["total_max_ms"], 1.5);
}

#[test]
fn the_bounds_hold_at_the_extremes() {
    let most = u64::from(u32::MAX);
    // The waits listed, the fewest and the most retries, and the total.
    for (policy, expected) in [
        ("max = 0", json!([0, 0, 0, 0])),
        (r#"max = "unlimited""#, json!([30, null, null, null])),
        (r#"fixed(delay = "0s"), max = "unlimited""#, json!([30, null, null, null])),
        (r#"fixed(delay = "0s"), max = "unlimited", deadline = "1s""#, json!([30, null, null, 0])),
        (r#"fixed(delay = "2s"), max = 9, deadline = "5s""#, json!([2, 2, 2, 4000])),
        (r#"fixed(delay = "2s"), max = 9, deadline = "5s", jitter"#, json!([5, 1, 5, 5000])),
        (
            r#"fixed(delay = "1ns"), max = "unlimited", deadline = "10s", jitter = "full""#,
            json!([30, 10_000_000_000_u64, null, 10_000]),
        ),
        (
            r#"linear(base = "1ms"), max = 4294967295"#,
            json!([1000, most, most, most * (most + 1) / 2]),
        ),
        (r#"hold = "1m""#, json!([0, 0, 0, 0])),
        (r#"hold = "1m", max = "unlimited", deadline = "3m""#, json!([6, 2, 6, 180_000])),
    ] {
        let it = explain(policy);
        let listed = it["waits"].as_array().unwrap().len();
        let found = json!([listed, it["retries_min"], it["retries_max"], it["total_max_ms"]]);
        assert_eq!(found, expected, "{policy}");
    }
    let saturated = r#"exponential(base = "1s"), max = 4294967295, timeout = "1000000y""#;
    assert!(explain(saturated)["total_max_ms"].as_f64().unwrap() > 7e31);
}

#[test]
fn a_breaker_adds_its_wait_to_the_worst_case() {
    for (settings, in_line, total) in [
        (r#"max = 3, breaker(wait = "1m")"#, json!(60_000), json!(63_000)),
        ("max = 3, breaker", json!(3000), json!(6000)),
        (r#"max = 3, breaker(wait = "0s")"#, json!(0), json!(3000)),
        (r#"max = 3, breaker(wait = "1m"), deadline = "10s""#, json!(10_000), json!(10_000)),
        (r#"max = "unlimited", breaker"#, Value::Null, Value::Null),
    ] {
        let report = explain(&format!(r#"fixed(delay = "1s"), {settings}"#));
        assert_eq!(report["breaker"], json!({"wait_max_ms": in_line, "total_max_ms": total}));
    }
    assert_eq!(explain("max = 3")["breaker"], Value::Null);
    let text = Shell::new().ran(&["explain", r#"fixed(delay = "1s"), breaker(wait = "1m")"#]).ok();
    assert!(text.out.contains("up to 1m in line, so the worst case is 1m 3s"), "{}", text.out);
}

#[test]
fn a_throttle_is_told_with_its_limits_and_what_ends_a_wait_at_it() {
    for (policy, limit, wait) in [
        ("throttle", "no limit until the destination says", "for as long as it takes"),
        (
            "throttle(rate = 600/10s, burst = 5, concurrency = 8), deadline = 1m",
            "at most 600/10s in bursts of up to 5, and 8 at once",
            "until its deadline of 1m",
        ),
    ] {
        let text = Shell::new().ran(&["explain", policy]).ok().out;
        assert!(text.contains(limit) && text.contains(wait), "{text}");
    }
}

#[test]
fn each_key_names_its_layer() {
    let shell = Shell::with_config(FILE);
    let mut command = shell.backoff(&["explain", "--config", "backoff.toml", "Reports"]);
    command.env("BACKOFF_ENV", "incident").env("BACKOFF_POLICY_REPORTS", "deadline = '9s'");
    let out = finish(command.spawn().unwrap()).ok().out;
    let settings = r#"
Setting                Set by
linear(base = "50ms")  backoff.toml:2, inherited from `db`
max = 3                default
cap = "5s"             backoff.toml:7, environment `production`, inherited from `db`
jitter                 backoff.toml:3, inherited from `db`
deadline = "9s"        variable BACKOFF_POLICY_REPORTS
hold = "1m"            backoff.toml:11, `all` of environment `incident`
"#;
    assert!(out.contains(settings) && out.contains("a message waits 30s to 1m 30s"), "{out}");
}

#[test]
fn an_endless_schedule_is_cut_where_it_levels_off() {
    let policy = r#"linear(base = "1s"), max = "unlimited", cap = "2s", jitter = "equal""#;
    let out = Shell::new().ran(&["explain", policy]).ok().out;
    let waits = "\
1      500ms     1s       ██████████░░░░░░░░░░
2-30   1s        2s       ████████████████████░░░░░░░░░░░░░░░░░░░░
… and so on, without end
";
    assert!(out.contains(waits), "{out}");
}

#[test]
fn with_no_name_environments_stand_side_by_side() {
    let (shell, all) = (Shell::with_config(FILE), ["explain", "--config", "backoff.toml"]);
    let out = shell.ran(&all).ok().out;
    let db = r#"db            (no environment)       production  incident
  strategy    linear(base = "50ms")  ·           ·
  max         3                      ·           ·
  cap         -                      "5s"        "5s"
"#;
    assert!(out.starts_with(db) && out.contains("(not defined)"), "{out}");

    let list = |more: &[&str]| shell.ran(&[&all, more].concat()).json();
    assert_eq!(list(&["--json"]).as_array().unwrap().len(), 8);
    let production = list(&["--json", "--env", "production"]);
    assert_eq!([&production[2]["name"], &production[2]["environment"]], ["extra", "production"]);
}

#[test]
fn every_form_gives_the_revision_that_a_process_would_install() {
    let shell = Shell::with_config(FILE);
    let pinned = [("BACKOFF_POLICY_DB", "max = 1")];
    let mut seen = BTreeSet::new();
    for (environment, variables) in
        [("production", &[][..]), ("incident", &[]), ("incident", &pinned)]
    {
        let loader = Loader::from_text(FILE).variables(variables.iter().copied());
        let installed = loader.environment(environment).install().unwrap();
        let revision = installed.revision();
        assert!(seen.insert(revision.to_owned()));

        let explain = |more: &[&str]| {
            let mut command =
                shell.backoff(&[&["explain", "--config", "backoff.toml"], more].concat());
            finish(command.envs(variables.iter().copied()).spawn().unwrap()).ok()
        };
        let has_line = |more: &[&str], label: &str| {
            explain(more).out.lines().any(|line| line.split_whitespace().eq([label, revision]))
        };
        assert!(has_line(&["db", "--env", environment], "Revision"));
        assert!(has_line(&["--env", environment], environment) && has_line(&[], environment));
        assert_eq!(explain(&["db", "--env", environment, "--json"]).json()["revision"], revision);
        let all = explain(&["--json"]).json();
        let rows = all.as_array().unwrap().iter().filter(|row| row["environment"] == environment);
        assert_eq!(rows.map(|row| &row["revision"]).collect::<Vec<_>>(), [revision; 3]);
    }
    assert_eq!(explain("max = 3")["revision"], Value::Null);
}

#[test]
fn p99_is_compared_with_the_base_and_the_retries() {
    for (policy, fits) in [
        (r#"linear(base = "5ms"), max = 5, jitter"#, [true, true]),
        (r#"linear(base = "10ms"), max = 6"#, [true, false]),
        (r#"linear(base = "11ms")"#, [false, true]),
    ] {
        let report = Shell::new().ran(&["explain", policy, "--p99", "50ms", "--json"]).json();
        assert_eq!(
            ["base_fits", "retries_fit"].map(|it| report["rule_of_thumb"][it] == true),
            fits
        );
    }
}

#[test]
fn mistakes_say_what_to_write() {
    let shell = Shell::with_config(FILE);
    let named =
        |more: &[&str]| shell.ran(&[&["explain", "--config", "backoff.toml"], more].concat());
    named(&["report"]).fails(2, "did you mean `reports`?");
    named(&["extra"]).fails(2, "such as `production`, with `--env`");
    named(&["db", "--env", "prod"]).fails(1, "`prod` is not declared");
    named(&["--svg", "all.svg"]).fails(2, "<POLICY>");
    named(&["db", "--p99", "50"]).fails(2, "no unit");
    shell.ran(&["explain"]).fails(2, "<POLICY>");
}

#[test]
fn a_name_stays_text() {
    let (shell, name) = (Shell::with_config(r#"[policies."<b>&\u001b[2J"]"#), "<b>&\x1b[2J");
    let run = |more: &[&str]| {
        let mut command = shell.backoff(&[&["explain", "--config", "backoff.toml"], more].concat());
        finish(command.env("CLICOLOR_FORCE", "1").spawn().unwrap()).ok()
    };
    assert!(!run(&[]).out.contains("\x1b[2J"));
    assert!(!run(&[name, "--svg", "waits.svg"]).out.contains("\x1b[2J"));
    assert_eq!(run(&[name, "--json"]).json()["name"], name);
    let svg = shell.read("waits.svg");
    let svg = roxmltree::Document::parse(&svg).unwrap();
    assert!(svg.descendants().any(|it| it.text().is_some_and(|text| text.contains("<b>&"))));
}

#[test]
fn any_policy_can_be_drawn() {
    for policy in
        ["max = 0", r#"fixed(delay = "0s")"#, r#"exponential(base = "1y", factor = 9), max = 99"#]
    {
        let shell = Shell::new();
        shell.ran(&["explain", policy, "--svg", "waits.svg"]).ok();
        roxmltree::Document::parse(&shell.read("waits.svg")).unwrap();
    }
}

#[test]
fn a_closed_pipe_is_no_fault() {
    for arguments in [&["explain", "max = 3"][..], &["schema"], &["completions", "bash"]] {
        let (shell, (reader, writer)) = (Shell::new(), std::io::pipe().unwrap());
        drop(reader);
        assert_eq!(finish(shell.backoff(arguments).stdout(writer).spawn().unwrap()).ok().err, "");
    }
}
