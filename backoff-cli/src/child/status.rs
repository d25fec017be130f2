//! How a command ended.

use std::fmt;
use std::process::ExitStatus;

use crate::signals::Signal;

#[derive(Clone, Copy)]
pub(crate) struct Status(pub(super) ExitStatus);

impl Status {
    pub(crate) fn is_success(self) -> bool {
        self.0.success()
    }

    /// The signal that ended it, if one did.
    pub(crate) fn signal(self) -> Option<Signal> {
        #[cfg(unix)]
        return std::os::unix::process::ExitStatusExt::signal(&self.0).map(Signal);
        #[cfg(not(unix))]
        None
    }

    /// The number that a shell would give.
    pub(crate) fn number(self) -> u8 {
        let own = self.0.code().map(|code| code.try_into().unwrap_or(u8::MAX));
        own.or(self.signal().map(Signal::exit_status)).unwrap_or(u8::MAX)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.code() {
            Some(code) => write!(f, "exit status {code}"),
            None => self.0.fmt(f),
        }
    }
}
