//! `backoff queue run-now`, `redrive`, `cancel` and `purge`, which choose jobs and report alike.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::time::Duration;

use backoff_queue::{MAX_ID_BYTES, Missed, Plan, Progress, Stats};
use clap::ArgGroup;

use super::Queue;
use super::filter::Conditions;
use super::lines::Lines;
use super::pause::Subject;
use super::place::Place;
use super::words::{self, Verb};
use crate::exit::{Outcome, Stop};
use crate::output::{self, Level, count, progress};
use crate::signals::Signals;

#[derive(clap::Args)]
#[command(
    override_usage = "backoff queue run-now [OPTIONS] <URL> <QUEUE> <ID...|--stdin|--all|--key <K>|--error <TEXT>|--like <TEXT>>"
)]
pub(crate) struct RunNow {
    #[command(flatten)]
    choice: Choice,
    /// Take every job that is not due yet
    #[arg(long, group = "which", conflicts_with_all = ["ids", "stdin", "filter"])]
    all: bool,
    /// Make them due evenly over this time, such as 10m, and none later than it was
    #[arg(long, value_name = "DURATION", value_parser = backoff_core::__private::cli::parse_duration)]
    spread: Option<Duration>,
}

#[derive(clap::Args)]
#[command(
    override_usage = "backoff queue redrive [OPTIONS] <URL> <QUEUE> <ID...|--stdin|--all|--key <K>|--error <TEXT>|--like <TEXT>>"
)]
pub(crate) struct Redrive {
    #[command(flatten)]
    choice: Choice,
    /// Take every dead letter
    #[arg(long, group = "which", conflicts_with_all = ["ids", "stdin", "filter"])]
    all: bool,
    /// Make them due evenly over this time, such as 10m, and not all at once
    #[arg(long, value_name = "DURATION", value_parser = backoff_core::__private::cli::parse_duration)]
    spread: Option<Duration>,
}

#[derive(clap::Args)]
#[command(
    override_usage = "backoff queue cancel [OPTIONS] <URL> <QUEUE> <ID...|--stdin|--key <K>|--error <TEXT>|--like <TEXT>>"
)]
pub(crate) struct Cancel {
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
#[command(
    override_usage = "backoff queue purge [OPTIONS] <URL> <QUEUE> <ID...|--stdin|--all|--key <K>|--error <TEXT>|--like <TEXT>>"
)]
pub(crate) struct Purge {
    #[command(flatten)]
    choice: Choice,
    /// Take every dead letter
    #[arg(long, group = "which", conflicts_with_all = ["ids", "stdin", "filter"])]
    all: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("which").args(["key", "error", "like"]).required(true).multiple(true))]
struct Choice {
    #[command(flatten)]
    place: Place,
    /// The jobs' ids
    #[arg(value_name = "ID", group = "which", conflicts_with_all = ["stdin", "filter"])]
    ids: Vec<String>,
    /// Read the ids from standard input, one a line
    #[arg(long, group = "which", conflicts_with = "filter")]
    stdin: bool,
    #[command(flatten)]
    conditions: Conditions,
    /// Say how many jobs would change, and change none
    #[arg(long)]
    dry_run: bool,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
}

impl RunNow {
    pub(super) async fn run(&self) -> Outcome {
        Order { spread: self.spread, ..Order::new(Verb::RUN_NOW, &self.choice) }.run().await
    }
}

impl Redrive {
    pub(super) async fn run(&self) -> Outcome {
        Order { spread: self.spread, ..Order::new(Verb::REDRIVE, &self.choice) }.run().await
    }
}

impl Cancel {
    pub(super) async fn run(&self) -> Outcome {
        Order::new(Verb::CANCEL, &self.choice).run().await
    }
}

impl Purge {
    pub(super) async fn run(&self) -> Outcome {
        let asks = !self.yes && !self.choice.dry_run;
        if asks && !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            let message =
                "purging cannot be undone, and there is no terminal to ask at; add `--yes`";
            return Err(Stop::Usage(message.into()));
        }
        Order { asks, ..Order::new(Verb::PURGE, &self.choice) }.run().await
    }
}

/// Any of the four commands.
struct Order<'a> {
    verb: Verb,
    choice: &'a Choice,
    spread: Option<Duration>,
    asks: bool,
}

impl<'a> Order<'a> {
    fn new(verb: Verb, choice: &'a Choice) -> Self {
        Self { verb, choice, spread: None, asks: false }
    }

    async fn run(&self) -> Outcome {
        self.choice.place.visit(async |queue, stats| self.carry_out(queue, &stats).await).await
    }

