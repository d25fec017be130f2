//! The jobs that a plan has counted.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use tempfile::SpooledTempFile;

use crate::store::Micros;
use crate::{Error, ErrorKind};

/// A longer roll goes to a temporary file.
const MOST_IN_MEMORY: usize = 4 << 20;

/// A line of JSON for each job.
pub(super) struct Roll {
    lines: BufWriter<SpooledTempFile>,
    len: u64,
}

/// The fields are those of a [`Target`](crate::store::Target).
pub(super) struct Entry {
    pub(super) id: String,
    pub(super) seen_at: Option<Micros>,
}

impl Roll {
    pub(super) fn new() -> Self {
        Self { lines: BufWriter::new(SpooledTempFile::new(MOST_IN_MEMORY)), len: 0 }
    }

    /// Whatever jobs have these ids when they are changed.
    pub(super) fn of_unseen(ids: &[String]) -> Result<Self, Error> {
        let mut roll = Self::new();
        ids.iter().try_for_each(|id| roll.add(id, None)).map(|()| roll)
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn add(&mut self, id: &str, seen_at: Option<Micros>) -> Result<(), Error> {
        self.len += 1;
        serde_json::to_writer(&mut self.lines, &(id, seen_at))
            .map_err(|error| failed(error.into()))?;
        self.lines.write_all(b"\n").map_err(failed)
    }

    pub(super) fn into_entries(self) -> Result<impl Iterator<Item = Result<Entry, Error>>, Error> {
        let mut file = self.lines.into_inner().map_err(|error| failed(error.into_error()))?;
        file.rewind().map_err(failed)?;
        let read = |line: io::Result<String>| {
            let (id, seen_at) = serde_json::from_str(&line?)?;
            Ok(Entry { id, seen_at })
        };
        Ok(BufReader::new(file).lines().map(move |line| read(line).map_err(failed)))
    }
}

fn failed(error: io::Error) -> Error {
    let message = format!(
        "the counted jobs' ids need a temporary file, so TMPDIR must name a folder with room: {error}"
    );
    Error::new(ErrorKind::Full, message)
}
