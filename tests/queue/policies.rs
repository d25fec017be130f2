//! Policies, options and telemetry, as the attribute has them.

use std::error::Error;
use std::fmt;
use std::future::{pending, ready};
use std::time::Instant;

use backoff_core::TimedOut;
use backoff_queue::{Job, Reason};
use backoff_tests::logs;

use crate::harness::*;
use crate::site::Site;

pub(crate) async fn retries_follow_the_policy_and_hooks_are_told(site: &Site) {
    let (queue, began, told) = (site.open().await, Notes::new(), Notes::new());
    push(&queue, ["a"]).await;
    let (begin, retry, give_up) = (began.writer(), told.writer(), told.writer());
    let handler = move |job: Job<String>| {
        begin(Instant::now());
        ready(Err(format!("no {}", job.attempt())))
    };
    let worker = queue
        .worker(policy(r#"exponential(base = "20ms"), max = 2"#), handler)
        .on_retry(move |error, it| retry(format!("{error}, {}, {:?}", it.attempt(), it.wait())))
        .on_give_up(move |error, it| {
            give_up(format!("{error}, {}, {:?}", it.attempt(), it.reason()))
        });
    drain(worker).await;
    assert_eq!(told.all(), ["no 1, 1, 20ms", "no 2, 2, 40ms", "no 3, 3, RetriesExhausted"]);
    let began = began.all();
    assert!(began[1] - began[0] >= ms(20) && began[2] - began[1] >= ms(40));
    assert_eq!(fate(&queue, "a").await, (Reason::RetriesExhausted, 3, "no 3".into()));
}

pub(crate) async fn an_error_that_when_refuses_is_dead_at_once(site: &Site) {
    let queue = site.open().await;
    push(&queue, ["fatal", "passing"]).await;
    let worker = queue.worker(retries(2), |job: Job<String>| ready(Err(job.into_payload())));
    drain(worker.when(|error| error == "passing")).await;
    assert_eq!(fate(&queue, "fatal").await, (Reason::NotRetryable, 1, "fatal".into()));
    assert_eq!(fate(&queue, "passing").await, (Reason::RetriesExhausted, 3, "passing".into()));
}

pub(crate) async fn a_dead_letter_keeps_the_causes_that_it_is_shown(site: &Site) {
    #[derive(Debug)]
    struct Fetching;
    impl fmt::Display for Fetching {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("fetching prices")
        }
    }
    impl Error for Fetching {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(&TimedOut)
        }
    }
    let queue = site.open().await;
    push(&queue, ["a"]).await;
    let worker = queue.worker(retries(0), |_| ready(Err(Fetching))).causes(|error| error.source());
    worker.until_empty().run(pending::<()>()).await.unwrap();
    assert_eq!(fate(&queue, "a").await.2, "fetching prices: the attempt timed out");
}

pub(crate) async fn a_hint_lengthens_the_wait(site: &Site) {
    let (queue, began) = (site.open().await, Instant::now());
    push(&queue, ["a"]).await;
    drain(queue.worker(retries(1), fail).retry_after(|_| Some(ms(200)))).await;
    assert!(began.elapsed() >= ms(200));
}

pub(crate) async fn a_hint_that_is_too_long_only_puts_the_job_off(site: &Site) {
    let (queue, (handler, attempts)) = (site.open().await, noting(fail));
    push(&queue, ["a"]).await;
    let worker = queue.worker(retries(1), handler).retry_after(|_| Some(std::time::Duration::MAX));
    worker.run(attempts.reach(1)).await.unwrap();
    assert_eq!((counts(&queue).await, attempts.all().len()), ((1, 0, 0), 1));
}

pub(crate) async fn an_empty_budget_only_puts_jobs_off(site: &Site) {
    let queue = site.open().await;
    push(&queue, 0..5).await;
    let text = r#"fixed(delay = "1ms"), max = 1, budget(ratio = "1%", per_second = 50, burst = 1)"#;
    install(&site.name, text);
    let handler =
        |job: Job<String>| ready(if job.attempt() == 1 { Err("no".into()) } else { Ok(()) });
    drain(queue.worker(site.name.as_str(), handler)).await;
    assert_eq!(counts(&queue).await, (0, 0, 0));
}

pub(crate) async fn a_swapped_policy_reaches_a_job_that_is_being_retried(site: &Site) {
    let (queue, name) = (site.open().await, site.name.clone());
    push(&queue, ["a"]).await;
    install(&name, r#"fixed(delay = "1ms"), max = 100"#);
    let handler = move |job: Job<String>| {
        if job.attempt() == 3 {
            install(&name, r#"fixed(delay = "1ms"), max = 4"#);
        }
        fail(job)
    };
    drain(queue.worker(site.name.as_str(), handler)).await;
    assert_eq!(fate(&queue, "a").await, (Reason::RetriesExhausted, 5, "no".into()));
}

pub(crate) async fn a_hold_spends_no_attempts(site: &Site) {
    let (queue, (handler, attempts)) = (site.open().await, noting(fail));
    push(&queue, ["a"]).await;
    install(&site.name, r#"fixed(delay = "1ms"), max = 1, hold = "10ms""#);
    let worker = Running::start(queue.worker(site.name.as_str(), handler));
    attempts.reach(5).await;
    assert_eq!(counts(&queue).await.2, 0);
    install(&site.name, r#"fixed(delay = "1ms"), max = 1"#);
    counts_become(&queue, (0, 0, 1)).await;
    worker.stop().await;
    assert_eq!(fate(&queue, "a").await, (Reason::RetriesExhausted, 2, "no".into()));
}

pub(crate) async fn a_deadline_outlives_the_worker_that_began_it(site: &Site) {
    let (queue, (handler, attempts)) = (site.open().await, noting(fail));
    push(&queue, ["a"]).await;
    let patient = policy(r#"fixed(delay = "100ms"), max = "unlimited", deadline = "1h""#);
    queue.worker(patient, handler).run(attempts.reach(1)).await.unwrap();
    tokio::time::sleep(ms(300)).await;

    let hasty = policy(r#"fixed(delay = "1ms"), max = "unlimited", deadline = "250ms""#);
    drain(queue.worker(hasty, fail)).await;
    let made = attempts.all().len() as u32 + 1;
    assert_eq!(fate(&queue, "a").await, (Reason::DeadlineExceeded, made, "no".into()));
}

pub(crate) async fn a_snooze_spends_no_attempt_and_ends_at_the_deadline(site: &Site) {
    let (queue, (handler, attempts), began) = (site.open().await, noting(fail), Instant::now());
    push(&queue, ["a"]).await;
    let worker = queue.worker(retries(0), handler).when(|_| false).snooze(|_| Some(ms(50)));
    worker.run(attempts.reach(4)).await.unwrap();
    assert!(began.elapsed() >= ms(150));
    assert!(attempts.all().iter().all(|made| *made == attempt("a", 1)));
    assert_eq!(counts(&queue).await, (1, 0, 0));

    drain(queue.worker(policy(r#"deadline = "200ms""#), fail).snooze(|_| Some(HOUR))).await;
    assert_eq!(fate(&queue, "a").await, (Reason::DeadlineExceeded, 1, "no".into()));
}

pub(crate) async fn events_name_the_message(site: &Site) {
    let queue = site.open().await;
    push(&queue, [&site.name]).await;
    drain(queue.worker(retries(2), fail)).await;
    let (logs, field) = (logs(), format!("message_id={:?}", site.name));
    let events: Vec<_> = logs.lines().filter(|line| line.contains(&site.name)).collect();
    assert!(events.len() == 3 && events.iter().all(|line| line.contains(&field)), "{events:#?}");
}
