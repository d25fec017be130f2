//! What each command does with a queue in an older format.

use std::fs;

use crate::shell::Shell;

#[test]
fn only_push_work_and_upgrade_change_its_format() {
    let shell = Shell::in_format_1();
    let before = fs::read(shell.path("jobs.db")).unwrap();
    for verb in ["stats", "keys", "jobs", "dead", "pause", "resume"] {
        shell.run(verb, &[]).fails(1, "`backoff queue upgrade`");
    }
    for verb in ["show", "run-now", "redrive", "cancel"] {
        shell.run(verb, &["dead"]).fails(1, "`backoff queue upgrade`");
    }
    shell.run("purge", &["--all", "--yes"]).fails(1, "`backoff queue upgrade`");
    shell.ran(&["queue", "list", &shell.url]).fails(1, "`backoff queue upgrade`");
    assert!(fs::read(shell.path("jobs.db")).unwrap() == before);

    assert_eq!(shell.run("upgrade", &[]).ok().out, "upgraded to format 3\n");
    assert!(shell.run("upgrade", &[]).ok().out.starts_with("nothing to upgrade"));
    assert_eq!(shell.stats(), [5, 0, 1]);

    let shell = Shell::in_format_1();
    shell.pipe("push", &[], "1").ok();
    assert_eq!(shell.stats(), [6, 0, 1]);

    let shell = Shell::in_format_1();
    let stop_the_worker = ["--policy", "max = 0", "--", "sh", "-c", "kill $PPID"];
    shell.run("work", &stop_the_worker).ok();
    assert_eq!(shell.run("stats", &["--json"]).json()["format"], 3);
}
