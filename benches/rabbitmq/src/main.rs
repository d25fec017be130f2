//! Prints the consumer's rate beside a plain lapin loop's when nothing fails, as a Markdown table.
//!
//! Run it through `tests/with-servers rabbitmq`. Both sides have the same prefetch, run handlers
//! side by side, and acknowledge each persistent message after its handler.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use backoff_rabbitmq::lapin::options::QueueDeclareOptions;
use backoff_rabbitmq::lapin::types::{AMQPValue, FieldTable};
use backoff_rabbitmq::lapin::{BasicProperties, Channel, Connection};
use backoff_rabbitmq::{Consumer, Message, Policy};
use futures_util::StreamExt;
use tokio::sync::Notify;
use tokio::task::JoinSet;

const ROUNDS: usize = 9;
const MESSAGES: usize = 10_000;

#[tokio::main]
async fn main() -> Result<()> {
    let url =
        std::env::var("RABBITMQ_URL").context("run this through tests/with-servers rabbitmq")?;
    let connection = Connection::connect(&url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;

    println!("| Median of {ROUNDS} | Ours, messages/s | Plain lapin | Ratio | Ratio's range |");
    println!("|---|---|---|---|---|");
    for (kind, concurrency) in [("classic", 16), ("classic", 256), ("quorum", 256)] {
        let mut rounds = Vec::new();
        for round in 0..ROUNDS {
            let mut rates = [0.0; 2];
            // Each side goes first in turn.
            for side in [round % 2, 1 - round % 2] {
                let queue = format!("bench-{kind}-{concurrency}-{round}-{side}");
                fill(&channel, &queue, kind).await?;
                let began = Instant::now();
                match side {
                    0 => ours(&url, &queue, concurrency).await?,
                    _ => plain(&url, &queue, concurrency).await?,
                }
                rates[side] = MESSAGES as f64 / began.elapsed().as_secs_f64();
                let left = channel.queue_delete(queue.into(), Default::default()).await?;
                ensure!(left == 0, "{} left {left} messages", ["ours", "the plain loop"][side]);
            }
            rounds.push([rates[0], rates[1], rates[0] / rates[1]]);
        }
        let [ours, plain, ratios] = [0, 1, 2].map(|column| {
            let mut values: Vec<_> = rounds.iter().map(|round| round[column]).collect();
            values.sort_by(f64::total_cmp);
            values
        });
        let [ours, plain, ratio] = [&ours, &plain, &ratios].map(|values| values[ROUNDS / 2]);
        println!(
            "| {kind} queue, {concurrency} at once | {ours:.0} | {plain:.0} | {ratio:.2} | {:.2} to {:.2} |",
            ratios[0],
            ratios[ROUNDS - 1]
        );
    }
    Ok(())
}

async fn fill(channel: &Channel, queue: &str, kind: &str) -> Result<()> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
    channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments).await?;
    for _ in 0..MESSAGES {
        let (options, properties) = (Default::default(), BasicProperties::default());
        let persistent = properties.with_delivery_mode(2);
        channel.basic_publish("".into(), queue.into(), options, &[b'x'; 100], persistent).await?;
    }
    ensure!(channel.wait_for_confirms().await?.is_empty(), "messages were returned");
    Ok(())
}

async fn ours(url: &str, queue: &str, concurrency: u16) -> Result<()> {
    let (handled, all_handled) = (AtomicUsize::new(0), Arc::new(Notify::new()));
    let last = all_handled.clone();
    let handler = move |message: Message| {
        black_box(message.payload());
        if handled.fetch_add(1, Relaxed) + 1 == MESSAGES {
            last.notify_one();
        }
        async { anyhow::Ok(()) }
    };
    let consumer = Consumer::new(url, queue, Policy::default(), handler);
    Ok(consumer.concurrency(concurrency.into()).run(all_handled.notified()).await?)
}

async fn plain(url: &str, queue: &str, concurrency: u16) -> Result<()> {
    let connection = Connection::connect(url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.basic_qos(concurrency, Default::default()).await?;
    let mut deliveries = channel
        .basic_consume(queue.into(), "".into(), Default::default(), Default::default())
        .await?;
    let mut running = JoinSet::new();
    for _ in 0..MESSAGES {
        let delivery = deliveries.next().await.context("the consumer was cancelled")??;
        running.spawn(async move {
            black_box(&delivery.data);
            delivery.ack(Default::default()).await
        });
        while let Some(acked) = running.try_join_next() {
            acked??;
        }
    }
    while let Some(acked) = running.join_next().await {
        acked??;
    }
    // A quorum queue's channel may still hold acknowledgements, which a close would drop.
    channel.basic_cancel(deliveries.tag(), Default::default()).await?;
    channel.close(200, "OK".into()).await?;
    Ok(connection.close(200, "OK".into()).await?)
}
