//! Jobs that are grouped by the kind of their error.

use std::future::ready;

use backoff_queue::{ErrorGroup, ErrorKind, Filter, Job, JobState, NewJob, Queue};

use crate::harness::*;
use crate::listing::ids;
use crate::site::Site;

/// Makes a dead letter of each job, whose payload is its error.
async fn bury(queue: &Queue<String>, jobs: impl IntoIterator<Item = NewJob<String>>) {
    queue.push_many(jobs).await.unwrap();
    let fail = |job: Job<String>| ready(Err(job.payload().clone()));
    drain(queue.worker(retries(0), fail).concurrency(500).per_key(500)).await;
}

fn sizes(groups: &[ErrorGroup]) -> Vec<(&str, u64)> {
    groups.iter().map(|group| (group.error(), group.count())).collect()
}

pub(crate) async fn errors_are_counted_by_kind_state_and_key(site: &Site) {
    let queue = site.open().await;
    assert_eq!(queue.errors(Filter::new()).search_all().await.unwrap(), []);
    let unavailable = |n| NewJob::new(format!("order {n}: HTTP 503"));
    bury(&queue, (0..1100).map(|n| unavailable(n).key(format!("k{}", (n % 50).min(24))))).await;
    bury(&queue, [NewJob::new("order 7: HTTP 404".into()).id("404")]).await;
    queue.push_many([unavailable(7).id("again"), job("new").delay(HOUR)]).await.unwrap();
    let (handler, attempts) = noting(|job| ready(Err(job.payload().clone())));
    let worker = queue.worker(retries(1), handler).retry_after(|_| Some(HOUR));
    worker.run(attempts.reach(1)).await.unwrap();

    let mut errors = queue.errors(Filter::new());
    let groups = errors.search_all().await.unwrap();
    assert_eq!(sizes(&groups), [("order *: HTTP 503", 1101), ("order *: HTTP 404", 1)]);
    assert_eq!((errors.searched(), errors.ungrouped()), (1103, 0));
    let [common, rare] = &groups[..] else { unreachable!() };
    assert_eq!([JobState::Waiting, JobState::Dead].map(|it| common.count_in(it)), [1, 1100]);
    assert!(common.keys().take(2).eq([("k24", 572), ("k0", 22)]));
    assert_eq!((common.keys().len(), common.has_more_keys()), (20, true));
    assert_eq!((rare.keys().len(), rare.has_more_keys()), (0, false));
    for group in &groups {
        for text in [group.error(), group.example()] {
            let found = ids(queue.jobs(Filter::new().error_like(text))).await;
            assert_eq!(found.len() as u64, group.count());
        }
    }

    let mut of_key = queue.errors(Filter::new().key("k3")).state(JobState::Dead);
    assert_eq!(sizes(&of_key.search_all().await.unwrap()), [("order *: HTTP 503", 22)]);
    let refused = queue.errors(Filter::new().error_like("")).search_next().await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidInput);
}

pub(crate) async fn a_common_error_is_found_after_thousands_that_differ(site: &Site) {
    let queue = site.open().await;
    let word = |n: u32| String::from_iter(n.to_string().bytes().map(|digit| (digit + 64) as char));
    bury(&queue, (0..2500).map(|n| NewJob::new(format!("no {}", word(n))))).await;
    bury(&queue, (0..30).map(|n| NewJob::new(format!("late {n}")))).await;

    let mut errors = queue.errors(Filter::new());
    let groups = errors.search_all().await.unwrap();
    assert_eq!((sizes(&groups)[0], groups.len(), errors.ungrouped()), (("late *", 30), 1501, 1000));
}

pub(crate) async fn a_search_for_errors_ends_though_jobs_keep_coming(site: &Site) {
    let queue = site.open().await;
    bury(&queue, [job("dead")]).await;
    let more = async || queue.push_many((0..1100).map(|_| NewJob::new(String::new()))).await;
    more().await.unwrap();
    let mut errors = queue.errors(Filter::new());
    while errors.search_next().await.unwrap() {
        more().await.unwrap();
    }
    assert_eq!((sizes(&errors.groups()), errors.searched()), (vec![("dead", 1)], 4001));
}
