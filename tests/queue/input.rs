//! Odd and bad input, and formats from the future.

use std::future::{pending, ready};
use std::time::Duration;

use backoff_queue::{ErrorKind, Job, MAX_PAYLOAD_BYTES, NewJob, Queue, Reason};
use backoff_tests::logs;

use crate::harness::*;
use crate::site::Site;

pub(crate) async fn text_that_looks_like_code_stays_text(site: &Site) {
    let queue = site.open().await;
    let ids =
        ["'; DROP TABLE jobs; --", "]] return 1 --", "{tag} *", "%s ?1", " ", "1e3", "007", "é🦀"];
    let text = |id: &str| format!("{id}\r\n+OK\r\n\0 \u{1b}[2J \"\\ {id}");
    queue.push_many(ids.map(|id| NewJob::new(text(id)).id(id))).await.unwrap();
    drain(queue.worker(retries(1), |job: Job<String>| ready(Err(job.into_payload())))).await;
    for id in ids {
        assert_eq!(fate(&queue, id).await, (Reason::RetriesExhausted, 2, text(id)));
        let letter = queue.dead_letter(id).await.unwrap().unwrap();
        assert_eq!(letter.payload(), serde_json::to_vec(&text(id)).unwrap());
    }
    assert_eq!(queue.redrive(ids).await.unwrap(), 8);
    drain(queue.worker(retries(0), |_| ready(Err(String::new())))).await;
    assert_eq!(fate(&queue, " ").await.2, "");
    assert_eq!(queue.purge(ids).await.unwrap(), 8);
}

pub(crate) async fn a_job_past_a_limit_is_refused_and_nothing_is_stored(site: &Site) {
    let queue = site.open().await;
    // The quotes take two bytes.
    let sized = |bytes| NewJob::new("x".repeat(bytes - 2));
    for (bad, says) in [
        (sized(MAX_PAYLOAD_BYTES + 1), "the limit is 1048576"),
        (job(""), "1 to 256"),
        (job("x".repeat(257)), "1 to 256"),
        (job("a\nb"), "control character"),
        (job("a").delay(Duration::MAX), "100 years"),
    ] {
        let error = queue.push_many([job("fine"), bad]).await.unwrap_err();
        assert_eq!((error.kind(), error.accepted()), (ErrorKind::InvalidInput, 0));
        let text = error.to_string();
        assert!(text.starts_with("job 2: ") && text.contains(says), "{text}");
    }
    assert_eq!(counts(&queue).await, (0, 0, 0));

    let century = job("late").delay(HOUR * 24 * 365 * 100);
    queue.push_many([sized(MAX_PAYLOAD_BYTES).id("x".repeat(256)), century]).await.unwrap();
    let (handler, attempts) = noting(fail);
    queue.worker(retries(0), handler).run(attempts.reach(1)).await.unwrap();
    assert_eq!(counts(&queue).await, (1, 0, 1));
    assert_eq!(queue.dead_letters(None, 1).await.unwrap()[0].payload().len(), MAX_PAYLOAD_BYTES);
}

