//! A second process of this program, which ends the running commands if the first is killed.
//!
//! It is told of each command on its standard input, and the end of that input means that its
//! parent has died. The kernel's own signal for a parent's death would reach only the command,
//! and leave the rest of a script running.

use std::collections::HashMap;
use std::io::{self, PipeWriter, Write};
use std::process::{Child, Command, ExitCode, Stdio};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::tree::{GRACE, Tree};
use crate::output::{self, Level};

/// The argument that makes this program a watchdog.
pub(crate) const ARGUMENT: &str = "--watchdog-of-commands";
/// A process shows no environment, and so no mark, while its program is being loaded.
const TIME_TO_LOAD: Duration = Duration::from_millis(50);

/// The parent's side. Dropping it dismisses the watchdog.
pub(crate) struct Watchdog(Option<(Child, PipeWriter)>);

#[derive(Serialize, Deserialize)]
enum Order {
    Grace(Duration),
    Watch(Tree),
    Forget(String),
    CloseInput,
}

impl Watchdog {
    /// It holds `input`, the pipe to a command's standard input, open until [`Self::close_input`].
    /// So the death of this process never looks to the command like the end of its input.
    pub(crate) fn start(input: Option<PipeWriter>) -> Self {
        let warn = |error: &io::Error| {
            let warning = format!("the command will run on if `backoff` is killed: {error}");
            output::tell(Level::Warning, &warning);
        };
        // Windows could not close the pipe on an order.
        Self(spawn(input.filter(|_| cfg!(unix))).inspect_err(warn).ok())
    }

    /// Shortens the time that commands have after SIGTERM.
    pub(crate) fn limit_grace(&self, most: Duration) {
        self.send(&Order::Grace(most.min(GRACE)));
    }

    pub(crate) fn close_input(&self) {
        self.send(&Order::CloseInput);
    }

    pub(super) fn watch(&self, tree: &Tree) {
        self.send(&Order::Watch(tree.clone()));
    }

    pub(super) fn forget(&self, tree: &Tree) {
        self.send(&Order::Forget(tree.mark.clone()));
    }

    fn send(&self, order: &Order) {
        if let (Some((_, orders)), Ok(order)) = (&self.0, serde_json::to_string(order)) {
            // One short write to a pipe is never mixed with another thread's.
            let _ = { orders }.write_all((order + "\n").as_bytes());
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some((process, _)) = &mut self.0 {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

fn spawn(input: Option<PipeWriter>) -> io::Result<(Child, PipeWriter)> {
    // This path holds when an upgrade has replaced the file. It also gives the process another
    // name, so that `killall backoff` spares it.
    let program = match cfg!(target_os = "linux") {
        true => "/proc/self/exe".into(),
        false => std::env::current_exe()?,
    };
    let (reader, orders) = io::pipe()?;
    let mut command = Command::new(program);
    command.arg(ARGUMENT).stdin(reader).stdout(input.map_or(Stdio::null(), Stdio::from));
    // A signal to the whole of our group must not end it too.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(
        &mut command,
        super::tree::CREATE_NEW_PROCESS_GROUP,
    );
    Ok((command.spawn()?, orders))
}

/// The watchdog's side.
pub(crate) fn main() -> ExitCode {
    let (mut trees, mut grace) = (HashMap::new(), GRACE);
    for line in io::stdin().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Order::Grace(shorter)) => grace = shorter,
            Ok(Order::Watch(tree)) => drop(trees.insert(tree.mark.clone(), tree)),
            Ok(Order::Forget(mark)) => drop(trees.remove(&mark)),
            Ok(Order::CloseInput) => {
                #[cfg(unix)]
                let _ = rustix::stdio::dup2_stdout(io::stdin());
            }
            Err(_) => return ExitCode::FAILURE,
        }
    }
    if trees.values().any(|tree| tree.root.is_none()) {
        thread::sleep(TIME_TO_LOAD);
    }
    thread::scope(|scope| {
        for tree in trees.values() {
            scope.spawn(|| tree.end(grace, || ()));
        }
    });
    ExitCode::SUCCESS
}
