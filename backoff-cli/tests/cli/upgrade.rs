//! Format 1 beside the release that wrote it, and the upgrade to format 2.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs, thread};

use rusqlite::Connection;

use crate::server::Process;
use crate::shell::{Ran, Shell, eventually, finish};

#[derive(Clone, Copy, Debug)]
enum Release {
    Old,
    New,
}

/// One queue, and both releases of `backoff`.
struct Rollout {
    shell: Shell,
    url: String,
    queue: String,
}

impl Rollout {
    fn at(url: String) -> Self {
        let queue = format!("rollout-{}", UNIX_EPOCH.elapsed().unwrap().as_nanos());
        Self { shell: Shell::new(), url, queue }
    }

    fn command(&self, release: Release, verb: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(match release {
            Release::Old => env::var("RELEASED_BACKOFF").expect("RELEASED_BACKOFF"),
            Release::New => env!("CARGO_BIN_EXE_backoff").into(),
        });
        command.args(["queue", verb, &self.url, &self.queue]).args(arguments);
        command.current_dir(self.shell.path(""));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, release: Release, verb: &str, arguments: &[&str]) -> Ran {
        finish(self.command(release, verb, arguments).spawn().unwrap())
    }

    fn push(&self, release: Release, ids: impl Iterator<Item = u32>, options: &[&str]) -> Ran {
        let options = [&["--id-field", "id"], options].concat();
        let mut push = self.command(release, "push", &options).spawn().unwrap();
        let lines: String = ids.map(|id| format!("{{\"id\":{id},\"to\":{}}}\n", id % 3)).collect();
        let _ = push.stdin.take().unwrap().write_all(lines.as_bytes());
        finish(push)
    }

    /// A job succeeds at its second attempt, so most are begun by one worker and ended by another.
    fn worker(&self, release: Release) -> Process {
        let script = format!(
            "sleep 0.02; echo $BACKOFF_JOB_ID $BACKOFF_ATTEMPT {release:?} $(cat) >>log; \
             [ $BACKOFF_ATTEMPT -gt 1 ]"
        );
        let policy = r#"fixed(delay = "20ms"), max = 1"#;
        let options = ["--policy", policy, "--lease", "2s", "--concurrency", "4", "--until-empty"];
        let mut work =
            self.command(release, "work", &[&options[..], &["--", "sh", "-c", &script]].concat());
        let errors = fs::File::create(self.shell.path(&format!("{release:?}"))).unwrap();
        Process(work.stderr(errors).spawn().unwrap())
    }

    /// The jobs that have succeeded, with a release or with any.
    fn done(&self, by: &str) -> BTreeSet<u32> {
        let log = self.shell.read("log");
        let done = log.lines().filter_map(|line| {
            let [id, attempt, release, payload] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            assert!(payload.starts_with(&format!("{{\"id\":{id},")) && attempt < "3", "{line}");
            (attempt == "2" && release.contains(by)).then(|| id.parse().unwrap())
        });
        done.collect()
    }

    fn roll_out(&self) {
        use Release::{New, Old};
        // This one keeps the workers from finding the queue empty.
        self.push(Old, 9999..10_000, &["--delay", "1h"]).ok();
        let (mut old, mut new) = (self.worker(Old), self.worker(New));
        for (first, release) in [(0, Old), (25, New), (50, Old), (75, New)] {
            self.push(release, first..first + 25, &[]).ok();
        }
        self.push(New, 0..1, &["--key-field", "to"]).fails(1, "`backoff queue upgrade`");
        eventually(|| self.done("").len() == 100);
        assert!(!self.done("Old").is_empty() && !self.done("New").is_empty());

        self.push(New, 100..250, &[]).ok();
        self.push(Old, 250..400, &[]).ok();
        assert_eq!(self.run(New, "upgrade", &[]).ok().out, "upgraded to format 2\n");
        assert!(self.done("").len() < 400, "the upgrade was not under load");
        assert_eq!(old.0.wait().unwrap().code(), Some(1));
        assert!(self.shell.read("Old").contains("the queue is in format 2"));
        self.push(Old, 400..401, &[]).fails(1, "the queue is in format 2");
        self.run(Old, "cancel", &["9999"]).fails(1, "the queue is in format 2");

        self.push(New, 400..450, &["--key-field", "to"]).ok();
        self.run(New, "cancel", &["9999"]).ok();
        assert!(new.0.wait().unwrap().success());
        assert!(self.done("").into_iter().eq(0..450));
        assert_eq!(self.run(New, "stats", &["--json"]).json()["dead"], 0);
        assert!(self.run(New, "upgrade", &[]).ok().out.starts_with("nothing to upgrade"));
    }
}

#[test]
#[ignore = "needs the release: tests/with-servers released"]
fn two_releases_share_a_sqlite_queue_until_it_is_upgraded_under_load() {
    Rollout::at("sqlite://jobs.db".into()).roll_out();
}

#[test]
#[ignore = "needs the release and a server: tests/with-servers released redis"]
fn two_releases_share_a_redis_queue_until_it_is_upgraded_under_load() {
    Rollout::at(env::var("REDIS_URL").expect("REDIS_URL")).roll_out();
}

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
