//! Tells the libraries' `tracing` events as messages, one line each.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::{Level, count, escape, tell};

pub(crate) fn install() {
    let ours = Targets::new().with_target("backoff", tracing::Level::INFO);
    let subscriber = tracing_subscriber::registry().with(ours).with(Messages);
    let _ = tracing::subscriber::set_global_default(subscriber);
}

struct Messages;

impl<S: Subscriber> Layer<S> for Messages {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            tracing::Level::ERROR => Level::Error,
            tracing::Level::WARN => Level::Warning,
            _ => Level::Note,
        };
        let mut fields = Fields::default();
        event.record(&mut fields);
        // `backoff run` tells of its own attempts.
        if fields.0.contains_key("message_id") || !fields.0.contains_key("attempt") {
            tell(level, &escape::line(&fields.sentence()));
        }
    }
}

#[derive(Default)]
struct Fields(BTreeMap<&'static str, String>);

impl Fields {
    fn sentence(&self) -> String {
        let field = |name| self.0.get(name).map_or("", String::as_str);
        let (id, attempt, error) = (field("message_id"), field("attempt"), field("error"));
        match field("message") {
            "retrying" => {
                let wait = Duration::from_millis(field("wait_ms").parse().unwrap_or(0.0) as u64);
                let wait = humantime::format_duration(wait);
                format!("job {id} failed attempt {attempt}, and runs again in {wait}: {error}")
            }
            "giving up" => {
                let attempts = count(attempt.parse().unwrap_or_default(), "attempt");
                format!("job {id} is a dead letter after {attempts} ({}): {error}", field("reason"))
            }
            "breaker opened" => {
                let jobs = count(field("failures").parse().unwrap_or_default(), "job");
                format!("{} has opened, after {jobs} failed", self.breaker())
            }
            "breaker closed" => format!("{} has closed", self.breaker()),
            "policies installed" => format!("loaded the policies of {}", field("source")),
            "policies refused" => format!("{error} (the last good policies stay)"),
            message => {
                let others = self.0.iter().filter(|(name, _)| **name != "message");
                others.fold(message.into(), |text, (name, value)| format!("{text} {name}={value}"))
            }
        }
    }

    fn breaker(&self) -> String {
        self.0.get("key").map_or("the breaker".into(), |key| format!("the breaker of key {key}"))
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }
}
