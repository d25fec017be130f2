//! The folder in which a reader tries the manual's programs.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use backoff_tests::{Process, eventually};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_manual-program");

pub(crate) struct Reader(tempfile::TempDir);

impl Reader {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn add_to_policies(&self, text: &str) {
        let file = OpenOptions::new().create(true).append(true).open(self.path("backoff.toml"));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub(crate) fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub(crate) fn start(&self, program: &str, variables: &[(&str, &str)]) -> Process {
        let mut command = Command::new(PROGRAM);
        command.arg(program).current_dir(&self.0).env("NO_COLOR", "1");
        Process::start(command.env_remove("BACKOFF_ENV").envs(variables.iter().copied()))
    }
}

pub(crate) async fn prints(process: &mut Process, text: &str) {
    eventually(text, async || !process.is_running() || process.output().contains(text)).await;
    assert!(process.output().contains(text), "it ended without printing {text:?}");
}
