//! Starts the threads that talk to a store.

use std::thread::{Builder, JoinHandle};

use crate::Error;

pub(crate) fn for_io(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, Error> {
    let thread = Builder::new().name(name.into()).spawn(|| {
        #[cfg(all(unix, feature = "redis"))]
        leave_signals_to_other_threads();
        work();
    });
    thread.map_err(Error::no_thread)
}

/// A signal, such as the one for each child process that ends, may go to any thread. There it
/// fails a read from a socket that has a timeout, and the redis crate cannot take the read up again.
#[cfg(all(unix, feature = "redis"))]
fn leave_signals_to_other_threads() {
    use nix::sys::signal::{SigSet, Signal};

    let mut signals = SigSet::all();
    // These come from the thread's own faults.
    for fault in [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGFPE, Signal::SIGILL, Signal::SIGSYS] {
        signals.remove(fault);
    }
    let _ = signals.thread_block();
}
