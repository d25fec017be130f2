//! The entry point.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use backoff_core::__private::config::{InstallOptions, names_in_use};

use crate::document::Document;
use crate::installed::log;
use crate::source::{PATIENCE, Reader, Reading, Source};
use crate::variables::{self, Variables};
use crate::{Error, Installed, Policies};

/// Says where policies come from, and then [loads](Self::load), [installs](Self::install) or
/// [watches](Self::watch) them.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("backoff.toml");
/// std::fs::write(&path, "policies.db.max = 5\nenv.production.policies.db.max = 9")?;
///
/// let policies = backoff_config::Loader::new(&path).environment("production").load()?;
/// assert_eq!(policies.get("db").unwrap().max(), Some(9));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use = "call `load`, `install` or `watch` to read the policies"]
pub struct Loader {
    pub(crate) source: Source,
    /// The path of the table that holds the policies; empty for the whole file.
    table: Vec<String>,
    environment: Choice,
    /// `None` stands for the process's.
    variables: Option<Variables>,
    pub(crate) options: InstallOptions,
    pub(crate) callbacks: Vec<Callback>,
}

type Callback = Arc<dyn Fn(Result<&Installed, &Error>) + Send + Sync>;

#[derive(Clone, Debug)]
enum Choice {
    FromVariable,
    Named(String),
    None,
}