pub(crate) async fn a_bad_name_or_option_is_refused(site: &Site) {
    for name in ["", "a b", "{a}", "é", "a/b", &"x".repeat(101), "redis://:hunter2@127.0.0.1"] {
        let error = Queue::<String>::open(&site.url, name).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{name}");
        assert!(!format!("{error:?}").contains("hunter2"));
    }
    let queue = site.open().await;
    let worker = || queue.worker(retries(0), fail);
    for bad in [worker().concurrency(0), worker().lease(ms(0)), worker().lease(Duration::MAX)] {
        assert_eq!(bad.run(pending::<()>()).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    worker().grace(Duration::MAX).run(ready(())).await.unwrap();
}

pub(crate) async fn a_newer_format_is_refused_untouched_even_by_a_running_worker(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    queue.push_many([job("running"), job("waiting").delay(HOUR)]).await.unwrap();
    let worker = Running::start(latch.worker(&queue));
    latch.holds(1).await;
    site.set_format("4");
    let before = site.contents();
    latch.release(Ok(()));

    for error in [
        worker.failure().await,
        Queue::<String>::open(&site.url, &site.name).await.unwrap_err(),
        queue.push_job(job("new")).await.unwrap_err(),
        queue.cancel(["waiting"]).await.unwrap_err(),
        queue.stats().await.unwrap_err(),
        queue.dead_letters(None, 1).await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::NewerFormat, "{error}");
        assert!(error.to_string().contains("in format 4,"), "{error}");
    }
    assert_eq!(site.contents(), before);
}

pub(crate) async fn a_job_in_a_newer_format_stops_the_worker_and_is_kept(site: &Site) {
    let (queue, (handler, attempts)) = (site.open().await, noting(fail));
    push(&queue, ["a"]).await;
    site.set_state("a", "v2;new");
    let error = Running::start(queue.worker(retries(0), handler)).failure().await;
    assert_eq!((error.kind(), attempts.all()), (ErrorKind::NewerFormat, vec![]));
    assert_eq!(counts(&queue).await, (1, 0, 0));
    assert!(site.contents().concat().contains("v2;new"));

    site.set_state("a", "garbage");
    assert_eq!(finish(&queue).await, [attempt("a", 1)]);
}

pub(crate) async fn a_damaged_count_of_lost_leases_holds_up_no_job(site: &Site) {
    let queue = site.open().await;
    let (few, many) = (["-1", "0.5", "nan", "some"], ["4294967296", "1e30"]);
    for lost in few.into_iter().chain(many) {
        push(&queue, [lost]).await;
        site.set_number(lost, "lost", lost);
    }
    assert_eq!(finish(&queue).await.len(), few.len());
    for id in many {
        assert_eq!(fate(&queue, id).await.0, Reason::WorkerLost);
    }
}

pub(crate) async fn a_damaged_due_time_holds_up_no_other_job(site: &Site) {
    let queue = site.open().await;
    // To SQLite, `inf` is text.
    for never in ["5999999999999999.5", "1e30", "inf"] {
        push(&queue, ["never", "overdue", "sound"]).await;
        site.set_number("never", "due_at", never);
        site.set_number("overdue", "due_at", "-1.5");
        let worker = Running::start(queue.worker(retries(0), |_| ready(Ok(()))));
        counts_become(&queue, (1, 0, 0)).await;
        worker.stop().await;
        assert_eq!(queue.cancel(["never"]).await.unwrap(), 1);
    }
}

pub(crate) async fn a_damaged_id_is_reported_and_holds_up_no_other_job(site: &Site) {
    let (queue, (handler, attempts)) = (site.open().await, noting(|_| ready(Outcome::Ok(()))));
    push(&queue, ["sound"]).await;
    site.add_job_with_binary_id();
    queue.worker(retries(0), handler).lease(HOUR).run(attempts.reach(1)).await.unwrap();
    assert_eq!((attempts.all(), counts(&queue).await), (vec![attempt("sound", 1)], (0, 1, 0)));
    assert!(logs().contains(&format!(r#"job "{}\xff" cannot run"#, site.name)));
}

pub(crate) async fn a_dead_letter_that_no_cursor_can_pass_is_reported(site: &Site) {
    let queue = site.open().await;
    for position in ["1.5", "1e30", "inf"] {
        push(&queue, ["a"]).await;
        drain(queue.worker(retries(0), fail)).await;
        site.set_number("a", "position", position);
        let error = queue.dead_letters(None, 1).await.unwrap_err().to_string();
        assert!(error.contains(r#"the dead letter "a" is damaged"#), "{position}: {error}");
        assert_eq!(queue.purge_all().await.unwrap(), 1);
    }
}

#[tokio::test]
async fn a_bad_url_is_refused_without_being_repeated() {
    for url in [
        "",
        "hunter2",
        "mysql://me:hunter2@127.0.0.1/db",
        "postgres://me:a/hunter2@127.0.0.1/db",
        "postgres://me:a@hunter2@127.0.0.1/db",
        "postgres://me:1/?hunter2@127.0.0.1/db",
        "postgres://me:hunter2",
        "postgres://?user=me@127.0.0.1&password=hunter2",
        "postgres://127.0.0.1:1/shop&password=hunter2",
        "postgres://127.0.0.1:1?dbname=shop?password=hunter2",
        "postgres://me:%ffhunter2@127.0.0.1",
        "postgres://127.0.0.1?pass=hunter2",
        "postgres://127.0.0.1?sslmode=hunter2",
        "postgres://127.0.0.1?channel_binding=hunter2",
        "postgres://127.0.0.1?target_session_attrs=standby",
        "sqlite://",
        "sqlite://:memory:",
        "sqlite://jobs.db?key=hunter2",
        "redis://",
        "redis://:hunter2",
        "redis://:hunter2@",
        "redis://hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1:99999",
        "redis://:hunter2@127.0.0.1/first",
        "redis://:%ffhunter2@127.0.0.1",
        "redis://127.0.0.1?password=hunter2",
        "redis://:hunter2@127.0.0.1:1,127.0.0.1:2",
        "redis+ring://:hunter2@127.0.0.1",
        "redis+sentinel://:hunter2@127.0.0.1",
        "redis+sentinel://127.0.0.1/main?sentinel_pass=hunter2",
    ] {
        let error = Queue::<String>::open(url, "q").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{url}: {error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}
