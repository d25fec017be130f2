//! `/keys`: a queue's busiest keys, and what holds each up.

use askama::Template;
use axum::response::Response;
use backoff_queue::{Error, JobState, KeyStats};

use super::{Asked, Head, View, open, read};
use crate::queue::serve::page::{Frame, Link, Refresh, answer, number, render, sentence};
use crate::queue::serve::{Shared, links};
use crate::queue::{Queue, words};

const ROWS: usize = 50;

#[derive(serde::Deserialize)]
pub(crate) struct Request {
    queue: String,
    #[serde(default)]
    search: String,
}

#[derive(Template)]
#[template(path = "keys.html")]
struct Page {
    frame: Frame,
    head: Head,
    search: String,
    unfiltered_url: String,
    rows: Vec<Row>,
    /// Which held keys have no row.
    left_out: Option<String>,
}

struct Row {
    key: Option<Link>,
    waiting: String,
    due: String,
    running: String,
    holds: Vec<Hold>,
    switch: Option<Link>,
}

/// One thing that holds a key up, with the error or the job behind it.
pub(super) struct Hold {
    pub(super) what: String,
    pub(super) error: Option<String>,
    pub(super) job: Option<Link>,
}

impl Hold {
    pub(super) async fn all(queue: &Queue, key: &KeyStats) -> Result<Vec<Self>, Error> {
        let shown = |hold: words::Hold| Self {
            what: hold.what,
            error: hold.error.map(|error| words::error_in_short(&error, 160)),
            job: hold.job.map(|id| Link::new(&id, links::job(queue.name(), &id))),
        };
        Ok(words::holds(queue, key).await?.into_iter().map(shown).collect())
    }
}

pub(crate) async fn keys(site: Shared, request: Asked<Request>) -> Response {
    answer(&site, async {
        let Request { queue: name, search } = read(request)?;
        let (queue, stats) = open(&site, &name).await?;
        let keys = match search.trim() {
            "" => queue.keys(ROWS).await?,
            text => queue.find_keys(text, ROWS).await?,
        };
        let mut rows = Vec::new();
        for of in &keys {
            let url = |key| links::jobs_of_key(&name, JobState::Waiting, key);
            rows.push(Row {
                key: of.key().map(|key| Link::new(key, url(key))),
                waiting: number(of.waiting()),
                due: number(of.due()),
                running: number(of.running()),
                holds: Hold::all(&queue, of).await?,
                switch: (site.allows_changes && of.key().is_some())
                    .then(|| Link::switch(of.is_paused(), "", &name, of.key())),
            });
        }
        let left_out = words::keys_left_out(&stats, &keys)
            .filter(|_| search.trim().is_empty() && keys.len() >= ROWS);
        Ok(render(&Page {
            frame: Frame::new(&site, format!("{name}: keys"), Refresh::still(&name)),
            head: Head::new(&site, &name, &stats, View::Keys),
            unfiltered_url: links::keys(&name),
            left_out: left_out.as_deref().map(sentence),
            search,
            rows,
        }))
    })
    .await
}
