//! Signals that this process is sent.

use std::future::poll_fn;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use crate::exit::{Outcome, Stop};

/// A signal's number. Those written out here are the same on every Unix.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Signal(pub(crate) i32);

impl Signal {
    pub(crate) const HANG_UP: Self = Self(1);
    pub(crate) const INTERRUPT: Self = Self(2);
    pub(crate) const QUIT: Self = Self(3);
    #[cfg(unix)]
    pub(crate) const KILL: Self = Self(9);
    pub(crate) const BROKEN_PIPE: Self = Self(13);
    pub(crate) const TERMINATE: Self = Self(15);
    #[cfg(unix)]
    pub(crate) const CONTINUE: Self = Self(signal_hook::consts::SIGCONT);

    /// The status that a shell gives a command that this has ended.
    pub(crate) fn exit_status(self) -> u8 {
        (128 + self.0).try_into().unwrap_or(u8::MAX)
    }
}

/// The signals that this process inherited as ignored.
static IGNORED: LazyLock<Vec<Signal>> = LazyLock::new(ignored);

type Stream = Box<dyn FnMut(&mut Context<'_>) -> Poll<Option<()>>>;

/// Signals that no longer end the process, once this is made.
pub(crate) struct Signals(Vec<(Signal, Stream)>);

impl Signals {
    /// SIGINT and SIGTERM, or Ctrl-C and Ctrl-Break.
    pub(crate) fn catch() -> Outcome<Self> {
        Self::catch_these([Signal::INTERRUPT, Signal::TERMINATE])
    }

    /// A signal that was inherited as ignored stays so: to catch it would undo `nohup`, or a script's `&`.
    pub(crate) fn catch_unless_ignored(signals: &[Signal]) -> Outcome<Self> {
        Self::catch_these(signals.iter().copied().filter(|signal| !IGNORED.contains(signal)))
    }

    /// The same, for a process that starts commands. After one of `stops`, it waits for no stalled
    /// reader of standard error.
    pub(crate) fn catch_as_parent(stops: &[Signal], others: &[Signal]) -> Outcome<Self> {
        #[cfg(unix)]
        {
            // While SIGCHLD is ignored, the system throws away the status of every child.
            let child = Signal(signal_hook::consts::SIGCHLD);
            if IGNORED.contains(&child) {
                Self::catch_these([child])?;
            }
            for stop in stops.iter().filter(|stop| !IGNORED.contains(stop)) {
                let is_hurried = crate::output::stderr::IS_HURRIED.clone();
                signal_hook::flag::register(stop.0, is_hurried).map_err(cannot_catch)?;
            }
        }
        Self::catch_unless_ignored(&[stops, others].concat())
    }

    fn catch_these(signals: impl IntoIterator<Item = Signal>) -> Outcome<Self> {
        let streams = signals.into_iter().map(|signal| Ok((signal, stream(signal)?)));
        streams.collect::<Result<_, _>>().map(Self).map_err(cannot_catch)
    }

    /// Has the handlers of `these`, if they are caught, store the signal's number in `note`.
    #[cfg(unix)]
    pub(crate) fn note_at_once(&self, these: &[Signal], note: &Arc<AtomicUsize>) -> Outcome {
        for (Signal(number), _) in self.0.iter().filter(|(signal, _)| these.contains(signal)) {
            signal_hook::flag::register_usize(*number, note.clone(), *number as usize)
                .map_err(cannot_catch)?;
        }
        Ok(())
    }

    /// Windows runs a handler in a new thread, which is no sooner.
    #[cfg(windows)]
    pub(crate) fn note_at_once(&self, _: &[Signal], _: &Arc<AtomicUsize>) -> Outcome {
        Ok(())
    }

    pub(crate) async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            let has_come = |(signal, stream): &mut (Signal, Stream)| {
                stream(context).is_ready().then_some(*signal)
            };
            self.0.iter_mut().find_map(has_come).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

fn cannot_catch(error: io::Error) -> Stop {
    Stop::Failure(format!("cannot catch signals: {error}"))
}

/// The signals that this process ignores.
#[cfg(target_os = "linux")]
fn ignored() -> Vec<Signal> {
    let status = procfs::process::Process::myself().and_then(|us| us.status());
    let mask = status.map_or(0, |status| status.sigign);
    (1..32).filter(|number| mask >> (number - 1) & 1 == 1).map(Signal).collect()
}

/// Which of SIGHUP, SIGINT and SIGQUIT this process ignores. Safe code cannot ask the system, but a shell
/// shows it, since it may not trap a signal that it inherited as ignored.
#[cfg(all(unix, not(target_os = "linux")))]
fn ignored() -> Vec<Signal> {
    let asked = [Signal::HANG_UP, Signal::INTERRUPT, Signal::QUIT];
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", "for n in 1 2 3; do trap \"echo $n\" $n; kill -$n $$; done"]);
    // The shell's own status must not be thrown away.
    let child = Signal(signal_hook::consts::SIGCHLD);
    let Ok(trapped) = stream(child).and_then(|_| shell.output()) else { return Vec::new() };
    let trapped = String::from_utf8_lossy(&trapped.stdout);
    asked.into_iter().filter(|signal| !trapped.contains(&signal.0.to_string())).collect()
}

#[cfg(windows)]
fn ignored() -> Vec<Signal> {
    Vec::new()
}

#[cfg(unix)]
fn stream(signal: Signal) -> io::Result<Stream> {
    let mut stream = tokio::signal::unix::signal(signal.0.into())?;
    Ok(Box::new(move |context| stream.poll_recv(context)))
}

#[cfg(windows)]
fn stream(signal: Signal) -> io::Result<Stream> {
    use tokio::signal::windows::{ctrl_break, ctrl_c};

    Ok(match signal {
        Signal::INTERRUPT => {
            let mut stream = ctrl_c()?;
            Box::new(move |context| stream.poll_recv(context))
        }
        Signal::TERMINATE => {
            let mut stream = ctrl_break()?;
            Box::new(move |context| stream.poll_recv(context))
        }
        _ => Box::new(|_| Poll::Pending),
    })
}
