//! What a watcher and its thread share, and how they take in new contents.
//!
//! Nothing that a switch or a question needs is locked while the file is read or parsed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backoff_core::__private::config::warn;

use super::seat::Seat;
use super::settle::Settle;
use crate::document::Document;
use crate::installed::log;
use crate::lock::lock;
use crate::source::{PATIENCE, Reading};
use crate::variables::Variables;
use crate::{Error, Installed, Loader};

/// Reads the source, and waits at most this long for a writer to finish.
type Read = Arc<dyn Fn(Duration) -> Reading + Send + Sync>;

/// The locks are taken in the order of these fields.
pub(super) struct Shared {
    pub(super) loader: Loader,
    pub(super) variables: Variables,
    pub(super) read: Read,
    /// Held by a poll or a reload from reading to installing, so that older contents never replace newer.
    reader: Mutex<()>,
    /// Held while installing.
    pub(super) state: Mutex<State>,
    seat: Seat,
    installed: Mutex<Installed>,
}

pub(super) struct State {
    /// The contents that are installed.
    pub(super) document: Arc<Document>,
    /// The latest contents, if they are valid but could not be installed in the chosen environment.
    pub(super) refused: Option<Arc<Document>>,
    pub(super) settle: Settle<Reading>,
    stopped: bool,
}

impl Shared {
    pub(super) fn install_first(loader: Loader, first: Reading, read: Read) -> Result<Self, Error> {
        let (seat, (installed, document, variables)) =
            Seat::take(&loader.source.name, || loader.install_first(first))?;
        let settle = Settle::new(Ok(Arc::clone(document.text())));
        let state = State { document: Arc::new(document), refused: None, settle, stopped: false };
        let (state, installed) = (Mutex::new(state), Mutex::new(installed));
        Ok(Self { loader, variables, read, reader: Mutex::new(()), state, seat, installed })
    }

    pub(super) fn installed(&self) -> Installed {
        lock(&self.installed).clone()
    }

    pub(super) fn stop(&self) {
        lock(&self.state).stopped = true;
        self.seat.leave();
    }

    pub(super) fn poll(&self) -> Option<Result<Installed, Error>> {
        let _reader = lock(&self.reader);
        let reading = (self.read)(Duration::ZERO);
        let reading = lock(&self.state).settle.observe(reading)?;
        self.refresh(reading)
    }

    pub(super) fn reload(&self) -> Result<Installed, Error> {
        let _reader = lock(&self.reader);
        let reading = (self.read)(PATIENCE);
        lock(&self.state).settle = Settle::new(reading.clone());
        self.refresh(reading).unwrap_or_else(|| Ok(self.installed()))
    }

    /// Installs new contents in the chosen environment, unless a switch has installed others since.
    fn refresh(&self, reading: Reading) -> Option<Result<Installed, Error>> {
        let parsed = reading.clone().and_then(|text| self.loader.parse(text, &self.variables));
        let mut state = lock(&self.state);
        if state.stopped || !state.settle.has_handled(&reading) {
            return None;
        }
        let parsed = parsed.map(Arc::new);
        state.refused = parsed.clone().ok();
        Some(
            parsed
                .and_then(|document| self.install(&mut state, document, self.installed().chosen())),
        )
    }

    pub(super) fn install(
        &self,
        state: &mut State,
        document: Arc<Document>,
        environment: Option<&str>,
    ) -> Result<Installed, Error> {
        let environment = document.find_environment(environment, None)?;
        let installed = self
            .seat
            .while_latest(|| Installed::install(&document, environment, self.loader.options))?;
        state.refused.take_if(|refused| Arc::ptr_eq(refused, &document));
        state.document = document;
        // The old record is dropped after the lock, since it may hold many policies.
        let _old = std::mem::replace(&mut *lock(&self.installed), installed.clone());
        Ok(installed)
    }

    /// Nothing may be locked, since a callback may use the watcher.
    pub(super) fn report(&self, outcome: Result<Installed, Error>) -> Result<Installed, Error> {
        log(&self.loader.source.name, outcome.as_ref());
        for callback in &self.loader.callbacks {
            if catch_unwind(AssertUnwindSafe(|| callback(outcome.as_ref()))).is_err() {
                warn(&"an `on_reload` callback panicked; the watching goes on");
            }
        }
        outcome
    }
}
