//! One change that the page was asked for. It runs in a task of its own, so it outlasts any request.
//!
//! ```text
//! counting ──▶ asking ──▶ applying ──▶ ended
//!     └──────────┴───────────┴─ stopped, failed or left unanswered ─▶ ended
//! ```

use std::time::Duration;

use backoff_queue::{Error, Plan};
use tokio::sync::watch;

use super::page::{counted, explain, sentence};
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
    Ended {
        is_success: bool,
        report: Vec<String>,
    },
}

impl Stage {
    fn ended(is_success: bool, report: &[impl AsRef<str>]) -> Self {
        Self::Ended {
            is_success,
            report: report.iter().map(|line| sentence(line.as_ref())).collect(),
        }
    }
}

impl Proposal {
    /// Says yes. A second answer, as from a double click, changes nothing.
    pub(super) fn confirm(&self, spread: Duration) {
        self.stage.send_modify(|stage| {
            if let Stage::Asking { count } = *stage {
                *stage = Stage::Applying { count, spread, changed: 0, stop: None };
            }
        });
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
            self.end(reason, true);
        }
    }

    /// Ends it where it is. A call to the store that was on its way may be `in_doubt`.
    fn end(&self, reason: &str, in_doubt: bool) {
        let stage = self.stage.borrow().clone();
        let extent = match (stage, self.action) {
            (Stage::Ended { .. }, _) => return,
            (Stage::Applying { changed, .. }, Action::Change(verb)) => {
                let extent = verb.extent(counted(changed, verb.noun()), in_doubt);
                let extent = format!("{extent}; make the change again to do the rest");
                self.log(&format!("{reason}; {extent}"));
                extent
            }
            (Stage::Applying { .. }, _) if in_doubt => "it may or may not have taken effect".into(),
            _ => "nothing was changed".into(),
        };
        self.stage.send_replace(Stage::ended(false, &[reason, &extent]));
    }

    /// Why it has been told to stop while it was being applied.
    fn stop_reason(&self) -> Option<String> {
        if let Stage::Applying { stop, .. } = &*self.stage.borrow() { stop.clone() } else { None }
    }

    pub(super) async fn run(&self) {
        let mut stage = self.stage.subscribe();
        let stopped =
            async { drop(stage.wait_for(|stage| matches!(stage, Stage::Ended { .. })).await) };
        let outcome = tokio::select! {
            biased;
            () = stopped => return,
            outcome = self.carry_out() => outcome,
        };
        match outcome {
            Ok(Some(report)) => {
                self.stage.send_replace(Stage::ended(true, &report));
            }
            Ok(None) => self.end(
                self.stop_reason()
                    .as_deref()
                    .unwrap_or("the question was left unanswered for too long"),
                false,
            ),
            Err(error) => self
                .end(&self.stop_reason().unwrap_or_else(|| explain(&error)), error.is_in_doubt()),
        }
    }

    /// Returns what it did and what else is worth knowing, or `None` if it was never confirmed or was stopped.
    async fn carry_out(&self) -> Result<Option<Vec<String>>, Error> {
        let queue = &self.queue;
        let (done, are_to_run) = match self.action {
            Action::Change(verb) => {
                let mut plan = self.plan(verb);
                let count = plan.count().await?;
                if count == 0 {
                    let noun = if verb == Verb::RUN_NOW && self.id.is_none() {
                        "job that is not due yet"
                    } else {
                        verb.noun()
                    };
                    return Ok(Some(vec![format!("no {noun} matches, so nothing was changed")]));
                }
                let Some(spread) = self.ask(count).await else { return Ok(None) };
                let mut stage = self.stage.subscribe();
                let stopped = async {
                    drop(
                        stage
                            .wait_for(|it| matches!(it, Stage::Applying { stop: Some(_), .. }))
                            .await,
                    )
                };
                let progress = plan.spread(spread).apply_until(stopped).await?;
                if progress.changed() + progress.missed().total() < count {
                    return Ok(None);
                }
                let changed = counted(progress.changed(), verb.noun());
                let missed = (progress.missed().total() > 0)
                    .then(|| format!("; {}", words::missed(progress.missed())));
                (
                    format!(
                        "{changed} {}{}{}",
                        verb.done,
                        verb.spread(spread),
                        missed.unwrap_or_default()
                    ),
                    verb.makes_due(),
                )
            }
            action => {
                let key = self.conditions.key.as_deref();
                let found = Subject::find(queue, &queue.stats().await?, key).await?;
                let Ok(found) = found.inspect_err(|miss| self.end(&miss.to_string(), false)) else {
                    return Ok(None);
                };
                let Some(_) = self.ask(found.waiting).await else {
                    return Ok(None);
                };
                let subject = self.subject().await?;
                match action {
                    Action::Pause => (subject.pause(queue).await?, false),
                    _ => (subject.resume(queue).await?, true),
                }
            }
        };
        self.log(&done);
        // The change is made by now, so a failure here is none of its.
        let obstacles =
            if are_to_run { self.obstacles().await.unwrap_or_default() } else { Vec::new() };
        Ok(Some([done].into_iter().chain(obstacles).collect()))
    }

    async fn obstacles(&self) -> Result<Vec<String>, Error> {
        let Self { queue, id, conditions, .. } = self;
        let stats = queue.stats().await?;
        words::obstacles_of_change(queue, &stats, id.as_deref(), conditions.key.as_deref()).await
    }

    /// The queue or key to pause or resume, as it is now.
    async fn subject(&self) -> Result<Subject, Error> {
        Subject::exactly(&self.queue, &self.queue.stats().await?, self.conditions.key.as_deref())
            .await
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

    /// Waits for a yes, and returns its spread.
    async fn ask(&self, count: u64) -> Option<Duration> {
        self.stage.send_replace(Stage::Asking { count });
        let mut stage = self.stage.subscribe();
        let answer = stage.wait_for(|stage| !matches!(stage, Stage::Asking { .. }));
        match *tokio::time::timeout(LONGEST_WAIT, answer).await.ok()?.ok()? {
            Stage::Applying { spread, .. } => Some(spread),
            _ => None,
        }
    }

    /// The record of changes, on standard error.
    fn log(&self, outcome: &str) {
        let Self { queue, id, conditions: Conditions { key, error, .. }, .. } = self;
        let chosen = [("id", id), ("key", key), ("error", error)];
        let chosen = chosen
            .iter()
            .filter_map(|(name, value)| Some(format!(" {name}={:?}", value.as_ref()?)));
        output::tell(
            Level::Note,
            &format!("queue={}{}: {outcome}", queue.name(), chosen.collect::<String>()),
        );
    }
}
