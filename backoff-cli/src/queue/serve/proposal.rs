//! One change that the page was asked for. It runs in a task of its own, so it outlasts any request.
//!
//! ```text
//! counting ──▶ asking ──▶ applying ──▶ ended
//!     └──────────┴───────────┴─ stopped, failed or left unanswered ─▶ ended
//! ```

use std::time::Duration;

use backoff_queue::{Error, Plan};
use tokio::sync::watch;

use super::page::{counted, explain, number, sentence};
use crate::output::{self, Level};
use crate::queue::Queue;
use crate::queue::filter::Conditions;
use crate::queue::pause::Subject;
use crate::queue::words::{self, Verb};

/// After this, a count is too old to be agreed to.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Change(Verb),
    Pause,
    Resume,
}

impl Action {
    /// Each has the name of its command.
    const ALL: [(&str, Self); 6] = [
        ("run-now", Self::Change(Verb::RUN_NOW)),
        ("redrive", Self::Change(Verb::REDRIVE)),
        ("cancel", Self::Change(Verb::CANCEL)),
        ("purge", Self::Change(Verb::PURGE)),
        ("pause", Self::Pause),
        ("resume", Self::Resume),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|&(known, _)| known == name).map(|(_, action)| action)
    }

    fn name(self) -> &'static str {
        Self::ALL.into_iter().find(|&(_, action)| action == self).map_or("", |(name, _)| name)
    }
}

pub(super) struct Proposal {
    pub(super) queue: Queue,
    pub(super) action: Action,
    /// One job, or else those that meet the conditions.
    pub(super) id: Option<String>,
    pub(super) conditions: Conditions,
    pub(super) stage: watch::Sender<Stage>,
}

#[derive(Clone)]
pub(super) enum Stage {
    Counting {
        searched: u64,
    },
    Asking {
        count: u64,
    },
    /// If it has been told to `stop`, it ends with the batch that is on its way.
    Applying {
        count: u64,
        spread: Duration,
        changed: u64,
        stop: Option<String>,
    },
    /// The `report` is in sentences, and its first is the result.
    Ended {
        ending: Ending,
        report: Vec<String>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Done,
    /// It came to every job, and could not change some.
    Missed,
    /// It was stopped or failed after a yes.
    Unfinished,
    /// It never had a yes.
    NotBegun,
}

impl Proposal {
    pub(super) fn is_applying(&self) -> bool {
        matches!(*self.stage.borrow(), Stage::Applying { .. })
    }

    /// Whether it takes jobs with no filter and no id.
    pub(super) fn is_for_all(&self) -> bool {
        matches!(self.action, Action::Change(_)) && self.id.is_none() && self.conditions.is_empty()
    }

    /// "Redrive 12 dead letters".
    pub(super) fn order(&self, count: u64) -> String {
        let all = if self.is_for_all() && count > 1 { "all " } else { "" };
        let jobs = |noun| format!("{all}{}", counted(count, noun));
        let what = if self.conditions.key.is_some() { "this key" } else { "the whole queue" };
        match self.action {
            Action::Change(Verb::RUN_NOW) if self.id.is_none() => {
                format!("Run {} now", jobs("delayed job"))
            }
            Action::Change(Verb::RUN_NOW) => format!("Run {} now", jobs("waiting job")),
            Action::Change(Verb::REDRIVE) => format!("Redrive {}", jobs("dead letter")),
            Action::Change(Verb::CANCEL) => format!("Cancel {}", jobs("waiting job")),
            Action::Change(_) => format!("Purge {}", jobs("dead letter")),
            Action::Pause => format!("Pause {what}"),
            Action::Resume => format!("Resume {what}"),
        }
    }

    /// Says yes. A second answer, as from a double click, changes nothing.
    pub(super) fn confirm(&self, spread: Duration) {
        let Stage::Asking { count } = *self.stage.borrow() else { return };
        // Before any job changes, so that even a server that is killed has logged it.
        self.log(count, "confirmed");
        self.stage.send_replace(Stage::Applying { count, spread, changed: 0, stop: None });
    }

