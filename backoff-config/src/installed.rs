//! Hands a document's policies to the process.

use std::sync::Arc;

use backoff_core::__private::config::{InstallOptions, needs, reload_failed, reloaded, warn};

use crate::document::Document;
use crate::{Error, Policies, Problem, Warning};

/// A record of one install. The policies stay in force when it is dropped. Clones are cheap.
///
/// ```
/// let installed = backoff_config::Loader::from_text("[policies.db]\n[env.production]")
///     .variables([("BACKOFF_ENV", "production"), ("BACKOFF_POLICY_MAIL", "max = 1")])
///     .install()?;
///
/// assert_eq!(installed.environment(), Some("production"));
/// assert!(installed.policies().get("db").is_some());
/// assert!(installed.warnings()[0].to_string().starts_with("BACKOFF_POLICY_MAIL defines"));
/// # Ok::<(), backoff_config::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Installed(Arc<Record>);

#[derive(Debug)]
struct Record {
    environment: Option<String>,
    switched_from: Option<String>,
    warnings: Vec<Warning>,
    policies: Policies,
}

impl Installed {
    /// The environment in force, spelt as the file declares it.
    pub fn environment(&self) -> Option<&str> {
        self.0.environment.as_deref()
    }

    /// The environment that was chosen, if its `switch_to` has put another in force.
    ///
    /// ```
    /// let text = "env.production.switch_to = 'incident'\n[env.incident]";
    /// let installed = backoff_config::Loader::from_text(text).environment("production").install()?;
    ///
    /// assert_eq!(installed.environment(), Some("incident"));
    /// assert_eq!(installed.switched_from(), Some("production"));
    /// # Ok::<(), backoff_config::Error>(())
    /// ```
    pub fn switched_from(&self) -> Option<&str> {
        self.0.switched_from.as_deref()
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

    /// The environment that was asked for.
    pub(crate) fn chosen(&self) -> Option<&str> {
        self.switched_from().or(self.environment())
    }

    pub(crate) fn install(
        document: &Document,
        chosen: Option<usize>,
        options: InstallOptions,
    ) -> Result<Self, Error> {
        let policies = document.policies(chosen);
        let mut warnings = policies.clone().install_with(options).map_err(|missing| {
            let problem = |line: &str| Problem::unplaced(document.source(), line);
            Error::new(missing.to_string().lines().map(problem).collect())
        })?;
        let gaps = if options.allow_missing_names { Vec::new() } else { document.gaps(&needs()) };
        warnings.extend(document.warnings().chain(gaps).inspect(|warning| warn(warning)));

        let (name, in_force) =
            (|index| document.environment_name(index).into(), document.in_force(chosen));
        let switched_from = chosen.filter(|_| chosen != in_force).map(name);
        Ok(Self(Arc::new(Record {
            environment: in_force.map(name),
            switched_from,
            warnings,
            policies,
        })))
    }
}

/// Emits the `tracing` event and the metric for an attempt to install.
pub(crate) fn log(source: &str, outcome: Result<&Installed, &Error>) {
    match outcome {
        Ok(installed) => reloaded(
            source,
            installed.environment(),
            installed.switched_from(),
            installed.policies().len(),
        ),
        Err(error) => reload_failed(source, error),
    }
}
