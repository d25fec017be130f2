//! `/metrics`: the gauges that a worker has under the `metrics` feature, in Prometheus's text format.

use std::fmt::Write;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use backoff_queue::Stats;

use super::Shared;
use super::page::explain;

/// A gauge's name, its help, and its series: the `state` label of each, if it has one, and its value.
type Gauge = (&'static str, &'static str, &'static [(Option<&'static str>, fn(&Stats) -> f64)]);

const GAUGES: [Gauge; 5] = [
    (
        "backoff_queue_jobs",
        "Jobs in each state.",
        &[
            (Some("due"), |stats| stats.due() as f64),
            (Some("delayed"), |stats| stats.delayed() as f64),
            (Some("running"), |stats| stats.running() as f64),
            (Some("dead"), |stats| stats.dead() as f64),
            (Some("done"), |stats| stats.done() as f64),
        ],
    ),
    (
        "backoff_queue_oldest_due_seconds",
        "For how long the oldest due job has been due.",
        &[(None, |stats| stats.oldest_due().unwrap_or_default().as_secs_f64())],
    ),
    (
        "backoff_queue_breakers_open",
        "Open breakers.",
        &[(None, |stats| stats.open_breakers() as f64)],
    ),
    (
        "backoff_queue_paused",
        "1 while the whole queue is paused.",
        &[(None, |stats| stats.is_paused().into())],
    ),
    ("backoff_queue_paused_keys", "Paused keys.", &[(None, |stats| stats.paused_keys() as f64)]),
];

/// If the store is down so is the scrape, which Prometheus reports as `up == 0`.
pub(super) async fn metrics(site: Shared) -> Response {
    let census = match site.monitor.census().await {
        Ok(census) => census,
        Err(error) => {
            return (StatusCode::SERVICE_UNAVAILABLE, explain(&error) + "\n").into_response();
        }
    };
    let name = "backoff_queue_readable";
    let mut text =
        format!("# HELP {name} 0 while the queue cannot be read.\n# TYPE {name} gauge\n");
    // No name that a store lists has anything to escape.
    for (queue, stats) in &census {
        let _ = writeln!(text, r#"{name}{{queue="{queue}"}} {}"#, u8::from(stats.is_ok()));
    }
    for (name, help, series) in GAUGES {
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge");
        for (queue, stats) in
            census.iter().filter_map(|(queue, stats)| Some((queue, stats.as_ref().ok()?)))
        {
            for (state, value) in series {
                let state = state.map(|state| format!(r#",state="{state}""#)).unwrap_or_default();
                let _ = writeln!(text, r#"{name}{{queue="{queue}"{state}}} {}"#, value(stats));
            }
        }
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
}
