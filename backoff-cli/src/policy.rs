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
    /// The table of the file that holds the policies, if the rest is the application's
    #[arg(long, value_name = "NAME", requires = "config")]
    table: Option<String>,
}

impl Source {
    pub(crate) fn file(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    /// Refuses a chart that would be written over the file, by any path or link.
    pub(crate) fn spare(&self, svg: Option<&Path>) -> Outcome {
        // Comparing opens both, which for a pipe would wait for a writer.
        let paths = self.file().zip(svg).filter(|(config, svg)| config.is_file() && svg.is_file());
        match paths.filter(|(config, svg)| same_file::is_same_file(config, svg).unwrap_or(false)) {
            Some((_, svg)) => Err(Stop::Usage(format!(
                "{} is the file of `--config`, which the chart would replace; give `--svg` another path",
                svg.display(),
            ))),
            None => Ok(()),
        }
    }

    /// Whether `--env` was given.
    pub(crate) fn names_environment(&self) -> bool {
        self.env.is_some()
    }

    /// The loader of `--config`, if that was given.
    pub(crate) fn loader(&self) -> Option<Loader> {
        let loader = in_table(Loader::new(self.config.as_ref()?), self.table.as_deref());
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

/// `loader`, limited to the table that `--table` names, if that was given.
pub(crate) fn in_table(loader: Loader, table: Option<&str>) -> Loader {
    match table {
        Some(table) => loader.table(table),
        None => loader,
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
