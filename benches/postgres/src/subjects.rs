//! The queues behind one face.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use backoff_queue::{NewJob, Policy, Queue};
use graphile_worker::{
    IntoTaskHandlerResult, JobSpec, LocalQueueConfig, RawJobSpec, TaskHandler, WorkerContext,
    WorkerOptions, WorkerUtils,
};
use riverqueue::sqlx::PgPool;
use riverqueue::{BoxError, JobArgs, QueueConfig, WorkOutcome, Workers};
use serde::{Deserialize, Serialize};

/// As many as the benchmark of graphile_worker holds.
pub const IN_HAND: usize = 5000;
/// The least that River allows. It spaces a worker's fetches, and a pusher's notifications.
const RIVERS_COOLDOWN: Duration = Duration::from_millis(1);

/// It takes about 100 bytes, as JSON.
#[derive(Clone, Debug, Serialize, Deserialize, JobArgs)]
#[river(kind = "bench")]
pub struct Payload {
    pub number: u64,
    text: String,
}

impl Payload {
    pub fn new(number: u64) -> Self {
        Self { number, text: format!("{number:072}") }
    }
}

#[derive(Clone)]
pub struct Handler(pub Arc<dyn Fn(u64) + Send + Sync>);

impl std::fmt::Debug for Handler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Handler")
    }
}

pub trait Subject {
    async fn push(&self, payloads: Vec<Payload>) -> Result<()>;
    /// Works until `enough` completes.
    async fn work(&self, handler: Handler, enough: impl Future) -> Result<()>;
}

pub struct Ours {
    pub queue: Queue<Payload>,
    pub keys: Option<u64>,
    pub concurrency: usize,
}

impl Ours {
    pub async fn open(url: &str) -> Result<Self> {
        Ok(Self { queue: Queue::open(url, "bench").await?, keys: None, concurrency: IN_HAND })
    }
}

impl Subject for Ours {
    async fn push(&self, payloads: Vec<Payload>) -> Result<()> {
        let job = |payload: Payload| {
            let key = self.keys.map(|keys| format!("merchant-{}", payload.number * 7919 % keys));
            key.into_iter().fold(NewJob::new(payload), NewJob::key)
        };
        self.queue.push_many(payloads.into_iter().map(job)).await?;
        Ok(())
    }

    async fn work(&self, Handler(handler): Handler, enough: impl Future) -> Result<()> {
        let worker = self.queue.worker(Policy::default(), move |job| {
            handler(job.payload().number);
            std::future::ready(anyhow::Ok(()))
        });
        Ok(worker.concurrency(self.concurrency).run(enough).await?)
    }
}

pub struct Graphile {
    pub url: String,
    pub utils: WorkerUtils,
    pub concurrency: usize,
    /// How many jobs it locks ahead of running them. With none it fetches each as it is needed, which is its default.
    pub local_queue: Option<usize>,
}

impl TaskHandler for Payload {
    const IDENTIFIER: &'static str = "bench";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        context.get_ext::<Handler>().inspect(|Handler(handler)| handler(self.number));
    }
}

impl Graphile {
    pub async fn open(url: &str) -> Result<Self> {
        let options = WorkerOptions::default().database_url(url).listen_os_shutdown_signals(false);
        let utils = options.init().await?.create_utils();
        Ok(Self { url: url.into(), utils, concurrency: 500, local_queue: Some(IN_HAND) })
    }
}

impl Subject for Graphile {
    async fn push(&self, payloads: Vec<Payload>) -> Result<()> {
        let job = |payload| RawJobSpec {
            identifier: "bench".into(),
            payload: serde_json::json!(payload),
            spec: JobSpec::default(),
        };
        self.utils.add_raw_jobs(&Vec::from_iter(payloads.into_iter().map(job))).await?;
        Ok(())
    }

    /// The settings are those of its own `benches/perf_test.rs`.
    async fn work(&self, handler: Handler, enough: impl Future) -> Result<()> {
        let options = WorkerOptions::default()
            .database_url(&self.url)
            .listen_os_shutdown_signals(false)
            .concurrency(self.concurrency)
            .poll_interval(Duration::from_millis(5))
            .complete_job_batch_delay(Duration::from_millis(5));
        let local_queue = self.local_queue.map(|size| LocalQueueConfig::default().with_size(size));
        let options = local_queue.into_iter().fold(options, WorkerOptions::local_queue);
        let worker = options.add_extension(handler).define_job::<Payload>().init().await?;
        let stop = async {
            enough.await;
            worker.request_shutdown();
        };
        Ok(tokio::join!(worker.run(), stop).0?)
    }
}

pub struct River {
    pub pool: PgPool,
    pub pusher: riverqueue::Client,
    pub concurrency: usize,
}

impl River {
    pub async fn open(url: &str) -> Result<Self> {
        let pool = PgPool::connect(url).await?;
        riverqueue::migrate::PostgresMigrator::new(pool.clone()).migrate_up().await?;
        let pusher = riverqueue::Client::builder(pool.clone()).fetch_cooldown(RIVERS_COOLDOWN);
        Ok(Self { pool, pusher: pusher.build()?, concurrency: IN_HAND })
    }
}

impl Subject for River {
    async fn push(&self, payloads: Vec<Payload>) -> Result<()> {
        self.pusher.insert_many(payloads).await?;
        Ok(())
    }

    async fn work(&self, Handler(handler): Handler, enough: impl Future) -> Result<()> {
        let mut workers = Workers::new();
        workers.add_fn(move |_, job: riverqueue::Job<Payload>| {
            handler(job.args.number);
            std::future::ready(Ok::<_, BoxError>(WorkOutcome::Complete))
        })?;
        let client = riverqueue::Client::builder(self.pool.clone())
            .workers(workers)
            .fetch_cooldown(RIVERS_COOLDOWN);
        let client = client.queue("default", QueueConfig::new(self.concurrency)).build()?;
        let mut run = client.start()?;
        enough.await;
        Ok(run.stop().await?)
    }
}
