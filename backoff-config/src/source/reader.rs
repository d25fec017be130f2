//! Reads a source only when it is whole. The first half of a file is often valid TOML.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use super::writes::Writes;
use super::{Reading, Source, holders};
use crate::Error;
use crate::lock::lock;

/// How long a call that must answer waits for a writer to finish.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);

/// Asks two witnesses, since neither sees every writer. [`Writes`] misses one that began before the
/// watching, and [`holders`] one of another user or container.
pub(crate) struct Reader {
    source: Source,
    memory: Mutex<Memory>,
}

struct Memory {
    writes: Option<Writes>,
    /// The latest reading that was whole. To read the same again needs no second search.
    whole: Option<Reading>,
}

impl Reader {
    /// For a single reading.
    pub(crate) fn once(source: &Source) -> Self {
        Self::new(source, None)
    }

    /// For a watcher, which can notice writers between its readings.
    pub(crate) fn following(source: &Source) -> Self {
        Self::new(source, source.path().and_then(Writes::watch))
    }

    /// The contents, or an error if a writer is still at work once `patience` has run out.
    pub(crate) fn read(&self, mut patience: Duration) -> Reading {
        loop {
            let writer = match self.look() {
                Ok(reading) => return reading,
                Err(writer) => writer,
            };
            let Some(rest) = patience.checked_sub(PAUSE) else {
                return Err(self.unfinished(writer));
            };
            patience = rest;
            thread::sleep(PAUSE);
        }
    }

    fn new(source: &Source, writes: Option<Writes>) -> Self {
        Self { source: source.clone(), memory: Mutex::new(Memory { writes, whole: None }) }
    }

    fn look(&self) -> Result<Reading, Writer> {
        let Some(path) = self.source.path() else { return Ok(self.source.read()) };
        let mut memory = lock(&self.memory);
        let reading = self.source.read();
        // This is asked at every look, so that its events do not pile up.
        let is_unfinished = memory.writes.as_mut().is_some_and(Writes::is_unfinished);
        if memory.whole.as_ref() == Some(&reading) {
            return Ok(reading);
        }
        if let Some(id) = holders::writer_of(path) {
            return Err(Writer::Process(id));
        }
        // A writer may also have finished between the reading and the questions.
        if is_unfinished || self.source.read() != reading {
            return Err(Writer::Unknown);
        }
        memory.whole = Some(reading.clone());
        Ok(reading)
    }

    fn unfinished(&self, writer: Writer) -> Error {
        let writer = match writer {
            Writer::Process(id) => format!("process {id}"),
            Writer::Unknown => "a program".into(),
        };
        let message = format!(
            "{writer} is still writing the file, so it may be incomplete; it can be used once that \
             closes it, or another file is renamed over it",
        );
        Error::unplaced(&self.source.name, message)
    }
}

enum Writer {
    Process(u32),
    Unknown,
}
