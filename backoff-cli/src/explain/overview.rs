//! Every policy of a file, with its environments side by side.

use std::collections::HashMap;

use backoff_config::__private::Document;
use backoff_core::__private::cli::{Key, Settings};
use backoff_core::Policy;
use serde::Serialize;

use super::text;
use crate::exit::Outcome;
use crate::outlook::Outlook;
use crate::output::{self, table};

const SAME: &str = "·";

/// A policy's name, and what it is in each environment that has it.
type Row = (String, Vec<Option<Policy>>);

#[derive(Serialize)]
struct Summary<'a> {
    name: &'a str,
    environment: Option<&'a str>,
    switched_to: Option<&'a str>,
    revision: &'a str,
    policy: String,
    #[serde(flatten)]
    outlook: Outlook,
}

pub(super) fn print(document: &Document, environments: &[Option<&str>], json: bool) -> Outcome {
    let rows = gather(document, environments)?;
    let revisions = environments.iter().map(|&environment| document.revision(environment));
    let revisions = revisions.collect::<Result<Vec<_>, _>>()?;
    if json {
        let summaries = rows.iter().flat_map(|(name, policies)| {
            let columns = policies.iter().zip(environments).zip(&revisions);
            columns.filter_map(|((policy, &environment), revision)| {
                let (policy, outlook) =
                    policy.as_ref().map(|it| (it.to_string(), Outlook::of(it)))?;
                let switched_to = environment.and_then(|chosen| document.switched_to(chosen));
                Some(Summary { name, environment, switched_to, revision, policy, outlook })
            })
        });
        return output::print_json(&summaries.collect::<Vec<_>>());
    }
    let heading = |environment: &Option<&str>| match *environment {
        Some(name) => {
            document.switched_to(name).map_or(name.into(), |to| format!("{name} -> {to}"))
        }
        None => "(no environment)".into(),
    };
    let headings: Vec<String> = environments.iter().map(heading).collect();
    if rows.is_empty() {
        output::print("There are no policies.\n\n")?;
    }
    for row in &rows {
        output::print(&format!("{}\n", grid(row, &headings)))?;
    }
    if environments.len() > 1 && !rows.is_empty() {
        output::print(&format!(
            "{SAME} is the same as with no environment, and - is not set.\n\n"
        ))?;
    }
    let revisions: Vec<_> = headings.into_iter().zip(revisions).map(<[_; 2]>::from).collect();
    output::print(&table::columns(["Environment", "Revision"], &revisions))
}

fn gather(document: &Document, environments: &[Option<&str>]) -> Outcome<Vec<Row>> {
    let (mut rows, mut places) = (Vec::<Row>::new(), HashMap::new());
    for (column, &environment) in environments.iter().enumerate() {
        for explained in document.explain_in_force(environment)? {
            let place = *places.entry(explained.name).or_insert_with_key(|name| {
                rows.push((name.clone(), vec![None; environments.len()]));
                rows.len() - 1
            });
            rows[place].1[column] = Some(explained.policy);
        }
    }
    Ok(rows)
}

fn grid((name, policies): &Row, environments: &[String]) -> String {
    let columns: Vec<_> =
        policies.iter().map(|it| it.as_ref().map(cells).unwrap_or_default()).collect();
    let labels = Key::ALL.iter().map(|key| key.name()).chain(["retries", "total wait"]);
    let rows = labels.enumerate().filter_map(|(index, label)| {
        let values: Vec<_> = columns.iter().map(|it| it.get(index)?.as_deref()).collect();
        let cell = |(column, value): (usize, &Option<&str>)| match value {
            None if index == 0 => "(not defined)".into(),
            None => "-".into(),
            Some(_) if column > 0 && *value == values[0] => SAME.into(),
            Some(text) => table::clip(text, 50),
        };
        let row = [format!("  {label}")].into_iter().chain(values.iter().enumerate().map(cell));
        values.iter().any(Option::is_some).then(|| row.collect::<Vec<_>>())
    });
    let heading: Vec<_> = [name].into_iter().chain(environments).cloned().collect();
    table::grid(&heading, &rows.collect::<Vec<_>>())
}

/// The value of each key, then the retries and the total wait.
fn cells(policy: &Policy) -> Vec<Option<String>> {
    let (settings, outlook) = (Settings::of(policy), Outlook::of(policy));
    let value = |&key: &Key| {
        let text = settings.text_of(key)?;
        Some(match text.strip_prefix(key.name()) {
            Some("") => "true".into(),
            Some(rest) => rest.trim_start_matches([' ', '=', '(']).trim_end_matches(')').into(),
            None => text,
        })
    };
    let total = outlook.total_max.map_or("unbounded".into(), |it| it.to_string());
    Key::ALL.iter().map(value).chain([Some(text::retries(&outlook)), Some(total)]).collect()
}
