//! One thing that is wrong with a valid policy.

use backoff_config::__private::WarningName;
use backoff_core::__private::cli::Key;

pub(super) struct Risk {
    pub(super) name: WarningName,
    /// Follows "the policy `db`".
    pub(super) claim: String,
    pub(super) reason: &'static str,
    pub(super) advice: String,
    /// The settings that cause it, the likeliest first.
    pub(super) causes: &'static [Key],
}
