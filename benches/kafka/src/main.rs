//! Prints the speed of the Kafka consumer and of a redrive, each beside a plain rdkafka loop's.
//! Run it through `tests/with-servers kafka`.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use backoff_kafka::rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use backoff_kafka::rdkafka::consumer::{Consumer as _, StreamConsumer};
use backoff_kafka::rdkafka::producer::{
    BaseRecord, FutureProducer, FutureRecord, Producer, ThreadedProducer,
};
use backoff_kafka::rdkafka::{ClientConfig, Message, TopicPartitionList};
use backoff_kafka::{Consumer, DeadLetters, Policy, Record};
use tokio::sync::Notify;

const PARTITIONS: usize = 4;
const PER_PARTITION: usize = 500_000;
const LETTERS: usize = 50_000;
const ROUNDS: usize = 7;
const PATIENCE: Duration = Duration::from_secs(300);

#[tokio::main]
async fn main() -> Result<()> {
    fill("flow", PARTITIONS, PER_PARTITION).await?;
    let mut speeds = [const { Vec::new() }; 4];
    for _ in 0..=ROUNDS {
        speeds[0].push(plain(&[]).await?);
        speeds[1].push(plain(&[("fetch.queue.backoff.ms", "10")]).await?);
        speeds[2].push(ours(None).await?);
        speeds[3].push(ours(Some(0)).await?);
    }
    let names = ["plain loop", "plain loop, tuned", "ours", "ours, while one partition waits"];
    println!(
        "| Median of {ROUNDS} | Records/s | Ratio to the tuned loop | Ratio's range | CPU ns a record |"
    );
    println!("|---|---|---|---|---|");
    for (name, own) in names.into_iter().zip(&speeds) {
        let [_, rate, _] = spread(own.iter().map(|it| it.rate));
        let [_, cpu, _] = spread(own.iter().map(|it| it.cpu_nanos));
        let [least, ratio, most] =
            spread(own.iter().zip(&speeds[1]).map(|(own, tuned)| own.rate / tuned.rate));
        println!("| {name} | {rate:.0} | {ratio:.2} | {least:.2} to {most:.2} | {cpu:.0} |");
    }

    println!("\n| Waits of | From a retry's success to the next record, worst of 5 |\n|---|---|");
    fill("waits", 1, 6).await?;
    for (waits, wait) in [(1, "200ms"), (1, "3s"), (7, "1s")] {
        println!("| {waits} × {wait} | {:.1?} |", next_record_after(waits, wait).await?);
    }

    fill("letters", 1, LETTERS).await?;
    fill("source", 1, 0).await?;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push((redrive().await?, plain_redrive().await?));
    }
    rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (own, peer) = rounds[ROUNDS / 2];
    println!("\nA redrive: {own:.0} letters/s, {:.1} times a plain loop's {peer:.0}", own / peer);
    Ok(())
}

/// The least, the median and the most. The first round only warms the broker up.
fn spread(rounds: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut rounds: Vec<_> = rounds.skip(1).collect();
    rounds.sort_by(f64::total_cmp);
    [0, ROUNDS / 2, ROUNDS - 1].map(|place| rounds[place])
}

/// What all threads of this process have used, which other load on the machine hardly changes.
fn cpu_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let user_and_system = stat.split(' ').skip(13).take(2).flat_map(str::parse::<u64>);
    Duration::from_millis(10 * user_and_system.sum::<u64>())
}

async fn redrive() -> Result<f64> {
    let (config, began) = (new_group()?, Instant::now());
    let group = config.get("group.id").context("no group")?.to_owned();
    let counts = DeadLetters::new(config, "letters").group(group).to("source").redrive().await?;
    Ok(counts["source"] as f64 / began.elapsed().as_secs_f64())
}

/// Waits for each copy's confirmation, so that none overtakes one that is refused.
async fn plain_redrive() -> Result<f64> {
    let (mut config, began) = (new_group()?, Instant::now());
    let consumer: StreamConsumer = config.set("auto.offset.reset", "earliest").create()?;
    let producer: FutureProducer = brokers()?.set("linger.ms", "0").create()?;
    let mut list = TopicPartitionList::new();
    list.add_partition("letters", 0);
    consumer.assign(&list)?;
    for _ in 0..LETTERS {
        let letter = consumer.recv().await?;
        let copy =
            FutureRecord::<(), _> { payload: letter.payload(), ..FutureRecord::to("source") };
        producer.send(copy, PATIENCE).await.map_err(|(error, _)| error)?;
    }
    Ok(LETTERS as f64 / began.elapsed().as_secs_f64())
}

fn brokers() -> Result<ClientConfig> {
    let brokers =
        std::env::var("KAFKA_BROKERS").context("run this through tests/with-servers kafka")?;
    Ok(ClientConfig::new().set("bootstrap.servers", brokers).clone())
}

