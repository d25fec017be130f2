//! The two queues behind one face. Both delete a job when it is done, and retry after 10 ms.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use backoff_queue::{Job, NewJob, Policy, Queue};
use bullmq::options::RedisConnectionOptions;
use bullmq::types::{BackoffStrategy, RemoveOnFinish};
use bullmq::{BulkJob, JobOptions, QueueOptions, WorkerOptions};

const NAME: &str = "bench";
const CONCURRENCY: usize = 128;

/// Is given a payload and the attempt's number, and says whether the job succeeded.
pub type Handler = Arc<dyn Fn(&str, u32) -> bool + Send + Sync>;

pub trait Subject: Sized {
    async fn open(url: &str) -> Result<Self>;
    async fn push(&self, payloads: Vec<String>, delay: Duration) -> Result<()>;
    /// Works until `enough` completes and the running jobs are settled.
    async fn work(&self, handler: Handler, enough: impl Future) -> Result<()>;
}

pub struct Ours {
    queue: Queue<String>,
    keys: Option<u32>,
    sequences: Option<u32>,
    concurrency: usize,
    pushed: Cell<u32>,
}

impl Ours {
    /// Gives each job the next of so many keys.
    pub fn over_keys(self, keys: u32) -> Self {
        Self { keys: Some(keys), ..self }
    }

    /// Orders each job by the next of so many values.
    pub fn in_sequences(self, sequences: u32) -> Self {
        Self { sequences: Some(sequences), ..self }
    }

    pub fn at_once(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    fn job(&self, payload: String) -> NewJob<String> {
        let number = self.pushed.replace(self.pushed.get() + 1);
        // The factor scatters them, as real keys do not come in sorted order.
        let one_of = |count| u64::from(number) * 7919 % u64::from(count);
        let key = self.keys.map(|keys| format!("merchant-{}", one_of(keys)));
        let value = self.sequences.map(|sequences| format!("order-{}", one_of(sequences)));
        value
            .into_iter()
            .fold(key.into_iter().fold(NewJob::new(payload), NewJob::key), NewJob::ordered_by)
    }
}

impl Subject for Ours {
    async fn open(url: &str) -> Result<Self> {
        Ok(Self {
            queue: Queue::open(url, NAME).await?,
            keys: None,
            sequences: None,
            concurrency: CONCURRENCY,
            pushed: Cell::new(0),
        })
    }

    async fn push(&self, payloads: Vec<String>, delay: Duration) -> Result<()> {
        self.queue
            .push_many(payloads.into_iter().map(|payload| self.job(payload).delay(delay)))
            .await?;
        Ok(())
    }

    async fn work(&self, handler: Handler, enough: impl Future) -> Result<()> {
        let policy: Policy = r#"fixed(delay = "10ms"), max = 1"#.parse()?;
        let handle = move |job: Job<String>| {
            std::future::ready(handler(job.payload(), job.attempt()).then_some(()).ok_or("failed"))
        };
        Ok(self.queue.worker(policy, handle).concurrency(self.concurrency).run(enough).await?)
    }
}

pub struct BullMq(bullmq::Queue, RedisConnectionOptions);

impl Subject for BullMq {
    async fn open(url: &str) -> Result<Self> {
        let connection = RedisConnectionOptions { url: url.into(), ..Default::default() };
        let options = QueueOptions { connection: connection.clone(), ..Default::default() };
        Ok(Self(bullmq::Queue::with_options(NAME, options).await?, connection))
    }

    async fn push(&self, payloads: Vec<String>, delay: Duration) -> Result<()> {
        let options = JobOptions {
            delay: (!delay.is_zero()).then_some(delay.as_millis() as u64),
            attempts: Some(2),
            backoff: Some(BackoffStrategy::Fixed(10)),
            remove_on_complete: Some(RemoveOnFinish::Bool(true)),
            ..Default::default()
        };
        let job = |payload| BulkJob::with_options("job", payload, options.clone());
        self.0.add_bulk(payloads.into_iter().map(job).collect()).await?;
        Ok(())
    }

    async fn work(&self, handler: Handler, enough: impl Future) -> Result<()> {
        let handle = move |job: bullmq::Job, _| {
            let succeeded =
                handler(job.data().as_str().unwrap_or_default(), job.attempts_made() + 1);
            let failed = || bullmq::Error::ProcessingError("failed".into());
            std::future::ready(succeeded.then_some(serde_json::Value::Null).ok_or_else(failed))
        };
        let options = WorkerOptions {
            connection: self.1.clone(),
            concurrency: CONCURRENCY,
            ..Default::default()
        };
        let worker = bullmq::Worker::with_options(NAME, handle, options).await?;
        enough.await;
        Ok(worker.close(5000).await?)
    }
}
