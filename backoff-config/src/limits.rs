//! The bounds that keep loading quick, and under 500 MB, whatever the input. The crate's docs and the manual state them.

pub(crate) const MAX_MEBIBYTES: usize = 3;
pub(crate) const MAX_BYTES: usize = MAX_MEBIBYTES << 20;
/// The characters `.`, `[` and `{`, wherever they stand. Each can open a table, for which the parser
/// takes a kilobyte, so a limit of size alone would have to be under one mebibyte.
pub(crate) const MAX_OPENERS: usize = 150_000;
/// In a larger file only the first syntax error is reported. The parser can find one in every
/// byte, and keeps either the first or all of them.
pub(crate) const MAX_BYTES_TO_RECOVER: usize = 512 << 10;
/// Each can be a problem, and a policy's problems are gathered all at once.
pub(crate) const MAX_NODES_IN_POLICY: usize = 10_000;
/// Past this many, the rest of a file is not judged. It bounds the warnings about names too.
pub(crate) const MAX_PROBLEMS: usize = 100_000;
pub(crate) const MAX_POLICIES: usize = 100_000;
/// Each environment is validated against every policy, so these two multiply.
pub(crate) const MAX_ENVIRONMENTS: usize = 100;
/// Advice repeats the name of the enclosing table, so without this the two would multiply.
pub(crate) const MAX_KEY_BYTES: usize = 256;
/// The links in one chain of `extends`.
pub(crate) const MAX_ANCESTORS: usize = 32;
/// The deepest valid value, a delay of a schedule in an environment, is at 7.
pub(crate) const MAX_NESTING: usize = 16;
