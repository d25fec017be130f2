//! A child process that does not outlive its test.

use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::NamedTempFile;

use crate::eventually;

/// A child, which is killed when this is dropped. If the test fails, its last output is shown.
#[derive(Debug)]
pub struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    /// Starts `command`, keeping its standard output and error.
    pub fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let sink = || output.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), output }
    }

    /// What it has written so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path()).unwrap_or_default()).into_owned()
    }

    /// Whether it has yet to end.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for it to end.
    pub async fn ended(&mut self) -> ExitStatus {
        eventually("a process to end", async || !self.is_running()).await;
        self.child.wait().unwrap()
    }

    /// Waits for it to end well, and gives its output.
    pub async fn succeeded(&mut self) -> String {
        let status = self.ended().await;
        assert!(status.success(), "{status}");
        self.output()
    }

    /// Sends SIGINT, as Ctrl-C does.
    pub fn interrupt(&self) {
        let kill = format!("kill -INT {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Sends SIGKILL, and waits until it has gone.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(10)..].join("\n");
            eprintln!("-- process {} last wrote:\n{tail}", self.child.id());
        }
    }
}
