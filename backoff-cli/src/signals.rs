//! Signals that this process is sent.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};

use crate::exit::{Outcome, Stop};

/// A signal's number. Those named here are the same on every Unix.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Signal(pub(crate) i32);

impl Signal {
    pub(crate) const HANG_UP: Self = Self(1);
    pub(crate) const INTERRUPT: Self = Self(2);
    pub(crate) const QUIT: Self = Self(3);
    pub(crate) const KILL: Self = Self(9);
    pub(crate) const BROKEN_PIPE: Self = Self(13);
    pub(crate) const TERMINATE: Self = Self(15);

    /// The status that a shell gives a command that this has ended.
    pub(crate) fn exit_status(self) -> u8 {
        (128 + self.0).try_into().unwrap_or(u8::MAX)
    }
}

type Stream = Box<dyn FnMut(&mut Context<'_>) -> Poll<Option<()>>>;

/// Signals that no longer end the process, once this is made.
pub(crate) struct Signals(Vec<(Signal, Stream)>);

impl Signals {
    /// SIGINT and SIGTERM, or Ctrl-C and Ctrl-Break.
    pub(crate) fn catch() -> Outcome<Self> {
        Self::catch_these([Signal::INTERRUPT, Signal::TERMINATE])
    }

    pub(crate) fn catch_these(signals: impl IntoIterator<Item = Signal>) -> Outcome<Self> {
        let streams = signals.into_iter().map(|signal| Ok((signal, stream(signal)?)));
        let failure = |error: io::Error| Stop::Failure(format!("cannot catch signals: {error}"));
        streams.collect::<Result<_, _>>().map(Self).map_err(failure)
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
