//! `backoff explain`: what a policy comes to, and why.

mod chart;
mod overview;
mod rule;
mod settings;
mod text;

use std::path::PathBuf;
use std::time::Duration;

use backoff_config::__private::{Document, document_and_environment};
use backoff_config::Loader;
use backoff_core::__private::cli::{canonical_name, parse_duration, quoted};
use backoff_core::Policy;
use serde::Serialize;

use self::rule::RuleOfThumb;
use self::settings::Setting;
use crate::exit::{Outcome, Stop};
use crate::outlook::{self, AtBreaker, Outlook, Wait};
use crate::output::{self, Level};
use crate::policy::{Source, unknown_name};

/// The most waits that are listed. The longest `schedule` fits.
const LISTED: usize = 1000;
/// The same, for retries with no end.
const LISTED_OF_ENDLESS: usize = 30;

#[derive(clap::Args)]
pub(crate) struct Command {
    /// The text form or, with --config, a name. Leave it out to list all the file's policies
    #[arg(required_unless_present = "config")]
    policy: Option<String>,
    #[command(flatten)]
    source: Source,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    /// Draw the waits into this file
    #[arg(long, value_name = "FILE", requires = "policy")]
    svg: Option<PathBuf>,
    /// Compare with the rule of thumb for lock and row conflicts, given the operation's p99 latency
    #[arg(long, value_name = "DURATION", requires = "policy", value_parser = latency)]
    p99: Option<Duration>,
}

/// All that is said of one policy.
#[derive(Serialize)]
struct Report {
    name: Option<String>,
    /// The one that was chosen.
    environment: Option<String>,
    /// The environment that the policy is from, if that one has a `switch_to`.
    switched_to: Option<String>,
    /// Of all the policies that a process in the environment gets.
    revision: Option<String>,
    #[serde(serialize_with = "text_form")]
    policy: Policy,
    settings: Vec<Setting>,
    waits: Vec<Wait>,
    /// There are more waits than are listed.
    truncated: bool,
    #[serde(flatten)]
    outlook: Outlook,
    /// What a message waits while the policy is on hold.
    hold: Option<Wait>,
    breaker: Option<AtBreaker>,
    rule_of_thumb: Option<RuleOfThumb>,
}

pub(crate) fn run(command: &Command) -> Outcome {
    let (source, argument) = (&command.source, command.policy.as_deref());
    source.spare(command.svg.as_deref())?;
    let report = match (source.loader(), argument) {
        (Some(loader), Some(name)) => named(command, &loader, name)?,
        (Some(loader), None) if source.names_environment() => {
            let (document, environment) = load(&loader)?;
            return overview::print(&document, &[environment.as_deref()], command.json);
        }
        (Some(loader), None) => {
            let (document, _) = load(&loader.no_environment())?;
            let all: Vec<_> = [None].into_iter().chain(document.environments().map(Some)).collect();
            return overview::print(&document, &all, command.json);
        }
        (None, text) => {
            let text = text.unwrap_or_default();
            let policy = source.resolve(text)?;
            Report::new(settings::of_argument(text, &policy), policy, command.p99)
        }
    };
    if let Some(path) = &command.svg {
        chart::save(path, &report)?;
    }
    match command.json {
        true => output::print_json(&report),
        false => output::print(&text::of(&report)),
    }
}

impl Report {
    fn new(settings: Vec<Setting>, policy: Policy, p99: Option<Duration>) -> Self {
        let outlook = Outlook::of(&policy);
        let listed = if outlook.retries_max.is_some() { LISTED } else { LISTED_OF_ENDLESS };
        let mut waits: Vec<_> = outlook::waits(&policy).take(listed + 1).collect();
        let truncated = waits.len() > listed;
        waits.truncate(listed);
        Self {
            name: None,
            environment: None,
            switched_to: None,
            revision: None,
            hold: outlook::held(&policy),
            breaker: AtBreaker::of(&policy, &outlook),
            rule_of_thumb: p99.map(|p99| RuleOfThumb::apply(&policy, p99)),
            policy,
            settings,
            waits,
            truncated,
            outlook,
        }
    }
}

fn named(command: &Command, loader: &Loader, name: &str) -> Outcome<Report> {
    let (document, environment) = load(loader)?;
    let switched_to = environment.as_deref().and_then(|chosen| document.switched_to(chosen));
    let (policies, wanted) =
        (document.explain_in_force(environment.as_deref())?, canonical_name(name));
    let Some(found) = policies.iter().find(|it| canonical_name(&it.name) == wanted) else {
        let has_it = |environment: &&str| {
            let mut policies = document.explain_in_force(Some(environment)).into_iter().flatten();
            policies.any(|it| canonical_name(&it.name) == wanted)
        };
        return Err(match document.environments().find(has_it) {
            Some(other) => Stop::Usage(format!(
                "the policy {} is only in some environments; choose one, such as {}, with `--env`",
                quoted(name),
                quoted(other),
            )),
            None => unknown_name(name, policies.iter().map(|it| it.name.as_str())),
        });
    };
    let file = command.source.file().map(|it| it.to_string_lossy()).unwrap_or_default();
    let settings = settings::of_named(found, &document, &file);
    let report = Report::new(settings, found.policy.clone(), command.p99);
    Ok(Report {
        name: Some(found.name.clone()),
        revision: Some(document.revision(environment.as_deref())?),
        environment,
        switched_to: switched_to.map(String::from),
        ..report
    })
}

fn load(loader: &Loader) -> Outcome<(Document, Option<String>)> {
    let (document, environment) = document_and_environment(loader)?;
    document.warnings().for_each(|warning| output::tell(Level::Warning, &warning.to_string()));
    Ok((document, environment))
}

fn text_form<S: serde::Serializer>(policy: &Policy, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(policy)
}

fn latency(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|it| !it.is_zero()).ok_or("use a time above zero".into())
}
