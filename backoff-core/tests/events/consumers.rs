//! What every message consumer says of its policy's name, and of an error's causes.

use std::error::Error;
use std::fmt::Display;
use std::future::{Ready, ready};
use std::time::Duration;

use backoff_core::__private::consumers::{Handled, Handler, Permit, Position, Reconnect};
use backoff_core::machine::State;

use crate::causes::{CHAIN, Layer, OUTERMOST, assert_texts, plain, with_context};
use crate::secrets::{SHOWN, URL};
use crate::{events, field, policy};

fn ship(_: ()) -> Ready<Result<(), String>> {
    ready(Ok(()))
}

fn failing<E: Display + Send + 'static>(error: fn() -> E) -> Handler<(), E> {
    Handler::new(policy("fixed(delay = 1s), max = 1"), move |()| ready(Err(error())))
}

/// Lets a message fail to the end. Gives its events, and its dead letter's text.
fn bury<E: Display>(handler: &Handler<(), E>) -> (Vec<String>, String) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let (mut stored, mut text) = (State::new(), String::new());
    let events = events(|| {
        loop {
            let admitted = (Permit::default(), Position::Free);
            match runtime
                .block_on(handler.attempt(admitted, "id", (), stored, || Duration::ZERO))
                .handled
            {
                Handled::Retry { state, .. } => stored = state,
                Handled::GiveUp(give_up) => {
                    handler.gave_up("id", None, &give_up);
                    break text = give_up.text;
                }
                Handled::Done => unreachable!(),
            }
        }
    });
    (events, text)
}

#[test]
fn a_dead_letter_keeps_the_causes_of_anyhow_and_those_that_it_is_shown() {
    let mut handler = failing(plain);
    let (events, text) = bury(&handler);
    assert_texts(&events, OUTERMOST, None);
    assert_eq!(text, OUTERMOST);

    handler.source = Box::new(Layer::source);
    for (events, text) in [bury(&handler), bury(&failing(with_context))] {
        assert_texts(&events, OUTERMOST, Some(CHAIN));
        assert_eq!(text, CHAIN);
    }
}

#[test]
fn a_panic_while_finding_causes_costs_no_dead_letter_event_or_hook() {
    let (sender, told) = std::sync::mpsc::channel();
    let mut handler = failing(plain);
    handler.source = Box::new(|_| panic!("on purpose"));
    handler.on_give_up.push(Box::new(move |_, event| sender.send(event.attempt()).unwrap()));
    let (events, text) = bury(&handler);
    assert_eq!(field("error", &events), [OUTERMOST; 2]);
    assert_eq!((&*text, told.try_recv()), (OUTERMOST, Ok(2)));
}

#[test]
fn a_name_that_is_not_installed_is_refused_at_the_start_and_a_policy_needs_no_name() {
    let refusal = "no policy named `shiping` is installed; install the policies first";
    assert_eq!(Handler::new("shiping", ship).check(), Err(refusal.into()));
    assert_eq!(Handler::new(policy("max = 1"), ship).check(), Ok(16));
}

#[test]
fn a_dead_letter_has_no_secret_of_a_url_even_where_its_text_is_cut() {
    let (events, text) = bury(&failing(|| format!("{}: {URL}", "x".repeat(980))));
    assert_eq!(text[982..], SHOWN[..18]);
    assert!(!events.concat().contains("hunter2"));
}

#[test]
fn a_breaker_with_no_deadline_is_warned_of_once() {
    let warnings = |text| {
        let handler = Handler::new(policy(text), ship);
        events(|| assert!(handler.breaker().and(handler.breaker()).is_some()))
    };
    assert_eq!(warnings("breaker, deadline = 1h"), [""; 0]);
    let [warning] = &warnings("breaker")[..] else { panic!("not one warning") };
    assert!(warning.starts_with("WARN") && warning.contains("no `deadline`"), "{warning}");
}

#[test]
fn an_outage_of_the_store_is_logged_as_it_begins_and_as_it_ends() {
    let mut reconnect = Reconnect::default();
    let logged = events(|| {
        reconnect.succeeded();
        reconnect.failed(&"refused");
        reconnect.failed(&"refused");
        reconnect.succeeded();
        reconnect.succeeded();
    });
    assert_eq!(logged, ["WARN backoff: refused; trying again", "INFO backoff: reconnected"]);
}
