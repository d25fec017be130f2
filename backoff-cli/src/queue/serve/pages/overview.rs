//! `/`: every queue, with its counts and its last minutes.

use std::time::Instant;

use askama::Template;
use axum::response::Response;
use backoff_queue::{JobState, Stats};

use crate::output::time;
use crate::queue::serve::chart::Chart;
use crate::queue::serve::page::{Frame, Link, REFRESH, answer, explain, number, render};
use crate::queue::serve::{Shared, Site, links};
use crate::queue::words;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    queues: Vec<Row>,
}

struct Row {
    link: Link,
    /// Or why the queue cannot be read.
    counts: Result<Counts, String>,
}

struct Counts {
    remarks: Vec<String>,
    keys_url: String,
    due: String,
    oldest_due: String,
    delayed: String,
    running: Link,
    dead: Link,
    chart: Chart,
}

pub(crate) async fn overview(site: Shared) -> Response {
    answer(&site, async {
        let row = |(name, stats): (String, Result<_, _>)| Row {
            link: Link::new(&name, links::all_jobs(&name, JobState::Waiting)),
            counts: stats.map(|stats| counts(&site, &name, stats)).map_err(|error| explain(&error)),
        };
        let queues = site.monitor.census().await?.into_iter().map(row).collect();
        Ok(render(&Overview { frame: Frame::new(&site, "Queues").refreshing(REFRESH), queues }))
    })
    .await
}

fn counts(site: &Site, name: &str, stats: Stats) -> Counts {
    let mut samples = site.monitor.samples(name);
    samples.push((Instant::now(), stats));
    let link = |state| Link::new(&number(stats.count(state)), links::all_jobs(name, state));
    Counts {
        remarks: words::remarks(&stats),
        keys_url: links::keys(name),
        due: number(stats.due()),
        oldest_due: stats.oldest_due().map_or("–".into(), time::roughly),
        delayed: number(stats.delayed()),
        running: link(JobState::Running),
        dead: link(JobState::Dead),
        chart: Chart::new(&samples),
    }
}
