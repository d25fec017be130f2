//! Lists of jobs, and their filters.

use std::future::ready;

use backoff_queue::{
    ErrorKind, Filter, Job, JobCursor, JobState, JobSummary, Jobs, NewJob, Queue, Reason,
};

use crate::harness::*;
use crate::site::Site;

async fn all(mut jobs: Jobs) -> Vec<JobSummary> {
    let mut all = Vec::new();
    while let Some(batch) = jobs.next_batch(usize::MAX).await.unwrap() {
        all.extend(batch);
    }
    all
}

pub(crate) async fn ids(jobs: Jobs) -> Vec<String> {
    all(jobs).await.iter().map(|job| job.id().into()).collect()
}

pub(crate) async fn waiting(queue: &Queue<String>) -> Vec<JobSummary> {
    all(queue.jobs(Filter::new()).state(JobState::Waiting)).await
}

pub(crate) async fn a_list_has_each_job_in_its_own_state(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    assert_eq!(ids(queue.jobs(Filter::new())).await, [""; 0]);
    push(&queue, ["dead"]).await;
    drain(queue.worker(retries(1), fail)).await;
    push(&queue, ["running", "lost", "also running"]).await;
    let worker = Running::start(latch.worker(&queue).concurrency(3));
    latch.holds(3).await;
    site.expire_lease("lost");
    queue
        .push_many([job("later").delay(2 * HOUR).attempts(3), job("soon").delay(HOUR)])
        .await
        .unwrap();

    let jobs = all(queue.jobs(Filter::new())).await;
    let seen: Vec<_> =
        jobs.iter().map(|job| (job.id(), job.state(), job.attempts(), job.error())).collect();
    let expected = [
        ("lost", JobState::Waiting, 0, None),
        ("soon", JobState::Waiting, 0, None),
        ("later", JobState::Waiting, 3, None),
        ("also running", JobState::Running, 0, None),
        ("running", JobState::Running, 0, None),
        ("dead", JobState::Dead, 2, Some("no")),
    ];
    assert_eq!((seen, jobs[5].reason()), (expected.into(), Some(Reason::RetriesExhausted)));
    for job in &jobs {
        assert_eq!(queue.job(job.id()).await.unwrap().unwrap().summary(), job);
    }
    assert_eq!(
        ids(queue.jobs(Filter::new()).state(JobState::Running)).await,
        ["also running", "running"]
    );
    assert_eq!(ids(queue.jobs(Filter::new()).state(JobState::Done)).await, [""; 0]);
    assert_eq!(ids(queue.jobs(Filter::new().error("n")).state(JobState::Dead)).await, ["dead"]);
    latch.release(Ok(()));
    worker.stop().await;
}

pub(crate) async fn pages_give_each_job_once_though_the_last_of_each_has_gone(site: &Site) {
    let queue = site.open().await;
    // These ids sort differently in most locales.
    let id = |n: usize| format!("{}{n}", ["a", "B", "é", " :%"][n % 4]);
    push(&queue, (0..2300).map(id)).await;
    let (mut seen, mut after) = (Vec::new(), None::<JobCursor>);
    for page in 1.. {
        let mut jobs =
            after.into_iter().fold(queue.jobs(Filter::new()).state(JobState::Waiting), Jobs::after);
        let batch = jobs.next_batch(230).await.unwrap().unwrap();
        assert_eq!(batch.len(), 230);
        queue.cancel([batch[229].id()]).await.unwrap();
        seen.extend(batch.iter().map(|job| job.id().to_owned()));
        let Some(text) = jobs.cursor().map(|cursor| cursor.to_string()) else { break };
        assert!(
            page < 10
                && text
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b":.%-_".contains(&byte)),
            "{text}"
        );
        after = Some(text.parse().unwrap());
    }
    let mut pushed: Vec<_> = (0..2300).map(id).collect();
    seen.sort();
    pushed.sort();
    assert_eq!(seen, pushed);
    for text in ["", "waiting", "waiting:NaN:0:a", "lost:1:0:a", "dead:1:x:a"] {
        assert_eq!(
            text.parse::<JobCursor>().unwrap_err().kind(),
            ErrorKind::InvalidInput,
            "{text}"
        );
    }
}