    async fn carry_out(&self, queue: &Queue, stats: &Stats) -> Outcome {
        let (Self { verb, choice, .. }, ids) = (self, self.choice.named()?);
        let plan = match &ids {
            Some(ids) => queue.plan_ids(verb.change, ids),
            None => queue.plan(verb.change, choice.conditions.filter()),
        };
        let counter = progress::bar("searching", None);
        let shown = counter.clone();
        let mut plan = plan
            .spread(self.spread.unwrap_or_default())
            .on_progress(move |progress| shown.set_position(progress.searched()));
        let total = match &ids {
            Some(ids) if !choice.dry_run && !self.asks => ids.len() as u64,
            _ => plan.count().await?,
        };
        counter.finish_and_clear();

        // Letters that arrive while the question is open are not among these.
        if self.asks && total > 0 {
            confirm(total, queue.name())?;
        }
        let (changed, missed) = match choice.dry_run {
            true => (total, Missed::default()),
            false => self.apply(plan, total).await.map(|done| (done.changed(), done.missed()))?,
        };
        let not_found = ids.as_ref().map_or(0, |ids| ids.len() as u64 - changed);
        let printed = self.print(changed, not_found, missed);
        // A job that `run-now` has missed is one that a worker reached first, which is what was wanted.
        let has_fallen_short = ids.is_none() && missed.total() > 0 && *verb != Verb::RUN_NOW;
        if missed.total() > 0 && (ids.is_none() || self.asks) && !has_fallen_short {
            output::tell(Level::Warning, &words::missed(missed));
        }
        // A key that has no jobs left is no fault, so that a script can make the same change twice.
        if total == 0
            && let Some(key) = choice.conditions.key.as_deref()
            && let Ok(Err(miss)) = Subject::find(queue, stats, Some(key)).await
        {
            output::tell(Level::Warning, &miss.to_string());
        }
        if verb.makes_due() && changed > 0 {
            self.tell_obstacles(queue, stats, ids.as_deref()).await;
        }
        match (not_found, ids.as_deref()) {
            _ if has_fallen_short => Err(Stop::Failure(words::missed(missed))),
            (0, _) | (_, None) => printed,
            (_, Some([id])) => Err(Stop::Failure(format!("no {} has the id {id:?}", verb.noun()))),
            (_, Some(ids)) => {
                let padded = ids.iter().find(|id| id.trim() != *id);
                let hint = padded.map(|id| format!("; white space is part of an id, as in {id:?}"));
                let (count, noun, hint) = (ids.len(), verb.noun(), hint.unwrap_or_default());
                Err(Stop::Failure(format!("{not_found} of the {count} ids named no {noun}{hint}")))
            }
        }
    }

    async fn apply(&self, plan: Plan, total: u64) -> Outcome<Progress> {
        let (mut signals, bar) = (Signals::catch()?, progress::bar(self.verb.doing, Some(total)));
        let shown = bar.clone();
        let plan = plan.on_progress(move |progress| shown.set_position(progress.changed()));
        let mut is_interrupted = false;
        let outcome =
            plan.apply_until(async { (_, is_interrupted) = (signals.next().await, true) }).await;
        let (stop, is_in_doubt) = match outcome {
            Ok(done) if !is_interrupted || done.left() == 0 && done.changed() > 0 => {
                return Ok(done);
            }
            Ok(_) => (Stop::Failure("interrupted".into()), false),
            Err(error) => (Stop::from(error.clone()), error.is_in_doubt()),
        };
        let extent = self.verb.extent(count(bar.position(), self.verb.noun()), is_in_doubt);
        Err(stop.note(&format!("{extent}; run this again to do the rest")))
    }

    fn print(&self, changed: u64, not_found: u64, missed: Missed) -> Outcome {
        let Self { verb, choice: &Choice { dry_run, json, .. }, spread, .. } = *self;
        if json {
            let mut counts = serde_json::json!({ verb.field: changed, "not_found": not_found });
            if missed.total() > 0 {
                let (gone, running, moved, replaced) =
                    (missed.gone(), missed.running(), missed.moved(), missed.replaced());
                counts["missed"] = serde_json::json!({ "gone": gone, "running": running, "moved": moved, "replaced": replaced });
            }
            if dry_run {
                counts["dry_run"] = true.into();
            }
            return output::print_json(&counts);
        }
        let mood = if dry_run { " would be" } else { "" };
        let spread = verb.spread(spread.filter(|_| changed > 1).unwrap_or_default());
        output::print(&format!("{}{mood} {}{spread}\n", count(changed, verb.noun()), verb.done))
    }

    /// Warns of what keeps the jobs from running. The change is made by now, so a failure here is none of its.
    async fn tell_obstacles(&self, queue: &Queue, stats: &Stats, ids: Option<&[String]>) {
        let id = if let Some([id]) = ids { Some(id.as_str()) } else { None };
        let key = self.choice.conditions.key.as_deref();
        for obstacle in words::obstacles_of_change(queue, stats, id, key).await.unwrap_or_default()
        {
            output::tell(Level::Warning, &obstacle);
        }
    }
}

fn confirm(letters: u64, queue: &str) -> Outcome {
    let letters = count(letters, "dead letter");
    output::tell(Level::Note, &format!("delete {letters} of `{queue}` for good? [y/N]"));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Stop::Failure("nothing was purged".into())),
    }
}

impl Choice {
    /// The ids, if the jobs are chosen by those. All are read first, so that bad input changes nothing
    /// and a repeat is not missed.
    fn named(&self) -> Outcome<Option<Vec<String>>> {
        if !self.stdin && self.ids.is_empty() {
            return Ok(None);
        }
        let mut ids = if self.stdin { read_ids()? } else { self.ids.clone() };
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        Ok(Some(ids))
    }
}

fn read_ids() -> Outcome<Vec<String>> {
    let (mut lines, mut ids) = (Lines::new(io::stdin().lock(), MAX_ID_BYTES), Vec::new());
    while let Some((_, id)) = lines.next()? {
        ids.extend((!id.is_empty()).then(|| id.to_owned()));
    }
    Ok(ids)
}
