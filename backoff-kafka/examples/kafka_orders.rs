//! Orders on two partitions. One is shipped at its third attempt and one never, while the rest
//! flow past them on the other partition.
//!
//! `tests/with-servers kafka -- cargo run -p backoff-kafka --example kafka_orders`

mod setup;

use anyhow::{bail, ensure};
use backoff_kafka::{Consumer, Policy, Record};
use tokio::sync::mpsc;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let config = setup::config("shipping")?;
    setup::topic(&config, "orders", &[&["busy", "invalid", "after"], &["a", "b", "c"]]).await?;
    setup::topic(&config, "orders-dlt", &[&[]]).await?;

    let (shipped, mut log) = mpsc::unbounded_channel();
    let ship = move |record: Record| {
        let shipped = shipped.clone();
        async move {
            match str::from_utf8(record.payload().unwrap_or_default())? {
                "busy" if record.attempt() < 3 => bail!("the warehouse is busy"),
                "invalid" => bail!("no such product"),
                order => Ok(shipped.send(order.to_owned())?),
            }
        }
    };
    let mut order = Vec::new();
    let five_are_shipped = async {
        while order.len() < 5
            && let Some(name) = log.recv().await
        {
            println!("{name}: shipped");
            order.push(name);
        }
    };

    let policy: Policy = r#"linear(base = "200ms"), max = 2, jitter"#.parse()?;
    Consumer::new(config, ["orders"], policy, ship)
        .dead_letter_topic("orders-dlt")
        .on_retry(|error, event| println!("{error}; waiting {:.0?}", event.wait()))
        .on_give_up(|error, event| println!("{error}; a dead letter ({})", event.reason()))
        .run(tokio::time::timeout(setup::PATIENCE, five_are_shipped))
        .await?;

    order.retain(|name| name.len() > 1);
    ensure!(order == ["busy", "after"], "the first partition lost its order: {order:?}");
    Ok(())
}
