//! The error for a name that is not installed.

use std::fmt;

use super::cell;
use crate::settings::suggest::{nearest, quoted};

/// No policy of this name is installed. Its text gives the nearest name that is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownPolicy {
    name: String,
    nearest: Option<&'static str>,
}

impl UnknownPolicy {
    /// The name that was asked for.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn new(name: &str) -> Self {
        let installed = cell::all().into_iter().filter(|cell| cell.is_installed());
        Self { name: name.into(), nearest: nearest(name, installed.map(|cell| cell.written())) }
    }
}

impl fmt::Display for UnknownPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no policy named {} is installed; ", quoted(&self.name))?;
        match self.nearest {
            Some(nearest) => write!(f, "did you mean {}?", quoted(nearest)),
            None => f.write_str("install the policies first"),
        }
    }
}

impl std::error::Error for UnknownPolicy {}
