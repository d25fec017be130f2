//! The bounds that keep loading quick whatever the input. The crate's docs and the manual state them.

pub(crate) const MAX_MEBIBYTES: usize = 8;
pub(crate) const MAX_BYTES: usize = MAX_MEBIBYTES << 20;
/// A larger file reports only its first syntax error. To find the rest, `toml` keeps every one,
/// which can take hundreds of times the file's size in memory.
pub(crate) const MAX_RECOVERED_BYTES: usize = 1 << 20;
pub(crate) const MAX_POLICIES: usize = 100_000;
/// Each environment is validated against every policy, so these two multiply.
pub(crate) const MAX_ENVIRONMENTS: usize = 100;
/// Advice repeats the name of the enclosing table, so without this the two would multiply.
pub(crate) const MAX_KEY_BYTES: usize = 256;
/// The links in one chain of `extends`.
pub(crate) const MAX_ANCESTORS: usize = 32;
/// The deepest valid value, a delay of a schedule in an environment, is at 7.
pub(crate) const MAX_NESTING: usize = 16;
