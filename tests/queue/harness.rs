//! The words in which cases are written.

use std::future::{Ready, pending, ready};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backoff_queue::{Error, Job, NewJob, Policy, Queue, Reason, Worker};
pub(crate) use backoff_tests::install;
use backoff_tests::{eventually, in_time};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

/// Longer than any test: a wait or lease that must not end.
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const CLIENT: &str = env!("CARGO_BIN_EXE_queue-client");

pub(crate) type Outcome = Result<(), String>;

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn policy(text: &str) -> Policy {
    text.parse().unwrap()
}

/// `max` retries, with next to no wait.
pub(crate) fn retries(max: u32) -> Policy {
    policy(&format!(r#"fixed(delay = "1ms"), max = {max}"#))
}

/// A job whose payload is its id.
pub(crate) fn job(id: impl ToString) -> NewJob<String> {
    NewJob::new(id.to_string()).id(id.to_string())
}

pub(crate) async fn push(queue: &Queue<String>, ids: impl IntoIterator<Item: ToString>) {
    let pushed = queue.push_many(ids.into_iter().map(job)).await.unwrap();
    assert!(pushed.iter().all(|it| !it.is_duplicate()));
}

/// Pushes `count` jobs of one key, with the ids `KEY1`, `KEY2` and so on.
pub(crate) async fn push_keyed(queue: &Queue<String>, key: &str, count: usize) {
    let jobs = (1..=count).map(|n| job(format!("{key}{n}")).key(key));
    assert!(queue.push_many(jobs).await.unwrap().iter().all(|pushed| !pushed.is_duplicate()));
}

/// Lets every job succeed, one at a time, and gives their ids.
pub(crate) async fn finish_in_order(queue: &Queue<String>) -> Vec<String> {
    let (handler, attempts) = noting(|_| ready(Ok(())));
    drain(queue.worker(retries(0), handler).concurrency(1)).await;
    attempts.all().into_iter().map(|(id, _)| id).collect()
}

/// Long enough for every worker to have looked for jobs, when it should find none.
pub(crate) async fn let_workers_look() {
    tokio::time::sleep(ms(600)).await;
}

/// Waiting, running and dead.
pub(crate) async fn counts<T>(queue: &Queue<T>) -> (u64, u64, u64) {
    let stats = queue.stats().await.unwrap();
    (stats.waiting(), stats.running(), stats.dead())
}

pub(crate) async fn counts_become<T>(queue: &Queue<T>, expected: (u64, u64, u64)) {
    eventually(&format!("counts of {expected:?}"), async || counts(queue).await == expected).await;
}

/// The reason, attempts and error of a dead letter.
pub(crate) async fn fate(queue: &Queue<String>, id: &str) -> (Reason, u32, String) {
    let letter = queue.dead_letter(id).await.unwrap().expect("no such dead letter");
    (letter.reason(), letter.attempts(), letter.error().into())
}

pub(crate) fn fail(_: Job<String>) -> Ready<Outcome> {
    ready(Err("no".into()))
}

pub(crate) async fn drain(worker: Worker<String, String>) {
    in_time("the queue to drain", worker.until_empty().run(pending::<()>())).await.unwrap();
}

/// Lets every job succeed, and gives the id and number of each attempt.
pub(crate) async fn finish(queue: &Queue<String>) -> Vec<(String, u32)> {
    let (handler, attempts) = noting(|_| ready(Ok(())));
    drain(queue.worker(retries(0), handler).concurrency(500)).await;
    attempts.all()
}

pub(crate) fn attempt(id: &str, number: u32) -> (String, u32) {
    (id.into(), number)
}

/// The handler, and the id and number of each attempt that it begins.
pub(crate) fn noting<A>(
    handler: impl Fn(Job<String>) -> A + Send + Sync,
) -> (impl Fn(Job<String>) -> A + Send + Sync, Notes<(String, u32)>) {
    let notes = Notes::new();
    let note = notes.writer();
    let noted = move |job: Job<String>| {
        note(attempt(job.id(), job.attempt()));
        handler(job)
    };
    (noted, notes)
}

pub(crate) fn client(arguments: &[&str]) -> Command {
    let mut command = Command::new(CLIENT);
    command.args(arguments);
    command
}

/// A list that handlers and hooks add to.
pub(crate) struct Notes<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Send> Notes<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn writer(&self) -> impl Fn(T) + Clone + Send + Sync + use<T> {
        let list = self.0.clone();
        move |note| list.lock().unwrap().push(note)
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) async fn reach(&self, count: usize) {
        eventually(&format!("{count} notes"), async || self.all().len() >= count).await;
    }
}

/// Keeps handlers running until the case lets them end.
#[derive(Clone, Default)]
pub(crate) struct Latch(watch::Sender<Option<Outcome>>);

impl Latch {
    pub(crate) fn wait(&self) -> impl Future<Output = Outcome> + Send + use<> {
        let mut outcome = self.0.subscribe();
        async move { outcome.wait_for(Option::is_some).await.unwrap().clone().unwrap() }
    }

    pub(crate) fn worker(&self, queue: &Queue<String>) -> Worker<String, String> {
        let latch = self.clone();
        queue.worker(retries(0), move |_| latch.wait()).lease(HOUR)
    }

    pub(crate) fn release(&self, outcome: Outcome) {
        self.0.send_replace(Some(outcome));
    }

    /// Waits until exactly this many handlers are held, neither ended nor cancelled.
    pub(crate) async fn holds(&self, count: usize) {
        eventually(&format!("{count} handlers"), async || self.0.receiver_count() == count).await;
    }
}

/// A worker in the background.
pub(crate) struct Running(oneshot::Sender<()>, JoinHandle<Result<(), Error>>);

impl Running {
    pub(crate) fn start(worker: Worker<String, String>) -> Self {
        let (stop, shutdown) = oneshot::channel();
        Self(stop, tokio::spawn(worker.run(shutdown)))
    }

    pub(crate) async fn stop(self) {
        drop(self.0);
        in_time("a worker to stop", self.1).await.unwrap().unwrap();
    }

    /// The error with which it stops unasked.
    pub(crate) async fn failure(self) -> Error {
        in_time("a worker to fail", self.1).await.unwrap().unwrap_err()
    }
}
