//! Finds and starts the user's program, as `env` would.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::{env, io};

use tokio::process::{Child, Command};

use crate::exit::{Outcome, Stop};

/// Where the C library looks when PATH is unset.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

pub(crate) struct Program {
    pub(crate) name: OsString,
    arguments: Vec<OsString>,
}

impl Program {
    /// Looks the program up now, so that a typo shows before the first attempt does.
    pub(crate) fn find(words: &[OsString]) -> Outcome<Self> {
        let mut words = words.iter().cloned();
        let name = words.next().unwrap_or_default();
        if locate(&name).is_none() {
            let stop = Stop::Failure(format!("cannot run {name:?}: no such executable file"));
            return Err(match name.to_string_lossy().contains(' ') {
                true => stop.note("no shell reads COMMAND; for one, write `-- sh -c '…'`"),
                false => stop,
            });
        }
        Ok(Self { name, arguments: words.collect() })
    }

    pub(super) fn spawn(
        &self,
        prepare: impl Fn(&mut Command) -> io::Result<()>,
    ) -> io::Result<Child> {
        let spawn = |command: &mut Command| {
            prepare(command.args(&self.arguments))?;
            command.spawn()
        };
        let spawned = spawn(&mut Command::new(&self.name));
        // A script with no `#!` is the shell's to run.
        #[cfg(unix)]
        if let Err(error) = &spawned
            && rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::NOEXEC)
            && let Some(script) = locate(&self.name).filter(|path| is_text(path))
        {
            return spawn(Command::new("/bin/sh").arg(script));
        }
        spawned
    }
}

fn locate(name: &OsStr) -> Option<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    // An empty entry means the current folder.
    let folders = env::split_paths(&folders).map(|folder| PathBuf::from(".").join(folder));
    let here = env::current_dir().unwrap_or_else(|_| ".".into());
    which::which_in(name, env::join_paths(folders).ok(), here).ok()
}

/// A program for another processor is refused with the same error as such a script. A shell would
/// fail on that with an ordinary status, and every job would be blamed in turn.
#[cfg(unix)]
fn is_text(path: &std::path::Path) -> bool {
    let mut start = [0; 128];
    let read = std::fs::File::open(path).and_then(|mut file| io::Read::read(&mut file, &mut start));
    read.is_ok_and(|length| {
        start[..length].iter().take_while(|&&byte| byte != b'\n').all(|&byte| byte != 0)
    })
}
