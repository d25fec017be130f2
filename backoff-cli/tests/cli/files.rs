//! What every command that reads a policy file has in common.

use std::fs;
use std::process::Command;

use crate::shell::Shell;

const CONFIG: [&str; 2] = ["--config", "backoff.toml"];

#[test]
fn a_switch_is_followed_and_shown() {
    let shell = Shell::with_config(
        "policies.db.max = 5\nenv.production.switch_to = 'incident'\nenv.incident.all.max = 0",
    );
    let explain = |more: &[&str]| shell.ran(&[&["explain"], &CONFIG[..], more].concat()).ok();
    let json = explain(&["db", "--env", "production", "--json"]).json();
    assert_eq!([&json["environment"], &json["switched_to"]], ["production", "incident"]);
    assert_eq!(json["retries_max"], 0);
    assert!(explain(&["db", "--env", "production"]).out.contains("Switched to  incident"));
    assert!(explain(&[]).out.contains("production -> incident"));
    let rows = explain(&["--json"]).json();
    assert_eq!(
        (&rows[1]["switched_to"], &rows[1]["retries_max"]),
        (&json["switched_to"], &0.into())
    );

    let checked = shell.ran(&["check", "backoff.toml", "--deny-warnings"]).ok();
    assert!(checked.out.ends_with("0 warnings\nprocesses in `production` follow `incident`\n"));
}

#[test]
fn the_policies_may_be_one_table_of_the_file() {
    let shell = Shell::with_config("port = 1\n\n[retry.policies.db]\nmax = 5\njitter = false");
    let run = |words: &[&str]| shell.ran(&[words, &CONFIG, &["--table", "retry"]].concat()).ok();
    assert_eq!(run(&["explain", "db", "--json"]).json()["settings"][1]["line"], 4);
    assert_eq!(
        run(&["simulate", "contention", "db", "--trials", "1", "--json"]).json()[0]["policy"],
        "db"
    );
    assert!(shell.ran(&["check", "backoff.toml", "--table", "retry"]).ok().err.contains(":5:1"));
    shell.ran(&["check", "backoff.toml"]).fails(1, "name it with `Loader::table` or `--table`");
    shell.ran(&["explain", "max = 1", "--table", "retry"]).fails(2, "--config");
}

#[test]
fn a_caller_may_keep_open_the_file_that_it_has_written() {
    let shell = Shell::new();
    let mut file = fs::File::create(shell.path("backoff.toml")).unwrap();
    std::io::Write::write_all(&mut file, b"[policies.db]").unwrap();
    assert!(shell.ran(&["check", "backoff.toml"]).ok().out.contains("is valid: 1 policy"));
}

#[test]
fn no_chart_is_written_over_the_file_by_any_path() {
    let shell = Shell::with_config("[policies.db]");
    fs::hard_link(shell.path("backoff.toml"), shell.path("hard.svg")).unwrap();
    std::os::unix::fs::symlink("backoff.toml", shell.path("soft.svg")).unwrap();
    for command in [&["explain"][..], &["simulate", "contention"], &["simulate", "outage"]] {
        for path in ["backoff.toml", "./backoff.toml", "hard.svg", "soft.svg"] {
            let ran = shell.ran(&[command, &CONFIG, &["db", "--svg", path]].concat());
            ran.fails(2, "which the chart would replace");
            assert_eq!(shell.read("backoff.toml"), "[policies.db]");
        }
    }
}

/// As many of these as fit in a file of the greatest size, after `start` and before `end`.
fn full_of(start: &str, piece: impl Fn(usize) -> String, end: &str) -> String {
    let mut text = String::from(start);
    for piece in (0..).map(piece) {
        if text.len() + piece.len() + end.len() > 3 << 20 {
            break;
        }
        text += &piece;
    }
    text + end
}

/// The policies of as many environments as fit, each written as `name` followed by `rest`.
fn environments_of(rest: &'static str) -> String {
    let line = |n: usize| match (n / 100_000, n % 100_000) {
        (environment, 0) => format!("[env.e{environment}.policies]\n"),
        (_, policy) => format!("{policy:o}{rest}\n"),
    };
    full_of("", line, "")
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "takes minutes without optimisation"]
fn the_densest_files_are_judged_in_under_500_mb() {
    let tables: String = (0..10_710).map(|n| format!("t{n}{}=1\n", ".a".repeat(14))).collect();
    let policies: String = (0..100_000).map(|n| format!("p{n}.max=5\n")).collect();
    let environments: String = (0..100).map(|n| format!("[env.e{n}]\n")).collect();
    for (text, verdict) in [
        (format!("{environments}[policies]\n{policies}"), "is valid: 100000 policies"),
        (environments_of("='max=1'"), "is valid: 99999 policies"),
        (full_of("x=[", |_| "{a.a.a.a.a.a.a={}},".into(), "]"), "than the limit of 150000"),
        (full_of(&format!("{tables}x=["), |_| "1,".into(), "]"), "unknown key `x`"),
        (full_of(&tables, |_| "=\n".into(), ""), "invalid TOML"),
        ("=\n".repeat(256 << 10), "invalid TOML"),
        (full_of("", |_| "=".into(), ""), "invalid TOML"),
    ] {
        let shell = Shell::with_config(text);
        // `-v` would also count the addresses that the allocator reserves for the parser's thread.
        let script = r#"ulimit -d 488000 && exec "$0" check backoff.toml"#;
        let mut capped = Command::new("sh");
        capped.args(["-c", script, env!("CARGO_BIN_EXE_backoff")]).current_dir(shell.path(""));
        let output = capped.output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{verdict}: {}", output.status);
        assert!(said.contains(verdict), "{verdict}: {said:.500}");
    }
}
