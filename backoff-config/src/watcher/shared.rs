//! What a watcher and its thread both do: take in new contents, and change the environment.
//!
//! Nothing that a switch or a question needs is locked while the file is read or parsed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use backoff_core::__private::config::warn;

use super::INTERVAL;
use super::settle::Settle;
use crate::document::Document;
use crate::installed::log;
use crate::source::Reading;
use crate::variables::Variables;
use crate::{Error, Installed, Loader};

/// A switch that has taken effect waits this long for the disk, and parses a file of up to this size.
const GLANCE: Duration = Duration::from_millis(50);
const GLANCE_BYTES: usize = 64 << 10;

type Read = Arc<dyn Fn() -> Reading + Send + Sync>;

/// The locks are taken in the order of these fields.
pub(super) struct Shared {
    pub(super) loader: Loader,
    variables: Variables,
    read: Read,
    /// Held by a poll or a reload from reading to installing, so that older contents never replace newer.
    reader: Mutex<()>,
    /// Held while installing.
    state: Mutex<State>,
    installed: Mutex<Installed>,
}

struct State {
    /// The contents that are installed.
    document: Arc<Document>,
    /// Later contents, which are valid but could not be installed in the chosen environment.
    refused: Option<Arc<Document>>,
    settle: Settle<Reading>,
    stopped: bool,
}

impl Shared {
    pub(super) fn install_first(loader: Loader, read: Read) -> Result<Self, Error> {
        let (installed, document, variables) = loader.install_first()?;
        let settle = Settle::new(Ok(Arc::clone(document.text())));
        let state = State { document: Arc::new(document), refused: None, settle, stopped: false };
        let (state, installed) = (Mutex::new(state), Mutex::new(installed));
        Ok(Self { loader, variables, read, reader: Mutex::new(()), state, installed })
    }

    pub(super) fn installed(&self) -> Installed {
        lock(&self.installed).clone()
    }

    pub(super) fn stop(&self) {
        lock(&self.state).stopped = true;
    }

    pub(super) fn poll(&self) -> Option<Result<Installed, Error>> {
        let _reader = lock(&self.reader);
        let reading = (self.read)();
        let reading = lock(&self.state).settle.observe(reading)?;
        self.refresh(reading)
    }

    pub(super) fn reload(&self) -> Result<Installed, Error> {
        let _reader = lock(&self.reader);
        let reading = (self.read)();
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
        Some(parsed.map(Arc::new).and_then(|document| {
            state.refused = Some(Arc::clone(&document));
            self.install(&mut state, document, self.installed().chosen())
        }))
    }

    pub(super) fn switch(&self, environment: Option<&str>) -> Result<Installed, Error> {
        let mut state = lock(&self.state);
        let switched = self.switch_from_memory(&mut state, environment);
        let known = Arc::clone(&state.document);
        drop(state);
        match switched {
            _ if !self.loader.source.can_change() => switched,
            Ok(switched) => Ok(self.catch_up(&known, switched)),
            Err(_) => self.switch_from_disk(&known, environment),
        }
    }

    fn switch_from_memory(
        &self,
        state: &mut State,
        environment: Option<&str>,
    ) -> Result<Installed, Error> {
        let later =
            state.refused.clone().and_then(|later| self.install(state, later, environment).ok());
        later.map_or_else(|| self.install(state, Arc::clone(&state.document), environment), Ok)
    }

    /// For an environment that may have been declared a moment ago.
    fn switch_from_disk(
        &self,
        known: &Arc<Document>,
        environment: Option<&str>,
    ) -> Result<Installed, Error> {
        let unseen = self.unseen_document(known, || Some((self.read)()));
        let mut state = lock(&self.state);
        if let Ok(Some(document)) = &unseen
            && let Some(installed) = self.install_unseen(&mut state, known, document, environment)
        {
            return Ok(installed);
        }
        // The thread may have got there first. A broken file is its to report, unless it may be why
        // this fails.
        self.switch_from_memory(&mut state, environment).map_err(|error| match unseen {
            Err(broken) => broken.followed_by(error),
            Ok(_) => error,
        })
    }

