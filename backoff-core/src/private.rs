//! What the sibling crates and the code that `#[retry]` writes need from core.
//!
//! None of it is public API. It changes freely, which is why our crates require each other with `=`.

pub use crate::driver::expansion::*;
pub use crate::driver::{Call, Chosen, Clock, ErrorText, Site, Step, Stepped, Verdict, drive};
pub use crate::name::canonical_name;
pub use crate::preview::{irregular_retries, skip_to, without};
pub use crate::registry::InstallOptions;
pub use crate::registry::sites::names_in_use;
pub use crate::settings::scalar::parse_duration;
pub use crate::settings::suggest::{did_you_mean, nearest, quoted};
pub use crate::settings::syntax::{Entry, Item, Value};
pub use crate::settings::{Key, Problem, Settings, Span};
pub use crate::telemetry::{reload_failed, reloaded, warn};
pub use crate::{__register_site as register_site, __tokio_sleep as tokio_sleep};

#[cfg(any(
    target_os = "linux",
    target_os = "macos",
    target_os = "windows",
    target_os = "freebsd"
))]
pub use {crate::registry::sites::SITES, linkme};

#[cfg(feature = "tokio")]
pub use crate::{
    __handler_options as handler_options,
    message::{GiveUp, Handler, Outcome as Handled, Reconnect, StateError, wall_clock},
};
