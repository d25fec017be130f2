//! `/`: every queue, with its counts and its last minutes.

use askama::Template;
use axum::response::Response;
use backoff_queue::{JobState, Stats};

use crate::output::time;
use crate::queue::filter::Conditions;
use crate::queue::serve::chart::Chart;
use crate::queue::serve::monitor::Sample;
use crate::queue::serve::page::{Frame, Link, Refresh, answer, explain, number, render};
use crate::queue::serve::trend::{Course, Trend};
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
    /// "late" and "dying", each with the view that shows why.
    alarms: Vec<Link>,
    remarks: Vec<String>,
    keys_url: String,
    changes: Vec<Link>,
    course: Course,
    due: Gauge,
    dead: Gauge,
    oldest_due: String,
    delayed: String,
    running: Link,
}

/// A count, and how it has moved.
struct Gauge {
    link: Link,
    /// "+120 in 1m".
    change: Option<String>,
    chart: Chart,
}

pub(crate) async fn overview(site: Shared) -> Response {
    answer(&site, async {
        let row = |(name, stats): (String, Result<_, _>)| Row {
            link: Link::new(&name, links::all_jobs(&name, JobState::Waiting)),
            counts: stats.map(|stats| counts(&site, &name, stats)).map_err(|error| explain(&error)),
        };
        let queues = site.monitor.census().await?.into_iter().map(row).collect();
        Ok(render(&Overview { frame: Frame::new(&site, "Queues", Refresh::LIVE), queues }))
    })
    .await
}

fn counts(site: &Site, name: &str, stats: Stats) -> Counts {
    let (mut samples, now) = (site.monitor.samples(name), Sample::now(&stats));
    samples.push(now);
    let trend = Trend::new(&samples, &now);
    let (waiting, errors) =
        (links::all_jobs(name, JobState::Waiting), links::errors(name, &Conditions::default()));
    let gauge = |count: fn(&Sample) -> u64, moved: i64, url| Gauge {
        link: Link::new(&number(count(&now)), url),
        change: (moved != 0).then(|| {
            let (sign, over) = (if moved > 0 { '+' } else { '−' }, time::roughly(trend.over));
            format!("{sign}{} in {over}", number(moved.unsigned_abs()))
        }),
        chart: Chart::new(&samples, &now, count),
    };
    let alarms = [(trend.is_late, "late", &waiting), (trend.died > 0, "dying", &errors)];
    let alarms = alarms.into_iter().filter(|&(is_raised, ..)| is_raised);
    Counts {
        alarms: alarms.map(|(_, text, url)| Link::new(text, url.clone())).collect(),
        remarks: words::remarks(&stats),
        keys_url: links::keys(name),
        changes: site.proposals.running_in(name),
        course: trend.course,
        due: gauge(|sample| sample.due, trend.due, waiting),
        dead: gauge(|sample| sample.dead, trend.died.cast_signed(), errors),
        oldest_due: stats.oldest_due().map_or("–".into(), time::roughly),
        delayed: number(stats.delayed()),
        running: Link::new(&number(stats.running()), links::all_jobs(name, JobState::Running)),
    }
}
