//! Named retry policies from TOML, swapped per environment while the program runs.
//!
//! A [`Loader`] reads a file and installs its policies. `#[retry(policy = "db")]` and
//! `backoff_core::retry("db", …)` then follow them.
//!
//! ```
//! use backoff_config::Loader;
//!
//! let text = r#"
//!     [policies.db]
//!     linear = { base = "1ms" }
//!     max = 5
//!
//!     [env.incident]
//!     all = { max = 0 }
//! "#;
//! let calls_made = || {
//!     let mut calls = 0;
//!     let _ = backoff_core::retry("db", || {
//!         calls += 1;
//!         Err::<(), _>("locked")
//!     })
//!     .run();
//!     calls
//! };
//!
//! // `Loader::new("backoff.toml")` does the same with a file, and follows its changes.
//! let watcher = Loader::from_text(text).no_environment().watch()?;
//! assert_eq!(calls_made(), 6);
//!
//! watcher.set_environment("incident")?;
//! assert_eq!(calls_made(), 1);
//! # Ok::<(), backoff_config::Error>(())
//! ```
//!
//! # Layers
//!
//! A policy's keys come from these layers. The last one to write a key wins.
//!
//! 1. The policy that it `extends`, with that policy's own layers 1 to 3.
//! 2. Its own table, `[policies.NAME]`.
//! 3. Its table in the environment, `[env.ENV.policies.NAME]`, after that environment's parents.
//! 4. The variable `BACKOFF_POLICY_<NAME>`, which holds the text form.
//! 5. The environment's `all`, unless its `except` lists the policy.
//!
//! While an environment has `switch_to = "incident"`, processes in it follow that one instead.
//! Loading validates every environment, so a switch cannot uncover a mistake later.
//!
//! # Limits
//!
//! A file may have 3 MiB, 100,000 policies and 100 environments. It may have 150,000 of the
//! characters `.`, `[` and `{`, and 10,000 keys and list items in one policy. A chain of `extends`
//! may have 32 links, a name may have 256 bytes, and tables and lists may nest 16 deep.

mod document;
mod error;
mod installed;
mod limits;
mod loader;
mod lock;
mod source;
mod variables;
mod watcher;

pub use backoff_core::{Policies, Policy, Warning};
pub use error::{Error, Problem};
pub use installed::Installed;
pub use loader::Loader;
pub use watcher::Watcher;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