impl Loader {
    /// Takes policies from a TOML file.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self::of(Source::file(path.into()))
    }

    /// Takes policies from TOML that is already in memory, such as a config service's reply.
    ///
    /// ```
    /// let policies = backoff_config::Loader::from_text("policies.db.max = 5").load()?;
    /// assert_eq!(policies.get("db").unwrap().max(), Some(5));
    /// # Ok::<(), backoff_config::Error>(())
    /// ```
    pub fn from_text(text: impl Into<String>) -> Self {
        Self::of(Source::text(text.into()))
    }

    /// Takes the policies from one table of the application's own file. The rest of that file need
    /// only be valid TOML. A dot leads into a nested table, as in `"services.retry"`.
    ///
    /// ```
    /// let text = "port = 8080\n[retry.policies.db]\nmax = 5";
    /// let policies = backoff_config::Loader::from_text(text).table("retry").load()?;
    /// assert_eq!(policies.get("db").unwrap().max(), Some(5));
    /// # Ok::<(), backoff_config::Error>(())
    /// ```
    pub fn table(self, path: impl AsRef<str>) -> Self {
        Self { table: path.as_ref().split('.').map(|name| name.trim().into()).collect(), ..self }
    }

    /// Chooses an environment, which the file must declare. While that environment has a
    /// `switch_to`, the one that it names is in force instead.
    ///
    /// The default is the value of `BACKOFF_ENV`, or none if that is unset or empty.
    pub fn environment(self, name: impl Into<String>) -> Self {
        Self { environment: Choice::Named(name.into()), ..self }
    }

    /// Chooses no environment, whatever `BACKOFF_ENV` says.
    pub fn no_environment(self) -> Self {
        Self { environment: Choice::None, ..self }
    }

    /// Looks for `BACKOFF_ENV` and `BACKOFF_POLICY_<NAME>` here, instead of among the process's
    /// variables.
    ///
    /// ```
    /// let policies = backoff_config::Loader::from_text("policies.orders-db.max = 5")
    ///     .variables([("BACKOFF_POLICY_ORDERS_DB", "max = 1")])
    ///     .load()?;
    /// assert_eq!(policies.get("orders-db").unwrap().max(), Some(1));
    /// # Ok::<(), backoff_config::Error>(())
    /// ```
    pub fn variables<N, V>(self, variables: impl IntoIterator<Item = (N, V)>) -> Self
    where
        N: Into<OsString>,
        V: Into<OsString>,
    {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { variables: Some(Variables::pick(variables)), ..self }
    }

    /// Installs even if a name that is in use has no policy.
    ///
    /// Such a name is then a [warning](Installed::warnings). Its calls run on their inline default, or the
    /// default policy. One that a consumer or an HTTP client has keeps its last settings.
    pub fn allow_missing_names(mut self) -> Self {
        self.options.allow_missing_names = true;
        self
    }

    /// Has the [`Watcher`](crate::Watcher) call `f` with the outcome of each reload and each change of environment.
    ///
    /// The first install is not a reload: [`watch`](Self::watch) returns its outcome. `f` runs on
    /// the watcher's thread, or on the one that called a method of the watcher, so two calls can
    /// overlap. No lock is held, and a panic in `f` does not end the watching. If this is given
    /// twice, both are called.
    ///
    /// ```
    /// let (sender, outcomes) = std::sync::mpsc::channel();
    /// let watcher = backoff_config::Loader::from_text("[env.incident]")
    ///     .on_reload(move |outcome| sender.send(outcome.is_ok()).unwrap())
    ///     .watch()?;
    ///
    /// watcher.set_environment("incident")?;
    /// watcher.set_environment("holiday").unwrap_err();
    /// assert!(outcomes.try_iter().eq([true, false]));
    /// # Ok::<(), backoff_config::Error>(())
    /// ```
    pub fn on_reload<F>(mut self, f: F) -> Self
    where
        F: Fn(Result<&Installed, &Error>) + Send + Sync + 'static,
    {
        self.callbacks.push(Arc::new(f));
        self
    }

    /// Reads the policies of the chosen environment, and installs nothing.
    ///
    /// # Errors
    ///
    /// If the file is unreadable or empty, if any environment or variable has a mistake, or if the
    /// chosen environment is not declared. On Linux, also if another process is writing the file, and
    /// has not closed it within two seconds.
    pub fn load(&self) -> Result<Policies, Error> {
        let (document, environment, _) = self.prepare(self.read())?;
        Ok(document.policies(self.find(&document, environment.as_deref())?))
    }

    /// Makes the policies the process's own, replacing any earlier set in one step.
    ///
    /// ```
    /// backoff_config::Loader::from_text("policies.db.max = 5").install()?;
    /// assert_eq!(backoff_core::installed("db").unwrap().max(), Some(5));
    /// # Ok::<(), backoff_config::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load), and if a `#[retry]` in this binary uses a name that has no
    /// policy and no inline default, or a name that is in use would be dropped. Nothing is installed then.
    pub fn install(&self) -> Result<Installed, Error> {
        self.install_first(self.read()).map(|(installed, ..)| installed)
    }

    fn of(source: Source) -> Self {
        Self {
            source,
            table: Vec::new(),
            environment: Choice::FromVariable,
            variables: None,
            options: InstallOptions::default(),
            callbacks: Vec::new(),
        }
    }

    pub(crate) fn read(&self) -> Reading {
        Reader::once(&self.source).read(PATIENCE)
    }

    /// Installs, and also returns what a watcher needs to do so again.
    pub(crate) fn install_first(
        &self,
        reading: Reading,
    ) -> Result<(Installed, Document, Variables), Error> {
        let outcome = self.prepare(reading).and_then(|(document, environment, variables)| {
            let environment = self.find(&document, environment.as_deref())?;
            Ok((Installed::install(&document, environment, self.options)?, document, variables))
        });
        log(&self.source.name, outcome.as_ref().map(|(installed, ..)| installed));
        outcome
    }

    /// The document, the name of the chosen environment, and the variables that went into both.
    pub(crate) fn prepare(
        &self,
        reading: Reading,
    ) -> Result<(Document, Option<String>, Variables), Error> {
        let variables = self.variables.clone();
        let variables = variables.unwrap_or_else(|| Variables::pick(std::env::vars_os()));
        let environment = match &self.environment {
            Choice::FromVariable => variables.environment.clone(),
            Choice::Named(name) => Some(name.clone()),
            Choice::None => None,
        };
        Ok((self.parse(reading?, &variables)?, environment, variables))
    }

    pub(crate) fn parse(&self, text: Arc<str>, variables: &Variables) -> Result<Document, Error> {
        let in_use: Vec<_> = names_in_use().collect();
        Document::parse(&self.source.name, text, &self.table, &variables.policies, &in_use)
    }

    pub(crate) fn find(
        &self,
        document: &Document,
        name: Option<&str>,
    ) -> Result<Option<usize>, Error> {
        let chosen_by = matches!(self.environment, Choice::FromVariable);
        document.find_environment(name, chosen_by.then_some(variables::ENVIRONMENT))
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("source", &self.source.name)
            .field("table", &self.table)
            .field("environment", &self.environment)
            .finish_non_exhaustive()
    }
}

