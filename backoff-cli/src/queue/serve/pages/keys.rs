//! `/keys`: a queue's busiest keys, with their pauses, breakers and throttles.

use askama::Template;
use axum::response::Response;
use backoff_queue::{JobState, KeyStats};

use super::{Asked, Head, View, open, read};
use crate::queue::filter::Conditions;
use crate::queue::serve::page::{Frame, Link, answer, number, render};
use crate::queue::serve::{Shared, links};
use crate::queue::words;

const ROWS: usize = 50;

#[derive(serde::Deserialize)]
pub(crate) struct Request {
    queue: String,
}

#[derive(Template)]
#[template(path = "keys.html")]
struct Page {
    frame: Frame,
    head: Head,
    rows: Vec<Row>,
}

struct Row {
    key: Option<Link>,
    waiting: String,
    due: String,
    running: String,
    is_paused: bool,
    breaker: Option<String>,
    limit: Option<String>,
    switch: Option<Link>,
}

pub(crate) async fn keys(site: Shared, request: Asked<Request>) -> Response {
    answer(&site, async {
        let Request { queue: name } = read(request)?;
        let (queue, stats) = open(&site, &name).await?;
        let row = |of: &KeyStats| Row {
            key: of
                .key()
                .map(|key| Link::new(key, links::jobs_of_key(&name, JobState::Waiting, key))),
            waiting: number(of.waiting()),
            due: number(of.due()),
            running: number(of.running()),
            is_paused: of.is_paused(),
            breaker: of.open_breaker().map(words::breaker),
            limit: of.learned_limit().map(words::limit),
            switch: (site.allows_changes && of.key().is_some())
                .then(|| Link::switch(of.is_paused(), "", &name, of.key())),
        };
        Ok(render(&Page {
            frame: Frame::new(&site, format!("{name}: keys")),
            head: Head::new(&site, &name, &stats, View::Keys, &Conditions::default()),
            rows: queue.keys(ROWS).await?.iter().map(row).collect(),
        }))
    })
    .await
}
