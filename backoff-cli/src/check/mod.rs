//! `backoff check`: a file's errors and risks, in every environment.

mod risks;
mod snippet;
mod warnings;

use std::path::{Path, PathBuf};

use annotate_snippets::Level;
use backoff_config::__private::document;
use backoff_config::Loader;

use self::snippet::File;
use crate::exit::{Outcome, Stop};
use crate::output::{self, count, escape};

#[derive(clap::Args)]
pub(crate) struct Command {
    /// The TOML file. BACKOFF_ENV and BACKOFF_POLICY_* are ignored
    file: PathBuf,
    /// Exit with 1 on warnings too
    #[arg(long)]
    deny_warnings: bool,
}

pub(crate) fn run(command: &Command) -> Outcome {
    let name = command.file.to_string_lossy();
    // The verdict is the file's alone, so that it is the same in CI as at a desk.
    let loader = Loader::new(&command.file).variables([("", ""); 0]);
    let document = document(&loader).map_err(|error| errors(&command.file, &name, &error))?;

    let (warnings, policies) = warnings::find(&document)?;
    let file = File::new(&name, document.text());
    for warning in &warnings {
        let others = match warning.policies.len() - 1 {
            0 => None,
            1 => Some("1 other policy gets this from the same key".into()),
            more => Some(format!("{more} other policies get this from the same key")),
        };
        let mut notes = vec![(Level::NOTE, warning.risk.reason)];
        notes.extend(others.as_deref().map(|it| (Level::NOTE, it)));
        notes.push((Level::HELP, &warning.risk.advice));
        file.show(Level::WARNING, &warning.title, &warning.span, &notes);
    }
    for warning in document.warnings() {
        output::tell(output::Level::Warning, &warning.to_string());
    }

    let found = (warnings.len() + document.warnings().len()) as u64;
    if command.deny_warnings && found > 0 {
        let found = count(found, "warning");
        return Err(Stop::Failure(format!("{name} has {found}, and `--deny-warnings` is set")));
    }
    output::print(&format!(
        "{} is valid: {policies} {}, {}, {}\n",
        escape::line(&name),
        if policies == 1 { "policy" } else { "policies" },
        count(document.environments().count() as u64, "environment"),
        count(found, "warning"),
    ))
}

/// Shows each problem, and sums them up.
fn errors(path: &Path, name: &str, error: &backoff_config::Error) -> Stop {
    // Then the file was not read, and it may be one that should not be: a pipe, say.
    if error.problems().all(|problem| problem.span().is_none()) {
        return error.clone().into();
    }
    let Ok(bytes) = std::fs::read(path) else { return error.clone().into() };
    let text = String::from_utf8_lossy(&bytes);
    let file = File::new(name, &text);
    for problem in error.problems() {
        match problem.span() {
            Some(span) => file.show(Level::ERROR, problem.message(), &span, &[]),
            None => output::tell(output::Level::Error, &problem.to_string()),
        }
    }
    Stop::Failure(format!("{name} has {}", count(error.problems().len() as u64, "error")))
}
