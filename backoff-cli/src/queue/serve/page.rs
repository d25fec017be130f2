//! What every page shares: its frame, its way of showing values, and the page of a problem.

use std::time::{Duration, SystemTime};

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use backoff_queue::{Error, ErrorKind};
use indicatif::HumanCount;

use super::{Shared, Site, links};
use crate::output::{escape, secrets, time};

/// How often a page asks for news, unless it shows progress.
const PERIOD: Duration = Duration::from_secs(3);

/// What `base.html` needs.
pub(super) struct Frame {
    pub(super) title: String,
    pub(super) store: String,
    pub(super) allows_changes: bool,
    pub(super) refresh: Refresh,
    pub(super) read_at: String,
}

/// What `live.js` does with a page.
pub(super) enum Refresh {
    Never,
    /// The page stays still while it is read. This URL says whether its store answers.
    AfterOutage(String),
    Every(Duration),
}

impl Refresh {
    pub(super) const LIVE: Self = Self::Every(PERIOD);

    pub(super) fn still(queue: &str) -> Self {
        Self::AfterOutage(links::to("pulse", queue, &[]))
    }

    /// For a page whose search goes on with each request.
    pub(super) fn until_found(is_found: bool, queue: &str) -> Self {
        if is_found { Self::still(queue) } else { Self::Every(Duration::from_millis(100)) }
    }

    pub(super) fn period(&self) -> Option<Duration> {
        match self {
            Self::Never => None,
            Self::AfterOutage(_) => Some(PERIOD),
            Self::Every(period) => Some(*period),
        }
    }

    pub(super) fn pulse(&self) -> Option<&str> {
        if let Self::AfterOutage(url) = self { Some(url) } else { None }
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Every(_))
    }
}

impl Frame {
    pub(super) fn new(site: &Site, title: impl Into<String>, refresh: Refresh) -> Self {
        let (store, read_at) = (site.label.clone(), time::to_the_second(SystemTime::now()));
        Self { title: title.into(), store, allows_changes: site.allows_changes, refresh, read_at }
    }
}

pub(super) struct Link {
    pub(super) text: String,
    pub(super) url: String,
}

impl Link {
    pub(super) fn new(text: &str, url: String) -> Self {
        Self { text: escape::line(text), url }
    }

    /// A button that proposes a change. Its subject goes in the URL, since a form's field would alter a
    /// line break in a key.
    pub(super) fn proposing(
        text: &str,
        action: &str,
        queue: &str,
        subject: &[(&str, Option<&str>)],
    ) -> Self {
        Self::new(
            text,
            links::with(&links::to("propose", queue, &[("action", Some(action))]), subject),
        )
    }

    /// The button that resumes a paused queue or key, or else pauses it.
    pub(super) fn switch(is_paused: bool, what: &str, queue: &str, key: Option<&str>) -> Self {
        let (verb, action) = if is_paused { ("Resume", "resume") } else { ("Pause", "pause") };
        Self::proposing(format!("{verb} {what}").trim_end(), action, queue, &[("key", key)])
    }
}

/// A time, shown from now, with the exact one beside it or on hovering.
pub(super) struct Moment {
    pub(super) from_now: String,
    pub(super) exactly: String,
}

impl From<SystemTime> for Moment {
    fn from(at: SystemTime) -> Self {
        Self { from_now: time::from_now(at), exactly: time::to_the_second(at) }
    }
}

pub(super) fn number(count: u64) -> String {
    HumanCount(count).to_string()
}

/// "1 job", "1,200 jobs".
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// Text that keeps its lines, and in which no character is hidden or reorders the rest.
pub(super) fn paragraph(text: &str) -> String {
    text.lines()
        .map(|line| escape::line(&line.replace('\t', "    ")))
        .collect::<Vec<_>>()
        .join("\n")
}

pub(super) fn sentence(text: &str) -> String {
    let mut characters = text.chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    let stop = (!text.ends_with('?')).then_some('.');
    escape::line(&first.chain(characters).chain(stop).collect::<String>())
}

pub(super) fn explain(error: &Error) -> String {
    escape::line(&secrets::hide(&error.to_string()))
}

pub(super) fn render(page: &impl Template) -> Response {
    match page.render() {
        Ok(html) => Html(html).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// Why there is no page to show.
pub(super) struct Problem {
    status: StatusCode,
    heading: &'static str,
    detail: String,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage {
    frame: Frame,
    detail: String,
    is_outage: bool,
    will_pass: bool,
}

impl Problem {
    fn show(self, site: &Site, refresh: Refresh) -> Response {
        let Self { status, heading, detail } = self;
        let will_pass = status == StatusCode::SERVICE_UNAVAILABLE && refresh.is_live();
        let (frame, is_outage) = (Frame::new(site, heading, refresh), status.is_server_error());
        (status, render(&ProblemPage { frame, detail, is_outage, will_pass })).into_response()
    }

    pub(super) fn bad_request(detail: &str) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            heading: "This request cannot be answered",
            detail: escape::line(detail),
        }
    }

    pub(super) fn not_found(heading: &'static str, detail: &str) -> Self {
        Self { status: StatusCode::NOT_FOUND, heading, detail: escape::line(detail) }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, heading) = match error.kind() {
            ErrorKind::InvalidInput => return Self::bad_request(&explain(&error)),
            ErrorKind::OlderFormat => (StatusCode::CONFLICT, "This queue needs an upgrade"),
            ErrorKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "The store is down"),
            _ => (StatusCode::BAD_GATEWAY, "The store cannot be read"),
        };
        Self { status, heading, detail: explain(&error) }
    }
}

/// The page, or that of its problem. That keeps trying, unless the request is at fault.
pub(super) async fn answer(
    site: &Site,
    page: impl Future<Output = Result<Response, Problem>>,
) -> Response {
    page.await.unwrap_or_else(|problem| {
        let is_hopeless = problem.status == StatusCode::BAD_REQUEST;
        problem.show(site, if is_hopeless { Refresh::Never } else { Refresh::LIVE })
    })
}

/// The same for a POST, which a page cannot send again.
pub(super) async fn answer_post(
    site: &Site,
    page: impl Future<Output = Result<Response, Problem>>,
) -> Response {
    page.await.unwrap_or_else(|problem| {
        let detail =
            format!("{}. This request changed nothing.", problem.detail.trim_end_matches('.'));
        Problem { detail, ..problem }.show(site, Refresh::Never)
    })
}

pub(super) async fn not_found(site: Shared) -> Response {
    Problem::not_found("There is no such page", "Check its address.").show(&site, Refresh::Never)
}
