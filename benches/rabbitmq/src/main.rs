//! Prints the rates of a consumer and of a redrive beside plain lapin loops, as a Markdown table.
//!
//! Run it through `tests/with-servers rabbitmq`. Both sides have the same prefetch, and acknowledge
//! each persistent message after its handler, or after the confirm of its copy. An argument selects
//! the rows whose names contain it.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use backoff_rabbitmq::lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use backoff_rabbitmq::lapin::types::{AMQPValue, FieldTable};
use backoff_rabbitmq::lapin::{BasicProperties, Channel, Confirmation, Connection};
use backoff_rabbitmq::{Consumer, DeadLetters, Message, Policy};
use futures_util::StreamExt;
use tokio::sync::Notify;
use tokio::task::JoinSet;

const ROUNDS: usize = 9;
const MESSAGES: usize = 10_000;

#[derive(Clone, Copy)]
enum Work {
    Consume,
    Redrive,
}

#[tokio::main]
async fn main() -> Result<()> {
    let url =
        std::env::var("RABBITMQ_URL").context("run this through tests/with-servers rabbitmq")?;
    let connection = Connection::connect(&url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;

    println!("| Median of {ROUNDS} | Ours, messages/s | Plain lapin | Ratio | Ratio's range |");
    println!("|---|---|---|---|---|");
    let wanted = std::env::args().nth(1).unwrap_or_default();
    for (name, work, kind, concurrency) in [
        ("consume", Work::Consume, "classic", 16),
        ("consume", Work::Consume, "classic", 256),
        ("consume", Work::Consume, "quorum", 256),
        ("redrive", Work::Redrive, "classic", 256),
        ("redrive", Work::Redrive, "quorum", 256),
    ] {
        if !name.contains(&wanted) {
            continue;
        }
        let mut rounds = Vec::new();
        for round in 0..ROUNDS {
            let mut rates = [0.0; 2];
            // Each side goes first in turn.
            for side in [round % 2, 1 - round % 2] {
                let queue = format!("bench-{kind}-{concurrency}-{round}-{side}");
                let source = format!("{queue}-source");
                declare(&channel, &source, kind).await?;
                fill(&channel, &queue, kind).await?;
                let began = Instant::now();
                match (work, side) {
                    (Work::Consume, 0) => ours(&url, &queue, concurrency).await?,
                    (Work::Consume, _) => plain(&url, &queue, concurrency, None).await?,
                    (Work::Redrive, 0) => {
                        DeadLetters::new(&url, &queue).to(&source).redrive().await?;
                    }
                    (Work::Redrive, _) => plain(&url, &queue, concurrency, Some(&source)).await?,
                }
                rates[side] = MESSAGES as f64 / began.elapsed().as_secs_f64();
                let left = channel.queue_delete(queue.into(), Default::default()).await?;
                ensure!(left == 0, "{} left {left} messages", ["ours", "the plain loop"][side]);
                let moved = channel.queue_delete(source.into(), Default::default()).await?;
                ensure!(
                    matches!(work, Work::Consume) || moved as usize == MESSAGES,
                    "{moved} moved"
                );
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
            "| {name}, {kind} queue, {concurrency} at once | {ours:.0} | {plain:.0} | {ratio:.2} | {:.2} to {:.2} |",
            ratios[0],
            ratios[ROUNDS - 1]
        );
    }
    Ok(())
}

async fn declare(channel: &Channel, queue: &str, kind: &str) -> Result<()> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
    channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments).await?;
    Ok(())
}

async fn fill(channel: &Channel, queue: &str, kind: &str) -> Result<()> {
    declare(channel, queue, kind).await?;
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

/// With `to`, it copies each message to that queue.
async fn plain(url: &str, queue: &str, concurrency: u16, to: Option<&str>) -> Result<()> {
    let connection = Connection::connect(url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    if to.is_some() {
        channel.confirm_select(Default::default()).await?;
    }
    channel.basic_qos(concurrency, Default::default()).await?;
    let mut deliveries = channel
        .basic_consume(queue.into(), "".into(), Default::default(), Default::default())
        .await?;
    let mut running = JoinSet::new();
    for _ in 0..MESSAGES {
        let delivery = deliveries.next().await.context("the consumer was cancelled")??;
        let mut confirm = None;
        if let Some(to) = to {
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            let properties = delivery.properties.clone();
            let sent =
                channel.basic_publish("".into(), to.into(), options, &delivery.data, properties);
            confirm = Some(sent.await?);
        }
        running.spawn(async move {
            black_box(&delivery.data);
            if let Some(confirm) = confirm {
                ensure!(confirm.await? == Confirmation::Ack(None), "a copy was not stored");
            }
            Ok(delivery.ack(Default::default()).await?)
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
