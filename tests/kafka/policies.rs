//! Policies and options, as the attribute has them.

use std::future::pending;

use backoff_tests::install;

use crate::harness::*;

/// Runs until `end` is committed, and gives what the hooks were told.
async fn told(site: &Site, consumer: Consumer<String>, end: i64) -> Vec<String> {
    let told = Notes::new();
    let (retry, give_up) = (told.writer(), told.writer());
    let consumer = consumer
        .on_retry(move |error, it| retry(format!("{error}, {:?}", it.wait())))
        .on_give_up(move |error, it| give_up(format!("{error}, {:?}", it.reason())));
    let running = Running::start(consumer.drop_dead_letters());
    site.commits(0, end).await;
    running.stop().await;
    told.all()
}

pub(crate) async fn a_panic_and_a_timeout_are_failed_attempts(site: &mut Site) {
    site.fill(&["panic hang a"]).await;
    let policy = policy(r#"fixed(delay = "1ms"), max = 1, timeout = "50ms""#);
    let (consumer, attempts) = site.consumer(policy, async |record| match &*word(&record) {
        "panic" => panic!("oh"),
        "hang" => pending().await,
        _ => Ok(()),
    });
    let expected = [
        "the handler panicked: oh, 1ms",
        "the handler panicked: oh, RetriesExhausted",
        "the attempt timed out, 1ms",
        "the attempt timed out, RetriesExhausted",
    ];
    assert_eq!(told(site, consumer, 3).await, expected);
    assert_eq!(attempts.story(0), "panic panic#2 hang hang#2 a");
}

pub(crate) async fn when_refuses_an_error_and_a_hint_lengthens_a_wait(site: &mut Site) {
    site.fill(&["fatal busy"]).await;
    let (consumer, attempts) = site.consumer(retries(1), async |record| Err(word(&record)));
    let consumer = consumer.when(|error| error == "busy").retry_after(|_| Some(ms(300)));
    let told = told(site, consumer, 2).await;
    assert_eq!([&told[0], &told[2]], ["fatal, NotRetryable", "busy, RetriesExhausted"]);
    assert!(attempts.see("busy#2").await - attempts.see("busy").await >= ms(300));
}

pub(crate) async fn a_snooze_spends_no_attempt(site: &mut Site) {
    site.fill(&["bad"]).await;
    let (consumer, attempts) =
        site.consumer(policy(r#"deadline = "3s", max = 0"#), fail_bad(ALWAYS));
    let told = told(site, consumer.snooze(|_| Some(ms(100))), 1).await;
    assert!(told.last().unwrap().ends_with("DeadlineExceeded"), "{told:?}");
    let story = attempts.story(0);
    assert!(story.starts_with("bad bad") && !story.contains('#'), "{story}");
}

pub(crate) async fn a_hold_spends_no_attempts_and_a_swap_reaches_the_record(site: &mut Site) {
    site.fill(&["bad a"]).await;
    install(&site.name, r#"fixed(delay = "1ms"), max = 0, hold = "20ms""#);
    let (consumer, attempts) = site.consumer(site.name.as_str(), fail_bad(ALWAYS));
    let swap = async {
        attempts.reach(5).await;
        install(&site.name, r#"fixed(delay = "1ms"), max = 2"#);
    };
    tokio::join!(told(site, consumer, 2), swap);
    let story = attempts.story(0);
    assert!(
        story.starts_with("bad bad bad bad ") && story.ends_with("bad bad#2 bad#3 a"),
        "{story}"
    );
}
