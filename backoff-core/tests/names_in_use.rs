//! A name that is in use never disappears. These tests install, so they have a binary of their own.

#![cfg(feature = "tokio")]

use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Waker};

use backoff_core::__private::consumers::Handler;
use backoff_core::{Backoff, Policies, Policy, installed, retry, retry_async};
use backoff_macros::retry;

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    Policies::new().install_allowing_missing_names();
    turn
}

fn only(name: &str, text: &str) -> Policies {
    Policies::from_iter([(name, text.parse::<Policy>().unwrap())])
}

async fn deliver((): ()) -> Result<(), String> {
    Ok(())
}

fn succeed() -> Result<(), ()> {
    Ok(())
}

#[retry(using = name)]
fn chosen(name: &str) -> Result<(), ()> {
    Ok(())
}

#[retry(policy = "written", max = 1)]
fn written() -> Result<(), ()> {
    Ok(())
}

#[test]
fn one_success_by_any_way_of_calling_keeps_a_name_from_being_misspelt() {
    let ways: [fn(&str); 4] = [
        |name| assert_eq!(retry(name, succeed).run(), Ok(())),
        |name| {
            let call = pin!(retry_async(name, || async { succeed() }).run());
            assert!(call.poll(&mut Context::from_waker(Waker::noop())).is_ready());
        },
        |name| assert_eq!(chosen(name), Ok(())),
        |name| drop(Backoff::new(name)),
    ];
    for (way, call) in ways.iter().enumerate() {
        // Each of these policies has a fast path of its own.
        for (kind, text) in ["max = 1", "budget", "breaker", "deadline = 1m"].iter().enumerate() {
            let (_turn, name) = (take_turn(), format!("orders-{way}-{kind}"));
            let misspelt = name.replace("orders", "odrers");
            only(&name, text).install().unwrap();
            only(&misspelt, text).install().expect("nothing has used it");

            only(&name, text).install().unwrap();
            call(&name);
            only(&name, "max = 2").install().expect("it may change");
            let refusal = only(&misspelt, text).install().unwrap_err().to_string();
            let end = format!("`{name}`, which is no longer defined; did you mean `{misspelt}`?");
            assert!(refusal.ends_with(&end), "{refusal}");
            assert_eq!(installed(&name).unwrap().max(), Some(2));
        }
    }
}

#[test]
fn a_loop_that_began_before_its_name_was_installed_uses_it_too() {
    let _turn = take_turn();
    let mut backoff = Backoff::new("late");
    backoff.next_wait().unwrap();
    only("late", "max = 9").install().unwrap();
    backoff.next_wait().unwrap();
    assert!(Policies::new().install().is_err());
}

#[test]
#[cfg(target_os = "linux")]
fn an_inline_default_does_not_excuse_a_name_that_disappears() {
    let _turn = take_turn();
    only("written", "breaker").install().unwrap();
    assert_eq!(
        only("writen", "breaker").install().unwrap_err().to_string(),
        "`names_in_use::written` uses the policy `written`, which is no longer defined; did you \
         mean `writen`?",
    );
    assert_eq!(written(), Ok(()));
}

#[test]
fn a_consumer_holds_its_name_until_it_is_dropped() {
    let _turn = take_turn();
    let consumer = Handler::new("Mail", deliver);
    Policies::new().install().expect("a name that was never there is not being dropped");
    only("mail", "max = 9").install().unwrap();

    let refusal = Policies::new().install().unwrap_err().to_string();
    assert_eq!(
        refusal,
        "`names_in_use::deliver` uses the policy `Mail`, which is no longer defined"
    );

    drop(consumer);
    Policies::new().install().unwrap();
    assert_eq!(installed("mail"), None);
}

#[test]
fn where_missing_names_are_allowed_only_one_that_is_held_stays() {
    let (_turn, _consumer) = (take_turn(), Handler::new("held", deliver));
    let policy: Policy = "max = 9".parse().unwrap();
    Policies::from_iter(["held", "called"].map(|name| (name, policy.clone()))).install().unwrap();
    assert_eq!(chosen("called"), Ok(()));

    let warnings = Policies::new().install_allowing_missing_names();
    assert!(warnings[0].to_string().ends_with("so the default policy applies"));
    assert!(warnings[1].to_string().ends_with("so it keeps its last settings"));
    assert_eq!((installed("held"), installed("called")), (Some(policy), None));
}
