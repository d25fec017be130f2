//! Passes this process's signals on to the attempt that is running.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::watch;

use crate::child::{Group, Recipient};
use crate::exit::Outcome;
use crate::signals::{Signal, Signals};

/// These also mean that no attempt is to follow.
const STOPS: [Signal; 4] = [Signal::INTERRUPT, Signal::TERMINATE, Signal::QUIT, Signal::HANG_UP];

#[derive(Default)]
pub(super) struct Relay {
    recipient: Cell<Option<Recipient>>,
    stop: watch::Sender<Option<Signal>>,
    /// The handler's own note of a stop, or 0. Ctrl-C reaches the command too, whose end may be
    /// seen before the runtime has told of the signal.
    caught: Arc<AtomicUsize>,
}

/// Keeps an attempt as the one to be signalled, until it is dropped.
pub(super) struct Attached<'a>(&'a Relay);

impl Relay {
    pub(super) fn catch(&self) -> Outcome<Signals> {
        #[cfg(unix)]
        let others = [signal_hook::consts::SIGUSR1, signal_hook::consts::SIGUSR2].map(Signal);
        #[cfg(windows)]
        let others = [];
        let signals = Signals::catch_as_parent(&STOPS, &others)?;
        signals.note_at_once(&STOPS, &self.caught)?;
        Ok(signals)
    }

    pub(super) fn attach(&self, recipient: Option<Recipient>) -> Attached<'_> {
        self.recipient.set(recipient);
        Attached(self)
    }

    pub(super) fn pass_on(&self, signal: Signal) {
        let is_stop = STOPS.contains(&signal);
        match self.recipient.get() {
            None => {}
            // It would end the helpers of a command that expects it, since they do not.
            Some(recipient) if !is_stop => recipient.alone().send(signal),
            // A terminal sends these to the whole of our group, and some programs take a second as an
            // order to quit without tidying up.
            Some(Recipient { group: Group::Ours, .. })
                if [Signal::INTERRUPT, Signal::QUIT].contains(&signal) => {}
            Some(recipient) => {
                recipient.send(signal);
                // One that has tried to read the terminal from its own group is stopped, and heeds nothing.
                #[cfg(unix)]
                recipient.send(Signal::CONTINUE);
            }
        }
        if is_stop {
            self.stop.send_replace(Some(signal));
        }
    }

    /// The signal that has asked for no more attempts, if one has.
    pub(super) fn stop(&self) -> Option<Signal> {
        let caught = self.caught.load(Ordering::SeqCst).try_into().ok();
        caught.filter(|&number| number != 0).map(Signal).or(*self.stop.borrow())
    }

    pub(super) async fn next_stop(&self) {
        let _ = self.stop.subscribe().changed().await;
    }

    pub(super) async fn stopped(&self) {
        let _ = self.stop.subscribe().wait_for(Option::is_some).await;
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        self.0.recipient.set(None);
    }
}

/// Ends this process as SIGINT would have. A shell goes on with its script after a command that merely
/// exits with 130, since that command seems to have dealt with the Ctrl-C.
pub(super) fn die_of_interrupt() {
    crate::output::stderr::flush();
    #[cfg(unix)]
    let _ = signal_hook::low_level::emulate_default_handler(Signal::INTERRUPT.0);
}

/// Whether this process's group is the one that its terminal serves.
pub(super) fn is_in_foreground() -> bool {
    #[cfg(unix)]
    return std::fs::File::open("/dev/tty").is_ok_and(|terminal| {
        rustix::termios::tcgetpgrp(terminal) == Ok(rustix::process::getpgrp())
    });
    #[cfg(not(unix))]
    true
}
