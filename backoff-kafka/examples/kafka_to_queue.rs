//! Flow rather than order: a record that fails is handed to a delay queue, and its partition goes on.
//!
//! `tests/with-servers kafka -- cargo run -p backoff-kafka --features queue --example kafka_to_queue`

mod setup;

use std::sync::LazyLock;

use anyhow::ensure;
use backoff_kafka::{Consumer, Policy, Record};
use backoff_queue::Queue;
use tokio::sync::watch;

static SHIPPED: LazyLock<watch::Sender<Vec<String>>> = LazyLock::new(Default::default);

async fn ship(record: Record) -> anyhow::Result<()> {
    let order = str::from_utf8(record.payload().unwrap_or_default())?;
    ensure!(order != "busy" || record.attempt() >= 3, "the warehouse is busy");
    println!("{order}: shipped at attempt {} of {}", record.attempt(), record.id());
    SHIPPED.send_modify(|shipped| shipped.push(order.into()));
    Ok(())
}

async fn all_are_shipped() {
    let mut shipped = SHIPPED.subscribe();
    drop(tokio::time::timeout(setup::PATIENCE, shipped.wait_for(|all| all.len() == 3)).await);
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let config = setup::config("flowing")?;
    setup::topic(&config, "parcels", &[&["first", "busy", "last"]]).await?;
    let folder = tempfile::tempdir()?;
    let url = format!("sqlite://{}/retries.db", folder.path().display());
    let policy: Policy = r#"linear(base = "500ms"), max = 5"#.parse()?;

    let queue = Queue::open(&url, "parcels").await?;
    let consumer = Consumer::new(config, ["parcels"], policy.clone(), ship).retry_in(&queue);
    let worker = queue.worker(policy, |job| ship(job.into()));
    let (consumed, worked) =
        tokio::join!(consumer.run(all_are_shipped()), worker.run(all_are_shipped()));
    consumed?;
    worked?;

    ensure!(*SHIPPED.borrow() == ["first", "last", "busy"], "the partition did not flow");
    Ok(())
}
