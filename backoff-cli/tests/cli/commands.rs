//! Runs the commands in the manual's `sh` blocks.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::shell::{Ran, Shell, finish};

fn read(path: &str) -> String {
    fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let (page, head) = (read(page), format!("{language}\n"));
    page.split("```").filter_map(|block| block.strip_prefix(&head)).map(String::from).collect()
}

/// Runs a page's commands that hold `word`, with the test's own name for each in `names`.
pub(crate) fn run(shell: &Shell, page: &str, word: &str, names: &[(&str, &str)]) -> Vec<Ran> {
    let run = |line: &str| {
        let line =
            names.iter().fold(line.to_owned(), |line, (theirs, ours)| line.replace(theirs, ours));
        finish(shell.typed(&line).spawn().unwrap()).ok()
    };
    blocks(page, "sh").concat().lines().filter(|line| line.contains(word)).map(run).collect()
}

#[test]
fn the_commands_that_need_no_server() {
    let shell = Shell::with_config(&blocks("docs/configuration.md", "toml")[0]);
    for (name, script) in [
        ("deliver", "cat"),
        ("upload", "echo sent $1"),
        ("server", "backoff explain --config backoff.toml orders-db"),
    ] {
        fs::write(shell.path(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(shell.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    for (page, printed) in [
        ("docs/cli-queue.md", r#"{"order": 7}"#),
        ("docs/cli.md", "sent report.pdf"),
        ("docs/configuration.md", "BACKOFF_POLICY_ORDERS_DB"),
    ] {
        let ran = run(&shell, page, "", &[]);
        assert!(ran.iter().any(|ran| ran.out.contains(printed)), "{page}: {ran:?}");
    }
}
