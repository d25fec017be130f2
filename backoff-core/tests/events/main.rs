//! The `tracing` events. A subscriber set for one thread can miss events while other threads run,
//! because interest is cached for the process, so this binary sets a global one.

#![cfg(feature = "tracing")]

mod breakers;
mod causes;
#[cfg(feature = "tokio")]
mod consumers;
mod secrets;
mod self_type;

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::future::ready;
use std::sync::Once;
use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_core::{__private, Backoff, Caller, Policy, retry};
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

/// The value of a text field in each event that has it.
fn field(name: &str, events: &[String]) -> Vec<String> {
    let value = |line: &String| {
        Some(line.split_once(&format!(" {name}=\""))?.1.split_once('"')?.0.to_owned())
    };
    events.iter().filter_map(value).collect()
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
fn a_refused_value_has_no_error() {
    fn poll() -> Result<&'static str, &'static str> {
        Ok("queued")
    }
    #[backoff_macros::retry(using = "db", until = |_| false)]
    fn attribute() -> Result<&'static str, &'static str> {
        poll()
    }
    let closure = events(|| retry("db", poll).until(|_| false).trace_errors().run());
    for events in [closure, events(attribute)] {
        let [retry, give_up] = events.try_into().unwrap();
        assert!(retry.ends_with(r#"policy="db" attempt=1 wait_ms=1.5"#), "{retry}");
        assert!(
            give_up.ends_with(r#"policy="db" attempt=2 reason="retries_exhausted""#),
            "{give_up}"
        );
    }
}

#[test]
fn a_cancelled_call_gives_up_with_its_errors_text() {
    #[backoff_macros::retry(using = "db", cancel = ready(()))]
    fn attribute() -> Result<(), &'static str> {
        save()
    }
    let closure = events(|| retry("db", save).cancel(ready(())).trace_errors().run());
    for events in [closure, events(attribute)] {
        let [_, give_up] = events.try_into().unwrap();
        let fields = r#"attempt=1 error="locked\nERROR forged" reason="cancelled""#;
        assert!(give_up.starts_with("WARN") && give_up.ends_with(fields), "{give_up}");
    }
}

#[test]
fn a_callers_deadline_is_a_reason_like_the_policys_own() {
    let events = events(|| Caller::new().deadline(Duration::ZERO).run(|| retry("db", save).run()));
    let fields = r#"function="events::save" policy="db" attempt=1 reason="deadline_exceeded""#;
    assert_eq!(events, [format!("WARN backoff: giving up {fields}")]);
}

#[test]
fn a_backoff_is_named_after_its_file_and_is_not_warned_of_a_timeout() {
    let events = events(|| {
        let mut backoff = Backoff::new(policy("fixed(delay = 1s), max = 1, timeout = 1s"));
        let _ = (backoff.error("reset").next_wait(), backoff.next_wait());
        backoff.refused();
    });
    let function = format!("function={:?}", file!());
    assert_eq!(
        events,
        [
            format!(r#"INFO backoff: retrying {function} attempt=1 error="reset" wait_ms=1000.0"#),
            format!(r#"WARN backoff: giving up {function} attempt=2 reason="retries_exhausted""#),
            format!(r#"DEBUG backoff: giving up {function} attempt=2 reason="not_retryable""#),
        ],
    );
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
        [
            "WARN backoff: `events::save` blocks, so its policy's `timeout` cannot interrupt it; set a \
          timeout on the call inside it"
        ],
    );
}

#[test]
fn functions_with_similar_names_are_each_warned_of() {
    fn step_a() -> Result<(), ()> {
        Ok(())
    }
    fn step_3() -> Result<(), ()> {
        Ok(())
    }
    let timed = policy("timeout = 1s");
    let calls = || [(); 2].map(|()| (retry(&timed, step_a).run(), retry(&timed, step_3).run()));
    assert_eq!(warnings(events(calls)).len(), 2);
}

#[test]
fn reloads() {
    let events = events(|| {
        __private::config::reloaded("backoff.toml", Some("production"), None, 2, "5e1f");
        __private::config::reload_failed("backoff.toml", &"it is empty");
    });
    assert_eq!(
        events,
        [
            r#"INFO backoff: policies installed source="backoff.toml" environment="production" policies=2 revision="5e1f""#,
            r#"ERROR backoff: policies refused source="backoff.toml" error="it is empty""#,
        ],
    );
}
