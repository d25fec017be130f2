//! The POLICY argument: the text form or, with `--config`, a name.

use std::path::{Path, PathBuf};

use backoff_config::Loader;
use backoff_core::__private::cli::{did_you_mean, quoted};
use backoff_core::Policy;

use crate::exit::{Outcome, Stop};

/// Where named policies come from.
#[derive(clap::Args)]
pub(crate) struct Source {
    /// Take POLICY as a name in this TOML file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The file's environment [default: $BACKOFF_ENV]
    #[arg(long, value_name = "ENV", requires = "config")]
    env: Option<String>,
}

impl Source {
    pub(crate) fn file(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    /// Whether `--env` was given.
    pub(crate) fn names_environment(&self) -> bool {
        self.env.is_some()
    }

    /// The loader of `--config`, if that was given.
    pub(crate) fn loader(&self) -> Option<Loader> {
        let loader = Loader::new(self.config.as_ref()?);
        Some(match &self.env {
            Some(environment) => loader.environment(environment),
            None => loader,
        })
    }

    /// The policy that `argument` stands for now.
    pub(crate) fn resolve(&self, argument: &str) -> Outcome<Policy> {
        let Some(loader) = self.loader() else { return parse(argument) };
        let policies = loader.load()?;
        let names = policies.iter().map(|(name, _)| name);
        policies.get(argument).cloned().ok_or_else(|| unknown_name(argument, names))
    }
}

pub(crate) fn unknown_name<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Stop {
    let hint = did_you_mean(name, &known.collect::<Vec<_>>());
    Stop::Usage(format!("the file has no policy named {}; {hint}", quoted(name)))
}

fn parse(text: &str) -> Outcome<Policy> {
    // The empty text is the default policy, but here it is far more likely an unset shell variable.
    if text.trim().is_empty() {
        return Err(Stop::Usage("the policy is empty; write one, such as `max = 3`".into()));
    }
    text.parse().map_err(|error| {
        let stop = Stop::Usage(format!("bad policy: {error}"));
        match text.contains(['(', '=', ',']) {
            true => stop,
            false => stop.note("to use a policy by its name, add `--config FILE`"),
        }
    })
}
