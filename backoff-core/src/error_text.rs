//! An error's text, and the chain of its causes.

use std::error::Error;
use std::fmt::{self, Debug, Display};
use std::iter::successors;

/// Ends the search, since sources can form a cycle.
const MAX_CAUSES: usize = 32;

/// An error, by whichever traits its type is known to have.
#[derive(Clone, Copy)]
#[allow(missing_docs, missing_debug_implementations)]
pub enum ErrorText<'a> {
    /// An error, and its source.
    Caused(&'a dyn Display, &'a dyn Error),
    Display(&'a dyn Display),
    Debug(&'a dyn Debug),
    None,
}

impl<'a> ErrorText<'a> {
    /// An error whose source is known, if it has one.
    #[inline]
    pub(crate) fn caused(
        error: &'a dyn Display,
        source: Option<&'a (dyn Error + 'static)>,
    ) -> Self {
        source.map_or(Self::Display(error), |source| Self::Caused(error, source))
    }

    /// The outermost message, if there is one.
    pub fn render(self) -> Option<String> {
        match self {
            Self::Caused(error, _) | Self::Display(error) => Some(error.to_string()),
            Self::Debug(error) => Some(format!("{error:?}")),
            Self::None => None,
        }
    }

    /// The outermost message and each cause, as in "fetching prices: connection refused", unless
    /// that says no more than [`render`](Self::render).
    pub fn chain(self) -> Option<String> {
        let (Self::Caused(error, _) | Self::Display(error)) = self else { return None };
        let outermost = error.to_string();
        let chain = match self {
            Self::Caused(_, source) => with_causes(outermost.clone(), source),
            // This is how anyhow and eyre give their chains.
            _ => format!("{error:#}"),
        };
        (chain.len() > outermost.len() && chain.starts_with(&outermost)).then_some(chain)
    }
}

/// An error's text that outlives the error. `{:#}` gives its chain.
#[derive(Debug)]
pub(crate) struct Rendered {
    outermost: String,
    chain: Option<String>,
}

impl Rendered {
    pub(crate) fn new(outermost: String) -> Self {
        Self { outermost, chain: None }
    }

    pub(crate) fn caused_by(self, source: Option<&dyn Error>) -> Self {
        Self { chain: source.map(|source| with_causes(self.outermost.clone(), source)), ..self }
    }
}

impl Display for Rendered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.chain.as_ref().filter(|_| f.alternate()).unwrap_or(&self.outermost))
    }
}

/// Adds `source` and each cause below it to `chain`, with ": " before each.
fn with_causes(mut chain: String, source: &dyn Error) -> String {
    for cause in successors(Some(source), |&cause| cause.source()).take(MAX_CAUSES) {
        let cause = cause.to_string();
        // An error's own message often includes its source's. Adding that again would give
        // "reading: not found: not found", so a cause that is already a whole part is skipped.
        let is_in_chain = format!(": {chain}: ").contains(&format!(": {cause}: "));
        if !is_in_chain && !cause.is_empty() {
            chain = format!("{chain}: {cause}");
        }
    }
    chain
}
