//! A scratch folder with a queue in it, and ways to run the binary there.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) struct Shell {
    folder: tempfile::TempDir,
    pub(crate) url: String,
    pub(crate) name: String,
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Shell {
    pub(crate) fn new() -> Self {
        heed_signals();
        Self {
            folder: tempfile::tempdir().unwrap(),
            url: "sqlite://jobs.db".into(),
            name: "mail".into(),
        }
    }

    /// With a queue of its own in the shared Redis.
    pub(crate) fn on_redis() -> Self {
        let (url, name) =
            (std::env::var("REDIS_URL").expect("REDIS_URL"), uuid::Uuid::new_v4().to_string());
        Self { url, name, ..Self::new() }
    }

    /// The same in PostgreSQL.
    pub(crate) fn on_postgres() -> Self {
        let url = std::env::var("POSTGRES_URL").expect("POSTGRES_URL");
        Self { url, name: uuid::Uuid::new_v4().to_string(), ..Self::new() }
    }

    /// With the queue that the release stored.
    pub(crate) fn in_format_1() -> Self {
        let (shell, stored) =
            (Self::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/stored/format-1/jobs.db"));
        fs::write(shell.path("jobs.db"), fs::read(stored).unwrap()).unwrap();
        shell
    }

    /// Pushes a job for each id, with this key.
    pub(crate) fn push_keyed(
        &self,
        key: &str,
        ids: impl IntoIterator<Item: ToString>,
        options: &[&str],
    ) {
        let lines = ids
            .into_iter()
            .map(|id| format!("{}\n", serde_json::json!({ "id": id.to_string(), "to": key })));
        let options = [&["--id-field", "id", "--key-field", "to"], options].concat();
        self.file("push", &options, lines.collect::<String>()).ok();
    }

    /// The ids that `jobs` lists.
    pub(crate) fn ids(&self, options: &[&str]) -> Vec<String> {
        self.run("jobs", &[&["--ids"], options].concat())
            .ok()
            .out
            .lines()
            .map(String::from)
            .collect()
    }

    pub(crate) fn with_jobs(lines: &str) -> Self {
        let shell = Self::new();
        shell.file("push", &[], lines).ok();
        shell
    }

    /// A folder with this text in `backoff.toml`.
    pub(crate) fn with_config(text: impl AsRef<[u8]>) -> Self {
        let shell = Self::new();
        fs::write(shell.path("backoff.toml"), text).unwrap();
        shell
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn backoff(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_backoff"));
        command.args(arguments).current_dir(&self.folder);
        command
            .env_remove("BACKOFF_ENV")
            .env_remove("CLICOLOR_FORCE")
            .env_remove("BACKOFF_SERVE_TOKEN");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// A line as a user types it in this folder, with `backoff` on the path.
    pub(crate) fn typed(&self, line: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_backoff")).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.args(["-o", "pipefail", "-c", line]).current_dir(&self.folder);
        bash.env("PATH", path).env("NO_COLOR", "1").env_remove("BACKOFF_ENV");
        bash.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        bash
    }

    /// Runs `backoff` to its end.
    pub(crate) fn ran(&self, arguments: &[&str]) -> Ran {
        finish(self.backoff(arguments).spawn().unwrap())
    }

    pub(crate) fn queue(&self, verb: &str, arguments: &[&str]) -> Command {
        self.backoff(&[&["queue", verb, &self.url, &self.name], arguments].concat())
    }

    pub(crate) fn start(&self, verb: &str, arguments: &[&str]) -> Child {
        self.queue(verb, arguments).spawn().unwrap()
    }

    pub(crate) fn run(&self, verb: &str, arguments: &[&str]) -> Ran {
        self.pipe(verb, arguments, "")
    }

    pub(crate) fn pipe(&self, verb: &str, arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.start(verb, arguments);
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        finish(child)
    }

    pub(crate) fn file(&self, verb: &str, arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
        fs::write(self.path("input"), input).unwrap();
        let input = File::open(self.path("input")).unwrap();
        finish(self.queue(verb, arguments).stdin(input).spawn().unwrap())
    }

    /// Works the queue until it is empty. The status must say whether that made dead letters.
    #[track_caller]
    pub(crate) fn drain(&self, policy: &str, script: &str) -> Ran {
        let ran =
            self.run("work", &["--policy", policy, "--until-empty", "--", "sh", "-c", script]);
        match ran.err.matches(" is a dead letter after ").count() {
            0 => ran.ok(),
            dead => ran.fails(1, &format!("this run made {dead} dead letter")),
        }
    }

    /// Waiting, running and dead.
    pub(crate) fn stats(&self) -> [u64; 3] {
        let stats = self.run("stats", &["--json"]).json();
        ["waiting", "running", "dead"].map(|key| stats[key].as_u64().unwrap())
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, message: &str) -> Self {
        assert!(self.code == Some(code) && self.err.contains(message), "{self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok().out).unwrap()
    }
}

/// Tests that run in a script's background inherit these signals as ignored, and `backoff` would
/// too. A signal that has a handler here is at its default in a child.
fn heed_signals() {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT};

    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        for signal in [SIGHUP, SIGINT, SIGQUIT] {
            let always = std::sync::Arc::new(true.into());
            signal_hook::flag::register_conditional_default(signal, always).unwrap();
        }
    });
}

pub(crate) fn finish(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { code: output.status.code(), out, err }
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(20), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}
