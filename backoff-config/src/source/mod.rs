//! Where the TOML comes from. This is the crate's only file I/O.

#[cfg(not(target_os = "linux"))]
mod elsewhere;
#[cfg(target_os = "linux")]
mod holders;
mod reader;
#[cfg(target_os = "linux")]
mod writes;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{self, PathBuf};
use std::sync::Arc;

pub(crate) use reader::{PATIENCE, Reader};

#[cfg(not(target_os = "linux"))]
use self::{elsewhere as holders, elsewhere as writes};
use crate::error::{Cursor, Error, Problem, subject};
use crate::limits::{MAX_BYTES, MAX_MEBIBYTES};

#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// What messages call it: the path as it was given.
    pub(crate) name: Arc<str>,
    contents: Contents,
}

#[derive(Clone, Debug)]
enum Contents {
    File(PathBuf),
    Text(Arc<str>),
}

/// The outcome of one look at the source. Failures compare too, so that each is reported once.
pub(crate) type Reading = Result<Arc<str>, Error>;

impl Source {
    pub(crate) fn file(path: PathBuf) -> Self {
        Self { name: subject(&path.to_string_lossy()), contents: Contents::File(path) }
    }

    pub(crate) fn text(text: String) -> Self {
        Self { name: "<text>".into(), contents: Contents::Text(text.into()) }
    }

    pub(crate) fn can_change(&self) -> bool {
        self.path().is_some()
    }

    /// Makes the path immune to a change of working directory. Symbolic links stay unresolved,
    /// since swapping one is how Kubernetes replaces a file.
    pub(crate) fn anchor(&mut self) -> Result<(), Error> {
        if let Contents::File(path) = &self.contents {
            self.contents = Contents::File(path::absolute(path).map_err(|e| self.unreadable(&e))?);
        }
        Ok(())
    }

    fn path(&self) -> Option<&path::Path> {
        match &self.contents {
            Contents::File(path) => Some(path),
            Contents::Text(_) => None,
        }
    }

    /// Whatever is there at this moment, whole or not.
    fn read(&self) -> Reading {
        match &self.contents {
            Contents::Text(text) => self.check_size(text.len() as u64).map(|()| Arc::clone(text)),
            Contents::File(path) => self.decode(&self.bytes_of(path)?),
        }
    }

    fn bytes_of(&self, path: &path::Path) -> Result<Vec<u8>, Error> {
        // This comes before opening, which for a FIFO would wait for a writer.
        let metadata = fs::metadata(path).map_err(|error| self.unreadable(&error))?;
        if !metadata.is_file() {
            let what = if metadata.is_dir() { "a directory" } else { "a pipe, socket or device" };
            let message = format!("this is {what}; give the path of a TOML file");
            return Err(Error::unplaced(&self.name, message));
        }
        self.check_size(metadata.len())?;

        // The file may have grown since.
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| self.unreadable(&error))?;
        self.check_size(bytes.len() as u64)?;
        Ok(bytes)
    }

    fn decode(&self, bytes: &[u8]) -> Reading {
        str::from_utf8(bytes).map(Arc::from).map_err(|error| {
            let at = error.valid_up_to();
            let position =
                Cursor::new(&String::from_utf8_lossy(&bytes[..at])).advance_to(at..at + 1);
            let message =
                format!("the byte {:#04X} is not UTF-8; save the file as UTF-8", bytes[at]);
            Error::new(vec![Problem::placed(&self.name, position, message)])
        })
    }

    fn check_size(&self, bytes: u64) -> Result<(), Error> {
        if bytes <= MAX_BYTES as u64 {
            return Ok(());
        }
        let message = format!("the file is larger than the limit of {MAX_MEBIBYTES} MiB");
        Err(Error::unplaced(&self.name, message))
    }

    fn unreadable(&self, error: &io::Error) -> Error {
        Error::unplaced(&self.name, format!("cannot read the file: {error}"))
    }
}