    /// Follows a switch with contents that were saved just before it, if that is quick.
    fn catch_up(&self, known: &Arc<Document>, switched: Installed) -> Installed {
        let unseen = self.unseen_document(known, || self.glance());
        let Ok(Some(document)) = unseen else { return switched };
        let (mut state, latest) = (lock(&self.state), self.installed());
        // A later switch must not be undone.
        if latest.chosen() != switched.chosen() {
            return switched;
        }
        self.install_unseen(&mut state, known, &document, latest.chosen()).unwrap_or(latest)
    }

    /// What is on disk, unless that is `known`, is still changing, or `read` gives up.
    fn unseen_document(
        &self,
        known: &Document,
        read: impl Fn() -> Option<Reading>,
    ) -> Result<Option<Arc<Document>>, Error> {
        let Some(text) = read().transpose()?.filter(|text| text != known.text()) else {
            return Ok(None);
        };
        // Only valid contents can be mistaken for a whole file, so only they need the wait.
        let document = self.loader.parse(Arc::clone(&text), &self.variables)?;
        thread::sleep(INTERVAL);
        Ok((read() == Some(Ok(text))).then(|| Arc::new(document)))
    }

    /// Reads the file, if it is small and the disk is quick.
    fn glance(&self) -> Option<Reading> {
        let ((sender, receiver), read) = (mpsc::channel(), Arc::clone(&self.read));
        thread::Builder::new().spawn(move || sender.send(read()).ok()).ok()?;
        let reading = receiver.recv_timeout(GLANCE).ok()?;
        reading.as_ref().is_ok_and(|text| text.len() <= GLANCE_BYTES).then_some(reading)
    }

    /// Installs what a switch has read, unless `known` has been replaced by what may be newer.
    fn install_unseen(
        &self,
        state: &mut State,
        known: &Arc<Document>,
        document: &Arc<Document>,
        environment: Option<&str>,
    ) -> Option<Installed> {
        if !Arc::ptr_eq(known, &state.document) {
            return None;
        }
        let installed = self.install(state, Arc::clone(document), environment).ok()?;
        (state.settle, state.refused) = (Settle::new(Ok(Arc::clone(document.text()))), None);
        Some(installed)
    }

    fn install(
        &self,
        state: &mut State,
        document: Arc<Document>,
        environment: Option<&str>,
    ) -> Result<Installed, Error> {
        let environment = document.find_environment(environment, None)?;
        let installed = Installed::install(&document, environment, self.loader.options)?;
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

/// Each field is whole at every point where a panic can happen, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only a failing test waits this long.
    const PATIENCE: Duration = Duration::from_secs(30);

    #[test]
    fn a_switch_takes_effect_while_the_disk_hangs_and_outlasts_what_is_then_read() {
        let _registry = crate::loader::tests::registry();
        let text = |max| format!("policies.'shop.pay'.max = {max}\nenv.incident.all.cap = '1s'");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text(1)).unwrap();

        let disk = Arc::new(Mutex::new(()));
        let (hang, (reading, has_begun)) = (lock(&disk), mpsc::channel());
        let (slow_disk, loader) = (Arc::clone(&disk), Loader::new(file.path()).no_environment());
        let read = move || {
            let _ = reading.send(());
            drop(lock(&slow_disk));
            Ok(text(2).into())
        };
        let shared = Arc::new(Shared::install_first(loader, Arc::new(read)).unwrap());
        let [reloader, switcher] = [(); 2].map(|()| Arc::clone(&shared));
        let reloaded = thread::spawn(move || reloader.reload());
        has_begun.recv_timeout(PATIENCE).unwrap();

        let (sender, switched) = mpsc::channel();
        thread::spawn(move || {
            sender.send((switcher.switch(Some("incident")), switcher.installed()))
        });
        let (outcome, record) = switched.recv_timeout(PATIENCE).unwrap();
        assert_eq!([outcome.unwrap().environment(), record.environment()], [Some("incident"); 2]);
        let in_force = || backoff_core::installed("shop.pay").map(|p| (p.max(), p.cap())).unwrap();
        assert_eq!(in_force(), (Some(1), Some(Duration::from_secs(1))));

        drop(hang);
        assert_eq!(reloaded.join().unwrap().unwrap().environment(), Some("incident"));
        assert_eq!(in_force(), (Some(2), Some(Duration::from_secs(1))));
    }
}
