//! Hands a document's policies to the process.

use std::sync::{Arc, Mutex};

use backoff_core::__private::config::{
    InstallOptions, names_in_use, names_with_defaults, needs, reload_failed, reloaded,
    revision_changed, warn,
};

use crate::document::Document;
use crate::lock::lock;
use crate::{Error, Policies, Problem, Warning};

/// The revision in force. An install holds this from its swap until the gauge shows it, so that
/// the gauge ends on the install that came last.
static REVISION: Mutex<Option<String>> = Mutex::new(None);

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
    revision: String,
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

    /// A short hash of the policies in force, after variables and `switch_to`.
    ///
    /// Processes that retry alike have the same revision, however their files are written. It is
    /// also in the log and in a gauge's label, and `backoff explain --config` prints it.
    ///
    /// ```
    /// let install = |text| backoff_config::Loader::from_text(text).install();
    /// let first = install("policies.db.max = 5")?;
    ///
    /// assert_eq!(first.revision(), install("policies.DB = 'attempts = 6'")?.revision());
    /// assert_ne!(first.revision(), install("policies.db.max = 4")?.revision());
    /// # Ok::<(), backoff_config::Error>(())
    /// ```
    pub fn revision(&self) -> &str {
        &self.0.revision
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
        let defaulted: Vec<_> = names_with_defaults().collect();
        if !options.allow_missing_names {
            document.refuse_near_misses(&defaulted, &names_in_use().collect::<Vec<_>>())?;
        }
        let mut policies = document.policies(chosen);
        policies
            .set_defined_elsewhere(defaulted.into_iter().filter(|name| document.has_policy(name)));
        let mut shown = lock(&REVISION);
        let mut warnings = policies.clone().install_with(options).map_err(|missing| {
            let problem = |line: &str| Problem::unplaced(document.source(), line);
            Error::new(missing.to_string().lines().map(problem).collect())
        })?;
        let revision = document.revision_of(&policies, chosen);
        revision_changed(shown.replace(revision.clone()).as_deref(), &revision);
        drop(shown);

        let gaps = if options.allow_missing_names { Vec::new() } else { document.gaps(&needs()) };
        warnings.extend(document.warnings().chain(gaps).inspect(|warning| warn(warning)));

        let (name, in_force) =
            (|index| document.environment_name(index).into(), document.in_force(chosen));
        let switched_from = chosen.filter(|_| chosen != in_force).map(name);
        Ok(Self(Arc::new(Record {
            environment: in_force.map(name),
            switched_from,
            revision,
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
            installed.revision(),
        ),
        Err(error) => reload_failed(source, error),
    }
}
