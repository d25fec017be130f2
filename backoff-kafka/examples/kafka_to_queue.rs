//! Flow rather than order: a record that fails is handed to a delay queue, and its partition goes on.
//!
//! `tests/with-servers kafka -- cargo run -p backoff-kafka --example kafka_to_queue`

mod setup;

use std::sync::Mutex;
use std::time::Duration;

use anyhow::ensure;
use backoff_kafka::{Consumer, Policy, Record};
use backoff_queue::{Job, NewJob, Queue};
use tokio::sync::Notify;

static SHIPPED: Mutex<Vec<String>> = Mutex::new(Vec::new());
static LAST_IS_SHIPPED: Notify = Notify::const_new();

async fn ship(order: &str, attempt: u32) -> anyhow::Result<()> {
    ensure!(order != "busy" || attempt >= 3, "the warehouse is busy");
    println!("{order}: shipped at attempt {attempt}");
    SHIPPED.lock().unwrap().push(order.into());
    if order == "last" {
        LAST_IS_SHIPPED.notify_one();
    }
    Ok(())
}

async fn ship_or_queue(record: Record, queue: Queue<String>) -> anyhow::Result<()> {
    let order = String::from_utf8_lossy(record.payload().unwrap_or_default()).into_owned();
    if ship(&order, 1).await.is_err() {
        // Under the record's id, a record that is delivered twice is queued once.
        let job = NewJob::new(order).id(record.id()).attempts(1).delay(Duration::from_millis(200));
        queue.push_job(job).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let config = setup::config("flowing")?;
    setup::topic(&config, "parcels", &[&["first", "busy", "last"]]).await?;
    let folder = tempfile::tempdir()?;
    let queue =
        Queue::open(&format!("sqlite://{}/retries.db", folder.path().display()), "parcels").await?;

    // Only a failure of the queue itself now holds the partition up, and that is never given up.
    let until_queued: Policy = r#"max = "unlimited""#.parse()?;
    let retries = queue.clone();
    Consumer::new(config, ["parcels"], until_queued, move |it| ship_or_queue(it, retries.clone()))
        .run(tokio::time::timeout(setup::PATIENCE, LAST_IS_SHIPPED.notified()))
        .await?;

    // A service would run this beside the consumer, with `tokio::try_join!`.
    let policy: Policy = r#"linear(base = "200ms"), max = 5"#.parse()?;
    let again = |job: Job<String>| async move { ship(job.payload(), job.attempt()).await };
    queue.worker(policy, again).until_empty().run(tokio::time::sleep(setup::PATIENCE)).await?;

    ensure!(*SHIPPED.lock().unwrap() == ["first", "last", "busy"], "the partition did not flow");
    Ok(())
}
