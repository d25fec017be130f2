//! Changes the environment: at once if that can be done from memory, and then with what was just saved.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use super::settle::INTERVAL;
use super::settle::Settle;
use super::shared::{Shared, State};
use crate::document::Document;
use crate::lock::lock;
use crate::source::Reading;
use crate::{Error, Installed};

/// A switch that has taken effect waits this long for the disk, and parses a file of up to this size.
const GLANCE: Duration = Duration::from_millis(50);
const GLANCE_BYTES: usize = 64 << 10;

impl Shared {
    /// It reports each install itself.
    pub(super) fn switch(&self, environment: Option<&str>) -> Result<Installed, Error> {
        let mut state = lock(&self.state);
        let switched = self.switch_from_memory(&mut state, environment);
        let known = Arc::clone(&state.document);
        drop(state);
        match switched {
            _ if !self.loader.source.can_change() => self.report(switched),
            Ok(_) => {
                let switched = self.report(switched)?;
                let caught_up = self.catch_up(&known).map(|installed| self.report(Ok(installed)));
                let latest = caught_up.unwrap_or_else(|| Ok(self.installed()))?;
                Ok(if latest.chosen() == switched.chosen() { latest } else { switched })
            }
            Err(_) => self.report(self.switch_from_disk(&known, environment)),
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
        let unseen = self.unseen_document(known, || Some((self.read)(Duration::ZERO)));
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
    fn catch_up(&self, known: &Arc<Document>) -> Option<Installed> {
        let document = self.unseen_document(known, || self.glance()).ok()??;
        // There may have been another switch since.
        let (mut state, latest) = (lock(&self.state), self.installed());
        self.install_unseen(&mut state, known, &document, latest.chosen())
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
        thread::Builder::new().spawn(move || sender.send(read(Duration::ZERO)).ok()).ok()?;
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
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::Loader;

    /// Only a failing test waits this long.
    const PATIENCE: Duration = Duration::from_secs(30);

    #[test]
    fn a_switch_takes_effect_while_the_disk_hangs_and_outlasts_what_is_then_read() {
        let _registry = crate::loader::tests::registry();
        let text = |max| format!("policies.'shop.pay'.max = {max}\nenv.incident.all.cap = '1s'");
        let disk = Arc::new(Mutex::new(()));
        let (hang, (reading, has_begun)) = (lock(&disk), mpsc::channel());
        let (slow_disk, loader) = (Arc::clone(&disk), Loader::new("backoff.toml").no_environment());
        let read = move |_| {
            let _ = reading.send(());
            drop(lock(&slow_disk));
            Ok(text(2).into())
        };
        let shared =
            Arc::new(Shared::install_first(loader, Ok(text(1).into()), Arc::new(read)).unwrap());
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
