//! What the command line needs to check a file and to explain its policies.
//!
//! None of it is public API. It changes freely, which is why our crates require each other with `=`.

pub use crate::document::{
    Allowed, BeforeAll, Document, Doubt, Explained, LayerKind, Origin, WarningName,
};
use crate::{Error, Loader};

/// Reads and validates the loader's source with its variables, choosing no environment.
pub fn document(loader: &Loader) -> Result<Document, Error> {
    loader.prepare(loader.read()).map(|(document, ..)| document)
}

/// The same, and the environment that the loader chooses, as the file spells it.
pub fn document_and_environment(loader: &Loader) -> Result<(Document, Option<String>), Error> {
    let (document, name, _) = loader.prepare(loader.read())?;
    let index = loader.find(&document, name.as_deref())?;
    let name = index.map(|index| document.environment_name(index).to_owned());
    Ok((document, name))
}