pub(crate) async fn a_damaged_job_hides_no_other_from_a_list(site: &Site) {
    let queue = site.open().await;
    push(&queue, ["a", "b", "c"]).await;
    site.add_job_with_binary_id();
    site.set_number("b", "due_at", "inf");
    site.set_state("c", "garbage");
    let mut listed = ids(queue.jobs(Filter::new())).await;
    listed.retain(|id| id != "b");
    assert_eq!(listed, ["a", "c"]);
    assert_eq!(queue.stats().await.unwrap().waiting(), 4);
}

pub(crate) async fn waiting_jobs_come_as_they_fall_due_whatever_their_keys(site: &Site) {
    let queue = site.open().await;
    let key = |n: u32| [None, Some("a"), Some("ab"), Some("b")][n as usize % 4];
    let job = |n| key(n).into_iter().fold(job(n).delay(HOUR * (n + 1)), NewJob::key);
    queue.push_many((0..2500).rev().map(job)).await.unwrap();
    assert!(ids(queue.jobs(Filter::new())).await.into_iter().eq((0..2500).map(|n| n.to_string())));

    // The jobs of other keys are not so much as read.
    let mut of_key = queue.jobs(Filter::new().key("a")).state(JobState::Waiting);
    let first = of_key.next_batch(600).await.unwrap().unwrap();
    assert_eq!((first.len(), first[599].id(), of_key.searched()), (600, "2397", 600));
    assert!(ids(of_key).await.into_iter().eq((2401..2500).step_by(4).map(|n| n.to_string())));
}

pub(crate) async fn a_filter_takes_the_whole_key_and_part_of_the_last_error(site: &Site) {
    let queue = site.open().await;
    for (id, key) in [("dead", "a"), ("waits", "a"), ("done", "a"), ("other", "ab")] {
        queue.push_job(job(id).key(key)).await.unwrap();
    }
    let handler = |job: Job<String>| match (job.id(), job.attempt()) {
        (_, 1) => ready(Err("first".to_owned())),
        ("done", _) => ready(Ok(())),
        (id, _) => ready(Err(format!("{id}: 503 \"%_\"\né"))),
    };
    let (handler, attempts) = noting(handler);
    let worker =
        queue.worker(retries(5), handler).keep_done(HOUR).when(|error| !error.starts_with("dead"));
    worker
        .retry_after(|error| error.contains("503").then_some(HOUR))
        .run(attempts.reach(8))
        .await
        .unwrap();

    let matching = async |filter| {
        let mut ids = ids(queue.jobs(filter)).await;
        ids.sort();
        ids
    };
    assert_eq!(matching(Filter::new().key("a")).await, ["dead", "done", "waits"]);
    assert_eq!(matching(Filter::new().error("\"%_\"\né")).await, ["dead", "other", "waits"]);
    assert_eq!(matching(Filter::new().error("503").key("a")).await, ["dead", "waits"]);
    assert_eq!(matching(Filter::new().error("first")).await, ["done"]);
    for filter in [Filter::new().error("DEAD"), Filter::new().error("5_3"), Filter::new().key("b")]
    {
        assert_eq!(matching(filter).await, [""; 0]);
    }
    for filter in [Filter::new().error(""), Filter::new().key("")] {
        assert_eq!(
            queue.jobs(filter).next_batch(1).await.unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
}

pub(crate) async fn a_search_reads_a_thousand_jobs_at_a_time(site: &Site) {
    let queue = site.open().await;
    push_keyed(&queue, "a", 2500).await;
    let (mut jobs, mut steps) =
        (queue.jobs(Filter::new().error("none")).state(JobState::Waiting), Vec::new());
    while let Some(batch) = jobs.next_batch(1).await.unwrap() {
        steps.push((batch.len(), jobs.searched()));
    }
    assert_eq!(steps, [(0, 1000), (0, 2000), (0, 2500)]);
}
