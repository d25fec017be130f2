//! The pages that read: a file for each, and here the head that those of one queue share.

mod job;
mod jobs;
mod keys;
mod overview;

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use backoff_queue::{JobState, Stats};
pub(super) use job::job;
pub(super) use jobs::jobs;
pub(super) use keys::keys;
pub(super) use overview::overview;

use super::page::{Link, Problem, number};
use super::{Site, links};
use crate::queue::filter::Conditions;
use crate::queue::{Queue, words};

/// A request's query, or why it cannot be read.
pub(super) type Asked<T> = Result<Query<T>, QueryRejection>;

pub(super) fn read<T>(asked: Asked<T>) -> Result<T, Problem> {
    asked
        .map(|Query(asked)| asked)
        .map_err(|rejection| Problem::bad_request(&rejection.body_text()))
}

/// Opens a queue, which must exist.
pub(super) async fn open(site: &Site, name: &str) -> Result<(Queue, Stats), Problem> {
    let queue = site.store.queue(name).await?;
    match queue.stats().await? {
        stats if stats.exists() => Ok((queue, stats)),
        _ => Err(Problem::not_found(
            "There is no such queue",
            &format!("Nothing has been pushed to {name} in this store."),
        )),
    }
}

/// What `queue.html` needs.
struct Head {
    name: String,
    remarks: Vec<String>,
    switch: Option<Link>,
    tabs: Vec<Tab>,
}

struct Tab {
    link: Link,
    count: String,
    is_current: bool,
}

/// Which of a queue's tabs a page is.
#[derive(Clone, Copy, PartialEq)]
enum View {
    Jobs(JobState),
    Keys,
    Job,
}

impl Head {
    /// The tabs of the other states keep the `conditions`.
    fn new(site: &Site, name: &str, stats: &Stats, view: View, conditions: &Conditions) -> Self {
        let states = [
            ("Waiting", JobState::Waiting),
            ("Running", JobState::Running),
            ("Dead", JobState::Dead),
            ("Done", JobState::Done),
        ];
        let of_state = |(label, state)| Tab {
            link: Link::new(label, links::jobs(name, state, conditions)),
            count: number(stats.count(state)),
            is_current: view == View::Jobs(state),
        };
        let keys = Tab {
            link: Link::new("Keys", links::keys(name)),
            count: String::new(),
            is_current: view == View::Keys,
        };
        Self {
            name: name.into(),
            remarks: words::remarks(stats),
            switch: site
                .allows_changes
                .then(|| Link::switch(stats.is_paused(), "queue", name, None)),
            tabs: states.map(of_state).into_iter().chain([keys]).collect(),
        }
    }
}
