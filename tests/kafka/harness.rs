//! The words in which cases are written.

use std::future::{Ready, ready};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use backoff_kafka::rdkafka::Message;
pub(crate) use backoff_kafka::rdkafka::types::{RDKafkaApiKey as Api, RDKafkaRespErr as Code};
pub(crate) use backoff_kafka::{Consumer, ErrorKind, Record};
use backoff_kafka::{Error, Policy};
pub(crate) use backoff_tests::{eventually, in_time};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

pub(crate) use crate::site::Site;

/// Longer than any test: a wait or grace that must not end.
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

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

/// Retries that never run out, each after this wait.
pub(crate) fn waits(wait: Duration) -> Policy {
    Policy::builder().fixed(wait).unlimited().build().unwrap()
}

pub(crate) fn word(record: &Record) -> String {
    String::from_utf8_lossy(record.payload().unwrap_or(b"null")).into()
}

pub(crate) fn succeed(_: Record) -> Ready<Outcome> {
    ready(Ok(()))
}

/// Fails the first `times` attempts at each record whose word starts with `bad`.
pub(crate) fn fail_bad(times: u32) -> impl Fn(Record) -> Ready<Outcome> + Clone {
    move |record| {
        let fails = word(&record).starts_with("bad") && record.attempt() <= times;
        ready(if fails { Err(format!("no {}", record.attempt())) } else { Ok(()) })
    }
}

pub(crate) const ALWAYS: u32 = u32::MAX;

impl Site {
    /// A consumer of the site's topic, and each attempt that it begins.
    pub(crate) fn consumer<A: Future<Output = Outcome> + Send + 'static>(
        &self,
        policy: impl backoff_core::PolicyOrName,
        handler: impl Fn(Record) -> A + Send + Sync + 'static,
    ) -> (Consumer<String>, Attempts) {
        let attempts = Attempts::new();
        (Consumer::new(self.config.clone(), [&self.name], policy, attempts.of(handler)), attempts)
    }

    pub(crate) fn start<A: Future<Output = Outcome> + Send + 'static>(
        &self,
        policy: impl backoff_core::PolicyOrName,
        handler: impl Fn(Record) -> A + Send + Sync + 'static,
    ) -> (Running, Attempts) {
        let (consumer, attempts) = self.consumer(policy, handler);
        (Running::start(consumer), attempts)
    }

    /// Lets a new consumer succeed with every record up to `last`, and tells its story.
    pub(crate) async fn finish(&self, last: &str) -> String {
        let (running, attempts) = self.start(retries(0), succeed);
        attempts.see(last).await;
        running.stop().await;
        attempts.story(0)
    }
}

/// A list that handlers and hooks add to.
#[derive(Clone)]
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

pub(crate) type Attempts = Notes<(Record, Instant)>;

impl Attempts {
    pub(crate) fn of<A, F: Fn(Record) -> A>(&self, handler: F) -> impl Fn(Record) -> A + use<A, F> {
        let note = self.writer();
        move |record| {
            note((record.clone(), Instant::now()));
            handler(record)
        }
    }

    /// A partition's attempts, as in `a bad bad#2 b`.
    pub(crate) fn story(&self, partition: i32) -> String {
        let all = self.all().into_iter().filter(|(it, _)| it.message().partition() == partition);
        all.map(|(record, _)| label(&record)).collect::<Vec<_>>().join(" ")
    }

    /// Waits for an attempt such as `bad#2`, and gives the time at which it first began.
    pub(crate) async fn see(&self, attempt: &str) -> Instant {
        let find = || self.all().into_iter().find(|(record, _)| label(record) == attempt);
        eventually(&format!("the attempt {attempt}"), async || find().is_some()).await;
        find().unwrap().1
    }
}

fn label(record: &Record) -> String {
    match record.attempt() {
        1 => word(record),
        later => format!("{}#{later}", word(record)),
    }
}

/// Keeps handlers running, or failing, until the case opens it.
#[derive(Clone, Default)]
pub(crate) struct Gate(watch::Sender<bool>);

impl Gate {
    /// Holds each record whose word starts with `slow`, and fails each that starts with `bad`.
    pub(crate) fn handler(&self) -> impl Fn(Record) -> BoxedAttempt + use<> {
        let gate = self.0.clone();
        move |record| match word(&record) {
            word if word.starts_with("slow") => {
                let mut open = gate.subscribe();
                Box::pin(async move { open.wait_for(|it| *it).await.map(drop).map_err(|_| word) })
            }
            word if word.starts_with("bad") && !*gate.borrow() => Box::pin(ready(Err(word))),
            _ => Box::pin(ready(Ok(()))),
        }
    }

    pub(crate) fn open(&self) {
        self.0.send_replace(true);
    }

    /// The handlers that it holds, neither ended nor cancelled.
    pub(crate) fn held(&self) -> usize {
        self.0.receiver_count()
    }

    pub(crate) async fn holds(&self, count: usize) {
        eventually(&format!("{count} handlers"), async || self.held() == count).await;
    }
}

type BoxedAttempt = std::pin::Pin<Box<dyn Future<Output = Outcome> + Send>>;

/// A consumer in the background.
pub(crate) struct Running(oneshot::Sender<()>, JoinHandle<Result<(), Error>>);

impl Running {
    pub(crate) fn start(consumer: Consumer<String>) -> Self {
        let (stop, shutdown) = oneshot::channel();
        Self(stop, tokio::spawn(consumer.run(shutdown)))
    }

    /// Asks for shutdown now, and gives what `run` returns.
    pub(crate) fn shut_down(self) -> impl Future<Output = Result<(), Error>> {
        drop(self.0);
        async { in_time("a consumer to stop", self.1).await.unwrap() }
    }

    pub(crate) async fn stop(self) {
        self.shut_down().await.unwrap();
    }

    pub(crate) async fn drop_the_future(self) {
        self.1.abort();
        assert!(self.1.await.unwrap_err().is_cancelled());
    }

    /// The text of the error with which it stops unasked.
    pub(crate) async fn fails(self, kind: ErrorKind) -> String {
        let error = in_time("a consumer to fail", self.1).await.unwrap().unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        error.to_string()
    }
}

/// Gives something that must not happen the time to. A slow machine can only hide a fault.
pub(crate) async fn a_while() {
    tokio::time::sleep(ms(1200)).await;
}