fn new_group() -> Result<ClientConfig> {
    static GROUPS: AtomicU32 = AtomicU32::new(0);
    Ok(brokers()?.set("group.id", format!("bench-{}", GROUPS.fetch_add(1, Relaxed))).clone())
}

async fn fill(topic: &str, partitions: usize, each: usize) -> Result<()> {
    let admin: AdminClient<_> = brokers()?.create()?;
    let new = NewTopic::new(topic, partitions as i32, TopicReplication::Fixed(1));
    admin.create_topics([&new], &AdminOptions::new()).await?;
    let producer: ThreadedProducer<_> =
        brokers()?.set("queue.buffering.max.messages", "0").create()?;
    for number in 0..partitions * each {
        let record = BaseRecord::<(), _>::to(topic).partition((number % partitions) as i32);
        producer.send(record.payload(&[b'x'; 100])).map_err(|(error, _)| error)?;
    }
    Ok(producer.flush(PATIENCE)?)
}

#[derive(Clone, Copy)]
struct Speed {
    rate: f64,
    /// For each record.
    cpu_nanos: f64,
}

/// Times a number of records from the first, which leaves out joining the group.
struct Meter {
    total: usize,
    seen: AtomicUsize,
    began: OnceLock<(Instant, Duration)>,
    speed: OnceLock<Speed>,
    done: Notify,
}

impl Meter {
    fn new(total: usize) -> Arc<Self> {
        let (seen, began, speed, done) = Default::default();
        Arc::new(Self { total, seen, began, speed, done })
    }

    /// Returns whether that was the last.
    fn count(&self) -> bool {
        let (began, cpu_before) = *self.began.get_or_init(|| (Instant::now(), cpu_time()));
        let last = self.seen.fetch_add(1, Relaxed) + 1 == self.total;
        if last {
            let rate = self.total as f64 / began.elapsed().as_secs_f64();
            let cpu_nanos = (cpu_time() - cpu_before).as_nanos() as f64 / self.total as f64;
            let _ = self.speed.set(Speed { rate, cpu_nanos });
            self.done.notify_one();
        }
        last
    }

    async fn finished(&self) {
        let _ = tokio::time::timeout(PATIENCE, self.done.notified()).await;
    }

    fn speed(&self) -> Result<Speed> {
        self.speed.get().copied().context("the records did not all arrive")
    }
}

/// At least once and in order: an offset is stored only after its record is handled.
async fn plain(settings: &[(&str, &str)]) -> Result<Speed> {
    let mut config = new_group()?;
    config.set("enable.auto.offset.store", "false").set("auto.offset.reset", "earliest");
    config.extend(settings.iter().map(|&(key, value)| (key.into(), value.into())));
    let consumer: StreamConsumer = config.create()?;
    consumer.subscribe(&["flow"])?;
    let meter = Meter::new(PARTITIONS * PER_PARTITION);
    let counter = meter.clone();
    let consume = async move {
        loop {
            let message = consumer.recv().await?;
            let last = counter.count();
            consumer.store_offset_from_message(&message)?;
            if last {
                return anyhow::Ok(());
            }
        }
    };
    tokio::time::timeout(PATIENCE, tokio::spawn(consume)).await???;
    meter.speed()
}

async fn ours(waiting: Option<i32>) -> Result<Speed> {
    let meter = Meter::new((PARTITIONS - waiting.iter().len()) * PER_PARTITION);
    let counter = meter.clone();
    let handler = move |record: Record| {
        let healthy = Some(record.message().partition()) != waiting;
        std::future::ready(healthy.then(|| _ = counter.count()).ok_or("failed"))
    };
    let policy: Policy = r#"fixed(delay = "1h")"#.parse()?;
    Consumer::new(new_group()?, ["flow"], policy, handler).run(meter.finished()).await?;
    meter.speed()
}

/// Each record fails so many times, and then succeeds.
async fn next_record_after(waits: u32, wait: &str) -> Result<Duration> {
    let (meter, gaps) = (Meter::new(6), Arc::new(Mutex::new((None::<Instant>, Duration::ZERO))));
    let (counter, noted) = (meter.clone(), gaps.clone());
    let handler = move |record: Record| {
        let (succeeded, worst) = &mut *noted.lock().unwrap();
        if record.attempt() == 1 {
            *worst = succeeded.map_or(Duration::ZERO, |at| at.elapsed()).max(*worst);
            counter.count();
        }
        *succeeded = Some(Instant::now());
        std::future::ready((record.attempt() > waits).then_some(()).ok_or("failed"))
    };
    let policy: Policy = format!(r#"fixed(delay = "{wait}"), max = {waits}"#).parse()?;
    Consumer::new(new_group()?, ["waits"], policy, handler).run(meter.finished()).await?;
    meter.speed()?;
    Ok(gaps.lock().unwrap().1)
}
