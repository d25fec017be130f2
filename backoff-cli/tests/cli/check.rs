//! `backoff check`.

use crate::shell::{Ran, Shell, finish};

fn check(text: impl AsRef<[u8]>) -> Ran {
    Shell::with_config(text).ran(&["check", "backoff.toml"])
}

/// The title and the place of each warning.
pub(crate) fn warnings(text: &str) -> Vec<String> {
    let err = check(text).ok().err;
    let warning = |block: &str| {
        let mut lines = block.lines();
        let (title, place) = (lines.next().unwrap(), lines.next().unwrap());
        format!("{} {title}", place.split_once("backoff.toml:").unwrap().1)
    };
    err.split("warning: the policy ").skip(1).map(warning).collect()
}

#[test]
fn every_environments_errors_are_shown_on_their_lines() {
    let ran = check("[policies.db]\njiter = true\n[env.production.policies.db]\nmax = -1\n");
    let first = "\
error: unknown key `jiter`; did you mean `jitter`?
 --> backoff.toml:2:1
  |
2 | jiter = true
  | ^^^^^
";
    assert!(ran.err.starts_with(first) && ran.err.contains("backoff.toml:4:7"), "{ran:?}");
    ran.fails(1, "backoff.toml has 2 errors");
}

#[test]
fn a_place_is_right_however_the_line_is_shown() {
    let long = format!("policies = {{ {} = {{ jiter = 1 }} }}", "a".repeat(200));
    for (text, place) in [
        (&b"\xef\xbb\xbfjiter = 1\r\n"[..], ":1:1\n"),
        (b"[policies.db]\r\n\tjiter = 1\r\n", ":2:2\n"),
        ("[policies]\n'é\u{202e}' = { jiter = 1 }".as_bytes(), ":2:10\n"),
        (b"[policies.db]\n# caf\xe9\n", ":2:6\n"),
        (b"[policies.db]\nmax = ", ":2:7\n"),
        (b"[policies.db] # \x1b[2J\x07\n", ":1:17\n"),
        (long.as_bytes(), ":1:219\n"),
    ] {
        let err = check(text).fails(1, place).err;
        assert!(!err.contains(['\x1b', '\x07', '\r', '\u{202e}']), "{err:?}");
    }
}

#[test]
fn a_missing_or_empty_file_fails() {
    Shell::new().ran(&["check", "none.toml"]).fails(1, "none.toml: cannot read the file");
    check("").fails(1, "the file is empty");
}

#[test]
fn each_risk_is_laid_at_its_key() {
    let text = r#"[policies]
a.fixed.delay = "1s"
b.max = "unlimited"
c = 'max = 10, deadline = "1s"'
d.cap = "50ms"
e.max = 4294967295
f.timeout = "20m"
"#;
    assert_eq!(
        warnings(text),
        [
            "2:3 `a` has no jitter",
            "3:3 `b` has unlimited retries, with no deadline or budget",
            "4:16 `c` allows 10 retries, but its deadline of 1s leaves room for 4",
            "5:3 `d` has a cap of 50ms, below its first wait of 100ms",
            "6:3 `e` has a worst case of 4082.979y, which is more than an hour",
            "7:3 `f` has a worst case of 1h 20m 1.05s with its timeouts, which is more than an hour",
        ]
    );
}

#[test]
fn sound_policies_pass_in_silence() {
    let text = r#"[policies]
once = 'fixed(delay = "1s"), max = 0'
random = 'decorrelated(base = "5ms")'
budgeted = 'max = "unlimited", budget'
timed = 'max = "unlimited", deadline = "1h"'
lucky = 'fixed(delay = "1s"), jitter, max = 4, deadline = "2s"'
[env.incident]
all = { hold = "2h" }
"#;
    let ran = Shell::with_config(text).ran(&["check", "backoff.toml", "--deny-warnings"]).ok();
    assert_eq!(ran.out, "backoff.toml is valid: 5 policies, 1 environment, 0 warnings\n");
    assert_eq!(ran.err, "");
}

#[test]
fn a_risk_is_told_once_where_it_comes_in() {
    let text = r#"[policies]
db = { jitter = false, max = 5 }
heir = { extends = "db" }
[env.development]
[env.production.policies.db]
fixed = { delay = "1h" }
[env.incident]
extends = "production"
all = { hold = "1m" }
"#;
    assert_eq!(
        warnings(text),
        [
            "2:8 `db` has no jitter",
            "6:1 `db` in the environment `production` has a worst case of 5h, which is more than an hour",
        ]
    );
}

#[test]
fn warnings_fail_only_when_denied_even_into_a_closed_pipe() {
    let shell = Shell::with_config("[policies.db]\njitter = false");
    shell.ran(&["check", "backoff.toml"]).ok();
    let denied = ["check", "backoff.toml", "--deny-warnings"];
    shell.ran(&denied).fails(1, "has 1 warning, and");

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = shell.backoff(&denied).stdout(writer.try_clone().unwrap()).stderr(writer).status();
    assert_eq!(status.unwrap().code(), Some(1));
}

#[test]
fn variables_do_not_change_the_verdict() {
    let shell = Shell::with_config("[policies.db]");
    let mut command = shell.backoff(&["check", "backoff.toml"]);
    command.env("BACKOFF_ENV", "nowhere").env("BACKOFF_POLICY_DB", "nonsense");
    finish(command.spawn().unwrap()).ok();
}

#[test]
fn ten_thousand_policies_share_one_warning() {
    let policies: String = (0..10_000).map(|n| format!("p{n}.extends = 'root'\n")).collect();
    let ran = check(format!("[policies]\nroot.jitter = false\n{policies}")).ok();
    assert!(ran.err.contains("10000 other policies") && ran.out.ends_with("1 warning\n"));
}
