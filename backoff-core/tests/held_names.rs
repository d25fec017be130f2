//! A name that a message consumer holds. It installs, so it has a binary of its own.

#![cfg(feature = "tokio")]

use backoff_core::__private::consumers::Handler;
use backoff_core::{Policies, Policy, installed};

async fn deliver((): ()) -> Result<(), String> {
    Ok(())
}

#[test]
fn a_swap_may_not_drop_a_name_while_a_consumer_uses_it() {
    let consumer = Handler::new("Mail", deliver);
    // A name that was never there is not being dropped.
    assert_eq!(Policies::new().install(), Ok(vec![]));
    assert_eq!(Policies::from_iter([("mail", Policy::default())]).install(), Ok(vec![]));

    let refusal = Policies::new().install().unwrap_err().to_string();
    assert_eq!(refusal, "`held_names::deliver` uses the policy `Mail`, which is no longer defined");
    assert!(installed("mail").is_some());

    drop(consumer);
    assert_eq!(Policies::new().install(), Ok(vec![]));
}
