//! The field `error_chain`, beside an `error` that stays the outermost message.

use std::error::Error;
use std::fmt::{self, Display};
use std::future::ready;

use backoff_core::{Backoff, retry};
use backoff_macros::retry;

use crate::{events, field};

pub(crate) const OUTERMOST: &str = "fetching prices";
pub(crate) const CHAIN: &str = "fetching prices: connecting: connection refused";

/// An error with a message, and perhaps a source.
#[derive(Debug)]
pub(crate) struct Layer(&'static str, Option<Box<Layer>>);

impl Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Error for Layer {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.1.as_deref()?)
    }
}

/// The outermost comes first.
fn layers(messages: &[&'static str]) -> Layer {
    Layer(messages[0], (messages.len() > 1).then(|| Box::new(layers(&messages[1..]))))
}

pub(crate) fn plain() -> Layer {
    layers(&[OUTERMOST, "connecting", "connection refused"])
}

pub(crate) fn with_context() -> anyhow::Error {
    anyhow::Error::new(layers(&["connecting", "connection refused"])).context(OUTERMOST)
}

/// Checks both the retry's event and the give-up's.
#[track_caller]
pub(crate) fn assert_texts(events: &[String], error: &str, chain: Option<&str>) {
    assert_eq!(field("error", events), [error; 2]);
    assert_eq!(field("error_chain", events), chain.map_or(vec![], |chain| vec![chain; 2]));
}

/// The events of a function whose error has this type.
macro_rules! attribute {
    ($ty:ty = $error:expr) => {{
        #[retry(using = "db")]
        fn fetch(error: impl Fn() -> $ty) -> Result<(), $ty> {
            Err(error())
        }
        events(|| fetch(|| $error))
    }};
}

#[test]
fn the_attribute_finds_the_causes_of_every_kind_of_error() {
    for events in [
        attribute!(Layer = plain()),
        attribute!(anyhow::Error = with_context()),
        attribute!(Box<dyn Error> = plain().into()),
        attribute!(Box<dyn Error + Send + Sync> = with_context().into()),
        attribute!(std::sync::Arc<anyhow::Error> = with_context().into()),
    ] {
        assert_texts(&events, OUTERMOST, Some(CHAIN));
    }
}

#[test]
fn a_generic_error_has_its_causes_in_an_async_call_that_is_cancelled() {
    #[retry(using = "db", cancel = ready(()))]
    async fn fetch<E: Error>(error: fn() -> E) -> Result<(), E> {
        Err(error())
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_texts(&events(|| runtime.block_on(fetch(plain))), OUTERMOST, Some(CHAIN));
}

#[test]
fn an_error_with_no_cause_has_no_chain() {
    assert_texts(&attribute!(Layer = layers(&["locked"])), "locked", None);
    assert_texts(&attribute!(anyhow::Error = anyhow::anyhow!("locked")), "locked", None);
    assert_texts(&attribute!(String = "locked".into()), "locked", None);
    assert_texts(&attribute!(Option<u8> = Some(1)), "Some(1)", None);
    // Its `{:#}` is longer, but only prettier.
    assert_texts(&attribute!(serde_json::Value = serde_json::json!([1])), "[1]", None);
}

#[test]
fn a_cause_is_left_out_only_if_the_chain_has_it_already() {
    for (messages, chain) in [
        (&["reading: not found", "not found"][..], None),
        (&["not found", "not found", ""], None),
        (&["a: b: c", "b: c", "c", "d"], Some("a: b: c: d")),
        (&["status: 503", "5"], Some("status: 503: 5")),
    ] {
        assert_texts(&attribute!(Layer = layers(messages)), messages[0], chain);
    }
}

#[test]
fn sources_that_form_a_cycle_are_given_once() {
    #[derive(Debug)]
    enum Cycle {
        Ping,
        Pong,
    }
    impl Display for Cycle {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "{self:?}")
        }
    }
    impl Error for Cycle {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(match self {
                Self::Ping => &Self::Pong,
                Self::Pong => &Self::Ping,
            })
        }
    }
    assert_texts(&attribute!(Cycle = Cycle::Ping), "Ping", Some("Ping: Pong"));
}

#[test]
fn a_closure_needs_causes_unless_its_error_is_of_anyhow() {
    let fetch = || retry("db", || Err::<(), _>(plain()));
    assert_texts(&events(|| fetch().trace_errors().run()), OUTERMOST, None);
    let boxed = || retry("db", || Err::<(), Box<dyn Error>>(plain().into()));
    for events in [
        events(|| fetch().causes(Error::source).run()),
        events(|| fetch().causes(Error::source).trace_errors().run()),
        events(|| fetch().trace_errors().causes(Error::source).run()),
        events(|| boxed().causes(|error| error.source()).run()),
        events(|| retry("db", || Err::<(), _>(with_context())).trace_errors().run()),
    ] {
        assert_texts(&events, OUTERMOST, Some(CHAIN));
    }
}

#[test]
fn a_backoff_keeps_the_chain_for_the_next_failure_alone() {
    let fail_twice = |describe: fn(&mut Backoff) -> &mut Backoff| {
        let mut backoff = Backoff::new("db");
        events(|| {
            let _ = [(); 2].map(|()| describe(&mut backoff).next_wait());
            backoff.refused();
        })
    };
    assert_texts(&fail_twice(|backoff| backoff.error(plain())), OUTERMOST, None);
    assert_texts(&fail_twice(|backoff| backoff.error(with_context())), CHAIN, None);
    assert_texts(
        &fail_twice(|backoff| backoff.error_with_causes(&plain())),
        OUTERMOST,
        Some(CHAIN),
    );
}
