//! The process's named policies.

mod all;
mod cell;
mod check;
mod counts;
pub(crate) mod generation;
pub(crate) mod held;
mod install;
pub(crate) mod linked;
mod policies;
mod site;
mod stats;
mod unknown;

pub use cell::installed;
pub(crate) use cell::{Cell, Follower, defaults_have_flags};
pub use check::{InstallError, InstallOptions, Need, Warning, needs};
pub(crate) use generation::Override;
pub use policies::Policies;
pub use site::{Attribute, Site};
pub use stats::{PolicyStats, Stats, stats};
pub use unknown::UnknownPolicy;