/// These are here because a registered call site binds every install in its test binary.
#[cfg(test)]
pub(crate) mod tests {
    use std::sync::{Mutex, MutexGuard};

    use backoff_core::__private::expansion::{Attribute, Kind, Site, register_site};

    use super::Loader;

    static SITE: Site = Site::new(Attribute {
        function: "shop::pay",
        name: Some("shop.pay"),
        settings: None,
        has_flags: false,
        kind: Kind::Blocking,
    });
    register_site!(SITE);

    /// The installed policies belong to the process, so a test that installs holds this.
    pub(crate) fn registry() -> MutexGuard<'static, ()> {
        static REGISTRY: Mutex<()> = Mutex::new(());
        crate::lock::lock(&REGISTRY)
    }

    #[test]
    #[cfg(any(target_os = "linux", target_os = "macos", target_os = "windows"))]
    fn installing_warns_of_each_environment_that_lacks_a_needed_name() {
        let _registry = registry();
        let text = "[env.production.policies.'shop.pay']\n[env.heir]\nextends = 'production'\n\
                    [env.incident]\n[env.staging]\nswitch_to = 'production'";
        let loader = Loader::from_text(text).environment("production").variables([("", ""); 0]);
        let warnings = |loader: Loader| -> Vec<_> {
            loader.install().unwrap().warnings().iter().map(ToString::to_string).collect()
        };
        let expected = ["incident", "staging"].map(|name| {
            format!(
                "the environment `{name}` cannot be put in force, since it lacks the policy \
                 `shop.pay`, which `shop::pay` uses",
            )
        });
        assert_eq!(warnings(loader.clone()), expected);
        assert_eq!(warnings(loader.clone().allow_missing_names()), [""; 0]);
        assert_eq!(warnings(loader.variables([("BACKOFF_POLICY_SHOP_PAY", "max = 9")])), [""; 0]);
    }

    #[test]
    #[cfg(any(target_os = "linux", target_os = "macos", target_os = "windows"))]
    fn a_name_that_a_call_site_uses_is_no_slip_but_a_name_close_to_it_is() {
        let load = |text: &str, variable: &str| {
            Loader::from_text(text).variables([(variable, "max = 0")]).load()
        };
        for (text, variable) in [
            ("[env.a.policies.'shop.NAME']", ""),
            ("env.a.all.except = ['shop.NAME']", ""),
            ("[env.a]", "BACKOFF_POLICY_SHOP_NAME"),
        ] {
            let [used, slip] =
                ["pay", "pya"].map(|name| [text, variable].map(|s| s.replace("NAME", name)));
            assert!(load(&format!("policies.'shop.day' = {{}}\n{}", used[0]), &used[1]).is_ok());
            let error = load(&slip[0], &slip[1]).unwrap_err().to_string();
            assert!(error.to_lowercase().contains("pay`? if"), "{error}");
        }
    }

    #[test]
    #[cfg(any(target_os = "linux", target_os = "macos", target_os = "windows"))]
    fn a_name_that_a_call_site_uses_must_come_from_somewhere() {
        let _registry = registry();
        let loader = Loader::from_text("[policies.shop_pai]").variables([("", ""); 0]);
        let uses = "`shop::pay` uses the policy `shop.pay`, which is not defined";

        assert_eq!(
            loader.install().unwrap_err().to_string(),
            format!("<text>: {uses} and has no inline default; did you mean `shop_pai`?"),
        );
        assert_eq!(backoff_core::installed("shop_pai"), None);

        let installed = loader.clone().allow_missing_names().install().unwrap();
        assert_eq!(
            installed.warnings()[0].to_string(),
            format!("{uses}, so the default policy applies; did you mean `shop_pai`?"),
        );

        let installed =
            loader.variables([("BACKOFF_POLICY_SHOP_PAY", "max = 9")]).install().unwrap();
        assert_eq!(installed.warnings(), []);
        assert_eq!(backoff_core::installed("shop.pay").unwrap().max(), Some(9));

        let text = "[env.production.policies.'shop.pay']";
        let watcher = Loader::from_text(text).environment("production").watch().unwrap();
        assert!(watcher.clear_environment().unwrap_err().to_string().contains(uses));
        assert_eq!(watcher.environment().as_deref(), Some("production"));
    }
}
