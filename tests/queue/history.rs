//! What a queue remembers of a job, and for how long.

use std::future::ready;
use std::time::SystemTime;

use backoff_queue::{Job, JobRecord, JobState, NewJob, Queue};
use backoff_tests::eventually;

use crate::harness::*;
use crate::site::Site;

async fn record(queue: &Queue<String>, id: &str) -> JobRecord {
    queue.job(id).await.unwrap().expect("no such job")
}

fn failures(record: &JobRecord) -> Vec<(u32, &str)> {
    record.failures().iter().map(|failure| (failure.attempt(), failure.error())).collect()
}

pub(crate) async fn a_record_follows_its_job_through_each_state(site: &Site) {
    let queue = site.open().await;
    for key in [None, Some("a")] {
        let (latch, before) = (Latch::default(), SystemTime::now() - ms(1));
        let job = |id| key.into_iter().fold(job(id), NewJob::key);
        queue.push_many([job("now"), job("later").delay(HOUR).attempts(2)]).await.unwrap();
        let later = record(&queue, "later").await;
        let pushed_at = later.pushed_at().unwrap();
        assert!((before..SystemTime::now()).contains(&pushed_at));
        assert_eq!(
            (later.summary().state(), later.summary().key(), later.summary().attempts()),
            (JobState::Waiting, key, 2)
        );
        assert_eq!((later.summary().id(), later.payload()), ("later", &br#""later""#[..]));
        assert!(
            (pushed_at + HOUR..pushed_at + HOUR + ms(5))
                .contains(&later.summary().due_at().unwrap())
        );

        let worker = Running::start(latch.worker(&queue));
        latch.holds(1).await;
        let running = record(&queue, "now").await;
        assert_eq!(
            (running.summary().state(), running.summary().due_at(), running.summary().ended_at()),
            (JobState::Running, None, None)
        );
        latch.release(Err("no".into()));
        worker.stop().await;
        let dead = record(&queue, "now").await;
        assert_eq!(
            (dead.summary().state(), dead.summary().attempts(), failures(&dead)),
            (JobState::Dead, 1, vec![(1, "no")])
        );
        assert_eq!(
            (dead.pushed_at(), dead.summary().ended_at()),
            (Some(pushed_at), Some(dead.failures()[0].at()))
        );

        assert_eq!(queue.purge(["now"]).await.unwrap() + queue.cancel(["later"]).await.unwrap(), 2);
        assert_eq!(queue.job("now").await.unwrap(), None);
        assert_eq!(site.contents(), [""; 0]);
    }
}

pub(crate) async fn the_last_five_failures_are_kept_through_a_redrive(site: &Site) {
    let queue = site.open().await;
    push(&queue, ["a"]).await;
    let pushed_at = record(&queue, "a").await.pushed_at();
    let text = |attempt| format!("é\n\"{attempt}\"\0\r\n");
    let handler = move |job: Job<String>| ready(Err(text(job.attempt())));
    drain(queue.worker(retries(3), handler)).await;
    queue.redrive(["a"]).await.unwrap();
    let redriven = record(&queue, "a").await;
    assert_eq!((redriven.summary().attempts(), redriven.failures().len()), (0, 4));

    drain(queue.worker(retries(2), handler)).await;
    let (dead, texts) = (record(&queue, "a").await, [3, 4, 1, 2, 3].map(|n| (n, text(n))));
    assert!(failures(&dead).into_iter().eq(texts.iter().map(|(n, text)| (*n, &**text))));
    assert_eq!(dead.pushed_at(), pushed_at);
    queue.redrive(["a"]).await.unwrap();
    finish(&queue).await;
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_kept_job_is_visible_and_a_duplicate_but_is_nothing_else(site: &Site) {
    let queue = site.open().await;
    queue.push_many([job("plain"), job("keyed").key("a")]).await.unwrap();
    let handler = |job: Job<String>| if job.attempt() == 1 { fail(job) } else { ready(Ok(())) };
    drain(queue.worker(retries(1), handler).keep_done(HOUR)).await;
    for (id, key) in [("plain", None), ("keyed", Some("a"))] {
        let pushed = queue.push_job(key.into_iter().fold(job(id), NewJob::key)).await.unwrap();
        assert!(pushed.is_duplicate() && !pushed.is_revived());
        let changed =
            [queue.cancel([id]).await, queue.redrive([id]).await, queue.purge([id]).await];
        assert_eq!(changed.map(Result::unwrap), [0; 3]);
        assert_eq!(queue.dead_letter(id).await.unwrap(), None);
        let done = record(&queue, id).await;
        assert_eq!(
            (done.summary().state(), done.summary().key(), done.summary().attempts()),
            (JobState::Done, key, 2)
        );
        assert_eq!(failures(&done), [(1, "no")]);
        assert!(done.summary().ended_at() >= Some(done.failures()[0].at()));
    }
    assert_eq!((counts(&queue).await, finish(&queue).await), ((0, 0, 0), vec![]));
}

pub(crate) async fn a_kept_job_goes_when_its_time_is_up(site: &Site) {
    let queue = site.open().await;
    push_keyed(&queue, "a", 1500).await;
    drain(
        queue
            .worker(retries(0), |_| ready(Ok(())))
            .per_key(500)
            .concurrency(500)
            .keep_done(ms(1000)),
    )
    .await;
    eventually("the last to expire", async || queue.job("a1500").await.unwrap().is_none()).await;
    assert!(!queue.push_job(job("a1500").delay(HOUR)).await.unwrap().is_duplicate());
    let again = record(&queue, "a1500").await;
    assert_eq!(
        (again.summary().state(), again.summary().key(), again.summary().attempts()),
        (JobState::Waiting, None, 0)
    );
    assert_eq!(queue.cancel(["a1500"]).await.unwrap(), 1);

    // Any worker deletes them, even one with nothing else to do.
    let all_gone = eventually("them to be deleted", async || site.contents().is_empty());
    queue.worker(retries(0), fail).run(all_gone).await.unwrap();
}
