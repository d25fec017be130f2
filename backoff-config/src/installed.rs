//! Hands a document's policies to the process.

use std::sync::Arc;

use backoff_core::__private::config::{InstallOptions, reload_failed, reloaded, warn};

use crate::document::Document;
use crate::{Error, Policies, Problem, Warning};

/// A record of one install. The policies stay in force when it is dropped. Clones are cheap.
///
/// ```
/// let installed = backoff_config::Loader::from_text("[policies.db]\n[env.production]")
///     .variables([("BACKOFF_ENV", "production"), ("BACKOFF_POLICY_BD", "max = 1")])
///     .install()?;
///
/// assert_eq!(installed.environment(), Some("production"));
/// assert!(installed.policies().get("db").is_some());
/// assert!(installed.warnings()[0].to_string().ends_with("did you mean `BACKOFF_POLICY_DB`?"));
/// # Ok::<(), backoff_config::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Installed(Arc<Record>);

#[derive(Debug)]
struct Record {
    environment: Option<String>,
    warnings: Vec<Warning>,
    policies: Policies,
}

impl Installed {
    /// The environment, spelt as the file declares it.
    pub fn environment(&self) -> Option<&str> {
        self.0.environment.as_deref()
    }

    /// What works, but perhaps not as its author meant. These have also been logged.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.warnings
    }

    /// A copy of the policies, for inspection.
    ///
    /// Retry under a policy's name instead, to follow later swaps and to share the name's budget.
    pub fn policies(&self) -> &Policies {
        &self.0.policies
    }

    pub(crate) fn install(
        document: &Document,
        environment: Option<usize>,
        options: InstallOptions,
    ) -> Result<Self, Error> {
        let policies = document.policies(environment);
        let mut warnings = policies.clone().install_with(options).map_err(|missing| {
            let problem = |line: &str| Problem::unplaced(document.source(), line);
            Error::new(missing.to_string().lines().map(problem).collect())
        })?;
        for warning in document.warnings() {
            warn(warning);
            warnings.push(warning.clone());
        }
        let environment = environment.map(|index| document.environment_name(index).into());
        Ok(Self(Arc::new(Record { environment, warnings, policies })))
    }
}

/// Emits the `tracing` event and the metric for an attempt to install.
pub(crate) fn log(source: &str, outcome: Result<&Installed, &Error>) {
    match outcome {
        Ok(installed) => reloaded(source, installed.environment(), installed.policies().len()),
        Err(error) => reload_failed(source, error),
    }
}
