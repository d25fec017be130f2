//! `backoff check`: a file's errors and risks, in every environment.

mod breaker;
mod looser;
mod risk;
mod risks;
mod snippet;
mod subject;
mod unreached;
mod warnings;

use std::path::{Path, PathBuf};

use annotate_snippets::Level;
use backoff_config::__private::{Doubt, WarningName, document};
use backoff_config::Loader;
use backoff_core::__private::cli::quoted;

use self::snippet::File;
use self::warnings::{Found, Warning};
use crate::exit::{Outcome, Stop};
use crate::output::{self, count, escape};
use crate::policy::in_table;

#[derive(clap::Args)]
pub(crate) struct Command {
    /// The TOML file. BACKOFF_ENV and BACKOFF_POLICY_* are ignored
    file: PathBuf,
    /// The table of FILE that holds the policies, if the rest is the application's
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Exit with 1 on warnings too
    #[arg(long)]
    deny_warnings: bool,
}

pub(crate) fn run(command: &Command) -> Outcome {
    let name = command.file.to_string_lossy();
    // The verdict is the file's alone, so that it is the same in CI as at a desk.
    let loader =
        in_table(Loader::new(&command.file), command.table.as_deref()).variables([("", ""); 0]);
    let document = document(&loader).map_err(|error| errors(&command.file, &name, &error))?;

    let Found { shown, count: risks, policies } = warnings::find(&document)?;
    let file = File::new(&name, document.text());
    shown.iter().for_each(|warning| show_risk(&file, warning));
    if risks > shown.len() {
        let rest = count((risks - shown.len()) as u64, "more warning");
        output::tell(output::Level::Warning, &format!("the list leaves out {rest}"));
    }
    document.doubts().iter().for_each(|doubt| show_doubt(&file, doubt));

    let found = (risks + document.doubts().len()) as u64;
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
    ))?;
    for environment in document.environments() {
        if let Some(target) = document.switched_to(environment) {
            let (environment, target) = (quoted(environment), quoted(target));
            output::print(&format!("processes in {environment} follow {target}\n"))?;
        }
    }
    Ok(())
}

fn show_risk(file: &File<'_>, Warning { title, span, risk, others, .. }: &Warning) {
    let others = match others {
        0 => None,
        1 => Some("1 other policy gets this from the same key".into()),
        more => Some(format!("{more} other policies get this from the same key")),
    };
    let allow = how_to_allow(risk.name);
    let mut notes = vec![(Level::NOTE, risk.reason)];
    notes.extend(others.as_deref().map(|others| (Level::NOTE, others)));
    notes.extend([(Level::HELP, &*risk.advice), (Level::HELP, &*allow)]);
    file.show(Level::WARNING, title, span, &notes);
}

fn show_doubt(file: &File<'_>, Doubt { name, span, message }: &Doubt) {
    let span = span.clone().unwrap_or_default();
    file.show(Level::WARNING, message, &span, &[(Level::HELP, &how_to_allow(*name))]);
}

fn how_to_allow(name: WarningName) -> String {
    let place = match name {
        WarningName::UnknownExcept | WarningName::ChainedSwitch => "the environment's `all`",
        WarningName::LooserAll | WarningName::LooserSwitch => {
            "the policy, or the environment's `all`"
        }
        WarningName::SpecialName => "the policy, or for an environment in its `all`",
        WarningName::UnknownAllow => "the same table",
        _ => "the policy",
    };
    format!("if you mean it, write `allow = [\"{}\"]` in {place}", name.as_str())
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
