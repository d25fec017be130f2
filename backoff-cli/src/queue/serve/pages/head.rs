//! The head that the views of one queue share: its name, its running changes and its tabs.

use backoff_queue::{Error, JobState, Stats};

use crate::queue::filter::Conditions;
use crate::queue::jobs::STATES;
use crate::queue::serve::page::{Link, number};
use crate::queue::serve::searches::{Count, Tally};
use crate::queue::serve::{Site, links};
use crate::queue::{Queue, words};

/// What `queue.html` needs.
pub(super) struct Head {
    pub(super) name: String,
    pub(super) remarks: Vec<String>,
    pub(super) changes: Vec<Link>,
    pub(super) switch: Option<Link>,
    pub(super) tabs: Vec<Tab>,
    /// Otherwise the next request counts on.
    pub(super) is_counted: bool,
}

pub(super) struct Tab {
    pub(super) link: Link,
    pub(super) count: String,
    pub(super) is_current: bool,
}

/// Which of a queue's tabs a page is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum View {
    Jobs(JobState),
    Errors,
    Keys,
    Job,
}

impl Head {
    pub(super) fn new(site: &Site, name: &str, stats: &Stats, view: View) -> Self {
        let counts = STATES.map(|state| Count { jobs: stats.count(state), is_whole: true });
        Self::with_counts(site, name, stats, view, &Conditions::default(), counts)
    }

    /// The tabs keep the `conditions`, and count the jobs that meet them.
    pub(super) async fn filtered(
        site: &Site,
        queue: &Queue,
        stats: &Stats,
        view: View,
        conditions: &Conditions,
    ) -> Result<Self, Error> {
        if conditions.is_empty() {
            return Ok(Self::new(site, queue.name(), stats, view));
        }
        let (tallies, new) = (&site.searches.tallies, Tally::new(queue, stats, conditions));
        let counts = tallies.advance(queue.name(), conditions, new, |it, _| it.counts()).await?;
        Ok(Self::with_counts(site, queue.name(), stats, view, conditions, counts))
    }

    pub(super) fn current_count(&self) -> &str {
        self.tabs.iter().find(|tab| tab.is_current).map_or("", |tab| &tab.count)
    }

    fn with_counts(
        site: &Site,
        name: &str,
        stats: &Stats,
        view: View,
        conditions: &Conditions,
        counts: [Count; 4],
    ) -> Self {
        let tab = |label, url, count, of| Tab {
            link: Link::new(label, url),
            count,
            is_current: view == of,
        };
        let labels = ["Waiting", "Running", "Dead", "Done"];
        let of_states =
            labels.into_iter().zip(STATES).zip(counts).map(|((label, state), count)| {
                let count = number(count.jobs) + if count.is_whole { "" } else { "+" };
                tab(label, links::jobs(name, state, conditions), count, View::Jobs(state))
            });
        let others = [
            tab("Errors", links::errors(name, conditions), String::new(), View::Errors),
            tab("Keys", links::keys(name), String::new(), View::Keys),
        ];
        Self {
            name: name.into(),
            remarks: words::remarks(stats),
            changes: site.proposals.running_in(name),
            switch: site
                .allows_changes
                .then(|| Link::switch(stats.is_paused(), "queue", name, None)),
            tabs: of_states.chain(others).collect(),
            is_counted: counts.iter().all(|count| count.is_whole),
        }
    }
}