    /// Says no, and returns whether that stands. It does not once there has been a yes.
    pub(super) fn decline(&self) -> bool {
        if !self.is_applying() {
            self.cut_short("the answer was no", false);
        }
        matches!(*self.stage.borrow(), Stage::Ended { ending: Ending::NotBegun, .. })
    }

    /// Ends it, for this reason, once it knows what it has changed.
    pub(super) fn stop(&self, reason: &str) {
        let is_changing = self.stage.send_if_modified(|stage| match (stage, self.action) {
            (Stage::Applying { stop, .. }, Action::Change(_)) => {
                !stop.get_or_insert(reason.into()).is_empty()
            }
            _ => false,
        });
        if !is_changing {
            self.cut_short(reason, true);
        }
    }

    pub(super) async fn ended(&self) {
        self.reaches(|stage| matches!(stage, Stage::Ended { .. })).await;
    }

    pub(super) async fn reaches(&self, is_reached: impl FnMut(&Stage) -> bool) {
        drop(self.stage.subscribe().wait_for(is_reached).await);
    }

    pub(super) async fn run(&self) {
        let outcome = tokio::select! {
            biased;
            () = self.ended() => return,
            outcome = self.carry_out() => outcome,
        };
        if let Err(error) = outcome {
            let reason = self.stop_reason().unwrap_or_else(|| explain(&error));
            self.cut_short(&reason, error.is_in_doubt());
        }
    }

    async fn carry_out(&self) -> Result<(), Error> {
        let (queue, are_to_run) = (&self.queue, self.action == Action::Resume);
        if let Action::Change(verb) = self.action {
            return self.change(verb).await;
        }
        let key = self.conditions.key.as_deref();
        let found = Subject::find(queue, &queue.stats().await?, key).await?;
        let found = found.inspect_err(|miss| self.cut_short(&miss.to_string(), false));
        let Ok(found) = found else { return Ok(()) };
        let Some(_) = self.ask(found.waiting).await else { return Ok(()) };
        let subject = Subject::exactly(queue, &queue.stats().await?, key).await?;
        let done =
            if are_to_run { subject.resume(queue).await? } else { subject.pause(queue).await? };
        self.finish(Ending::Done, vec![done], are_to_run).await;
        Ok(())
    }

    async fn change(&self, verb: Verb) -> Result<(), Error> {
        let mut plan = self.plan(verb);
        let count = plan.count().await?;
        if count == 0 {
            let is_early = verb == Verb::RUN_NOW && self.id.is_none();
            let noun = if is_early { "job that is not due yet" } else { verb.noun() };
            self.cut_short(&format!("no {noun} matches"), false);
            return Ok(());
        }
        let Some(spread) = self.ask(count).await else { return Ok(()) };
        let stopped = self.reaches(|stage| matches!(stage, Stage::Applying { stop: Some(_), .. }));
        let progress = plan.spread(spread).apply_until(stopped).await?;
        let (changed, missed) = (progress.changed(), progress.missed());
        if changed + missed.total() < count
            && let Some(reason) = self.stop_reason()
        {
            self.cut_short(&reason, false);
            return Ok(());
        }
        let done = format!("{} {}{}", share(changed, count, verb), verb.done, verb.spread(spread));
        let (ending, report) = match missed.total() {
            0 => (Ending::Done, vec![done]),
            _ => (Ending::Missed, vec![done, format!("of the rest, {missed}")]),
        };
        self.finish(ending, report, verb.makes_due()).await;
        Ok(())
    }

