//! The upgrade from format 1 to format 2.

use std::time::Duration;
use std::{fs, thread};

use rusqlite::Connection;

use crate::shell::Shell;

#[test]
fn an_upgrade_that_is_killed_at_any_point_leaves_one_whole_format_or_the_other() {
    let shell = Shell::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/stored/format-1/jobs.db");
    fs::write(shell.path("jobs.db"), fs::read(fixture).unwrap()).unwrap();
    shell.file("push", &["--attempts", "2"], "1\n".repeat(100_000)).ok();
    let look = || {
        let database = Connection::open(shell.path("jobs.db")).unwrap();
        let ask = |sql| database.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap();
        let jobs = ask(
            "SELECT group_concat(format('%s %s %s %s %s %s', id, visible_at, token, lost, state, payload)) \
             FROM (SELECT * FROM jobs ORDER BY rowid)",
        );
        let shape =
            ask("SELECT format('%d: %d', user_version, (SELECT count(*) FROM sqlite_master)) \
             FROM pragma_user_version");
        (jobs, shape)
    };

    let ((jobs, format_1), mut kills) = (look(), 0);
    let format_2 = loop {
        let mut upgrade = shell.backoff(&["queue", "upgrade", "sqlite://jobs.db"]).spawn().unwrap();
        thread::sleep(Duration::from_millis(2).mul_f64(1.5f64.powi(kills)));
        upgrade.kill().unwrap();
        upgrade.wait().unwrap();
        let (left, shape) = look();
        assert!(left == jobs, "the jobs have changed");
        if shape != format_1 {
            break shape;
        }
        kills += 1;
        assert!(kills < 28, "it never finished");
    };
    assert!(kills > 0 && format_1.starts_with("1:"));
    assert_eq!(shell.stats(), [100_005, 0, 1]);

    fs::remove_file(shell.path("jobs.db")).unwrap();
    shell.pipe("push", &[], "1").ok();
    assert_eq!(look().1, format_2);
}
