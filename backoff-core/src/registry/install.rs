//! Makes a set of policies the process's own: the check, and then the swap.

use super::check::{self, InstallError, InstallOptions, Warning};
use super::{Policies, cell, held, linked};

impl Policies {
    /// Replaces the process's named policies with these, in one step.
    ///
    /// A loop that is already running follows them from its next failure, and its count carries
    /// on. A budget and a breaker belong to their name, and keep their state. The warnings are also logged.
    ///
    /// # Errors
    ///
    /// If a `#[retry]` in this binary uses a name that is not in the set and has no inline
    /// default, or the set drops a name that is in use. Nothing is installed then.
    ///
    /// A name is in use if an attribute writes it, a consumer or an HTTP client has it, or any call
    /// has been made under it.
    pub fn install(self) -> Result<Vec<Warning>, InstallError> {
        self.install_with(InstallOptions::default())
    }

    /// Like [`install`](Self::install), but a missing name is a warning. Its calls run on their inline
    /// default, or the default policy. One that a consumer or an HTTP client has keeps its last settings.
    pub fn install_allowing_missing_names(self) -> Vec<Warning> {
        self.install_with(InstallOptions { allow_missing_names: true }).unwrap_or_default()
    }

    #[doc(hidden)]
    pub fn install_with(mut self, options: InstallOptions) -> Result<Vec<Warning>, InstallError> {
        let no_new_holds = held::exclude_new_holds();
        let warnings = check::names(&mut self, options)?;
        cell::swap(self.by_name, self.over_defaults);
        drop(no_new_holds);
        linked::all().iter().for_each(|site| _ = site.refresh());
        warnings.iter().for_each(|warning| crate::telemetry::warn(warning));
        Ok(warnings)
    }
}
