//! No event has the user, the password or the query of a URL.

use std::io;

use anyhow::Context;
use backoff_core::{Backoff, retry};
use backoff_macros::retry;

use crate::{events, field, policy};

pub(crate) const URL: &str = "https://me:hunter2@api.test/v1?api_key=hunter2";
pub(crate) const SHOWN: &str = "https://api.test/v1";

#[test]
fn an_error_and_its_causes_are_logged_without_them_and_returned_with_them() {
    #[retry(policy = "db", max = 1)]
    fn fetch() -> anyhow::Result<()> {
        Err(io::Error::other(format!("no route to {URL}"))).context(format!("fetching ({URL})"))
    }
    let events =
        events(|| assert_eq!(fetch().unwrap_err().to_string(), format!("fetching ({URL})")));
    assert_eq!(field("error", &events), [(); 2].map(|()| format!("fetching ({SHOWN})")));
    assert_eq!(
        field("error_chain", &events)[0],
        format!("fetching ({SHOWN}): no route to {SHOWN}")
    );
}

#[test]
fn nor_does_a_key_a_name_or_a_warning_have_them() {
    let policy = policy("max = 1, breaker(after = 1)");
    let events = events(|| {
        let mut replies = [Err(URL), Ok(())].into_iter();
        let _ = retry(&policy, || replies.next().unwrap()).key(URL).trace_errors().run();
        Backoff::new(URL).error(URL).refused();
    });
    assert_eq!(field("key", &events), [SHOWN; 3], "opened, retrying and closed");
    assert!(events.len() == 5 && !events.concat().contains("hunter2"), "{events:#?}");
}