    /// Ends a change that has run its course, and then adds what holds up the jobs that `are_to_run`.
    async fn finish(&self, ending: Ending, mut report: Vec<String>, are_to_run: bool) {
        let logged = report.join("; ");
        if are_to_run {
            // The change is made by now, so a failure here is none of its.
            let obstacles = tokio::time::timeout(super::PAGE_PATIENCE, self.obstacles()).await;
            report.extend(obstacles.into_iter().flatten().flatten());
        }
        self.end(ending, &logged, &report);
    }

    /// Ends it where it is. A call to the store that was on its way may be `in_doubt`.
    fn cut_short(&self, reason: &str, in_doubt: bool) {
        let stage = self.stage.borrow().clone();
        let (ending, extent) = match (stage, self.action) {
            (Stage::Ended { .. }, _) => return,
            (Stage::Applying { changed, count, .. }, Action::Change(verb)) => {
                let extent = verb.extent(share(changed, count, verb), in_doubt);
                (Ending::Unfinished, format!("{extent}; make the change again to do the rest"))
            }
            (Stage::Applying { .. }, _) if in_doubt => {
                (Ending::Unfinished, "it may or may not have taken effect".into())
            }
            (Stage::Applying { .. }, _) => (Ending::Unfinished, "nothing was changed".into()),
            _ => (Ending::NotBegun, "nothing was changed".into()),
        };
        self.end(ending, &format!("{reason}; {extent}"), &[extent, reason.into()]);
    }

    fn end(&self, ending: Ending, logged: &str, report: &[String]) {
        let report = report.iter().map(|line| sentence(line)).collect();
        if let Stage::Applying { count, .. } =
            self.stage.send_replace(Stage::Ended { ending, report })
        {
            self.log(count, logged);
        }
    }

    /// Why it has been told to stop while it was being applied.
    fn stop_reason(&self) -> Option<String> {
        if let Stage::Applying { stop, .. } = &*self.stage.borrow() { stop.clone() } else { None }
    }

    async fn obstacles(&self) -> Result<Vec<String>, Error> {
        let Self { queue, id, conditions, .. } = self;
        let stats = queue.stats().await?;
        words::obstacles_of_change(queue, &stats, id.as_deref(), conditions.key.as_deref()).await
    }

    fn plan(&self, verb: Verb) -> Plan {
        let plan = match &self.id {
            Some(id) => self.queue.plan_ids(verb.change, [id]),
            None => self.queue.plan(verb.change, self.conditions.filter()),
        };
        let stage = self.stage.clone();
        plan.on_progress(move |progress| {
            stage.send_modify(|stage| match stage {
                Stage::Counting { searched } => *searched = progress.searched(),
                Stage::Applying { changed, .. } => *changed = progress.changed(),
                Stage::Asking { .. } | Stage::Ended { .. } => {}
            });
        })
    }

    /// Waits for a yes, and returns its spread. With `None` the change has ended.
    async fn ask(&self, count: u64) -> Option<Duration> {
        self.stage.send_replace(Stage::Asking { count });
        let answer = self.reaches(|stage| !matches!(stage, Stage::Asking { .. }));
        let _ = tokio::time::timeout(LONGEST_WAIT, answer).await;
        if let Stage::Applying { spread, .. } = *self.stage.borrow() {
            return Some(spread);
        }
        self.cut_short("the question was left unanswered for too long", false);
        None
    }

    /// The record of changes, on standard error.
    fn log(&self, count: u64, news: &str) {
        let chosen = [("id", self.id.as_deref())].into_iter();
        let chosen: String = chosen
            .chain(self.conditions.fields())
            .filter_map(|(name, value)| Some(format!(" {name}={:?}", value?)))
            .collect();
        let (queue, action) = (self.queue.name(), self.action.name());
        let line = format!("queue={queue} action={action} count={count}{chosen}: {news}");
        output::tell(Level::Note, &line);
    }
}

/// "112 dead letters", or "88 of 112 dead letters".
fn share(changed: u64, count: u64, verb: Verb) -> String {
    let all = counted(count, verb.noun());
    if changed == count { all } else { format!("{} of {all}", number(changed)) }
}
