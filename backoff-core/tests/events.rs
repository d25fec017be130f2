//! The `tracing` events. A subscriber set for one thread can miss events while other threads run,
//! because interest is cached for the process, so this binary sets a global one.

#![cfg(feature = "tracing")]

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::sync::Once;

use backoff_core::testing::Scope;
use backoff_core::{__private, Policy, retry};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber, field::Field};

thread_local! {
    static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Writes each event, as a line, to the list of the thread that made it.
struct Lines;

impl Subscriber for Lines {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn event(&self, event: &Event<'_>) {
        let mut line = format!("{} {}:", event.metadata().level(), event.metadata().target());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => write!(line, " {value:?}").unwrap(),
            name => write!(line, " {name}={value:?}").unwrap(),
        });
        LINES.with_borrow_mut(|lines| lines.push(line));
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn events<R>(f: impl FnOnce() -> R) -> Vec<String> {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| tracing::subscriber::set_global_default(Lines).unwrap());
    LINES.take();
    Scope::new().policy("db", policy("fixed(delay = 1500us), max = 1")).run(f);
    LINES.take()
}

fn policy(text: &str) -> Policy {
    text.parse().unwrap()
}

fn save() -> Result<(), &'static str> {
    Err("locked\nERROR forged")
}

#[test]
fn a_retry_and_a_give_up_carry_every_field() {
    let common = r#"function="events::save" policy="db""#;
    let error = r#"error="locked\nERROR forged""#;
    assert_eq!(
        events(|| retry("db", save).trace_errors().run()),
        [
            format!("INFO backoff: retrying {common} attempt=1 {error} wait_ms=1.5"),
            format!(
                r#"WARN backoff: giving up {common} attempt=2 {error} reason="retries_exhausted""#
            ),
        ],
    );
}

#[test]
fn a_refused_error_is_only_a_debug_event_and_absent_fields_are_left_out() {
    assert_eq!(
        events(|| retry(Policy::default(), save).when(|_| false).run()),
        [r#"DEBUG backoff: giving up function="events::save" attempt=1 reason="not_retryable""#],
    );
}

#[test]
fn a_closure_is_named_after_its_function() {
    fn caller() -> Result<(), ()> {
        retry(policy("max = 0"), || Err(())).run()
    }
    let function = r#"function="events::a_closure_is_named_after_its_function::caller" "#;
    let events = events(caller);
    assert!(events[0].contains(function), "{events:?}");
}

#[test]
fn a_first_success_is_silent() {
    assert_eq!(events(|| retry("db", || Ok::<_, ()>(())).run()), [""; 0]);
}

fn warnings(events: Vec<String>) -> Vec<String> {
    events.into_iter().filter(|line| !line.contains("function=")).collect()
}

#[test]
fn each_name_that_is_not_installed_is_warned_of_once() {
    let events = events(|| ["one", "two", "one", "two"].map(|name| retry(name, save).run()));
    let warning = |name| {
        format!(
            "WARN backoff: no policy named `{name}` is installed, so the default policy applies"
        )
    };
    assert_eq!(warnings(events), ["one", "two"].map(warning));
}

#[test]
fn a_timeout_that_cannot_be_honoured_is_warned_of_once() {
    let events = events(|| [(); 2].map(|()| retry(policy("timeout = 1s"), save).run()));
    assert_eq!(
        warnings(events),
        ["WARN backoff: `events::save` cannot honour its policy's `timeout`: that needs an async \
          call, with `timeout` in its attribute or `on_timeout` on its closure"],
    );
}

#[test]
fn reloads() {
    let events = events(|| {
        __private::reloaded("backoff.toml", Some("production"), 2);
        __private::reload_failed("backoff.toml", &"it is empty");
    });
    assert_eq!(
        events,
        [
            r#"INFO backoff: policies installed source="backoff.toml" environment="production" policies=2"#,
            r#"ERROR backoff: policies refused source="backoff.toml" error="it is empty""#,
        ],
    );
}
