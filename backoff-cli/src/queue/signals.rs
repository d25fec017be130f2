//! Requests to stop.

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::exit::{Outcome, Stop};

/// SIGINT and SIGTERM, or Ctrl-C and Ctrl-Break. Once this is made they no longer end the process.
pub(super) struct Signals {
    #[cfg(unix)]
    streams: (Signal, Signal),
    #[cfg(windows)]
    streams: (tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak),
}

impl Signals {
    pub(super) fn catch() -> Outcome<Self> {
        #[cfg(unix)]
        let (first, second) = (signal(SignalKind::interrupt()), signal(SignalKind::terminate()));
        #[cfg(windows)]
        let (first, second) =
            (tokio::signal::windows::ctrl_c(), tokio::signal::windows::ctrl_break());
        let failure = |error| Stop::Failure(format!("cannot catch signals: {error}"));
        Ok(Self { streams: (first.map_err(failure)?, second.map_err(failure)?) })
    }

    pub(super) async fn next(&mut self) {
        tokio::select! {
            _ = self.streams.0.recv() => {}
            _ = self.streams.1.recv() => {}
        }
    }
}
