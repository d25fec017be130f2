//! A feed from a Redis Stream, beside a plain loop and beside the drain of the store that it feeds.

use std::collections::BTreeMap;
use std::future::pending;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use backoff_queue::{NewJob, Queue, Stream};
use redis::Commands;
use redis::streams::{StreamReadOptions, StreamReadReply};

use crate::keys::{Store, Stores};
use crate::subjects::{Ours, Subject};
use crate::{ROUNDS, drain, fill, quantile};

const ENTRIES: u32 = 100_000;

type Fields = BTreeMap<String, String>;

pub async fn print(stores: &mut Stores) -> Result<()> {
    println!(
        "| Entries or jobs a second | Feed | With an order | Plain loop | Drain |\n|---|---|---|---|---|"
    );
    let postgres = std::env::var("POSTGRES_URL").ok();
    for store in [Some(Store::Redis), Some(Store::Sqlite), None] {
        let mut rates = [const { Vec::new() }; 4];
        for column in [0, 1, 2, 3].repeat(ROUNDS) {
            let local = stores.empty(store.unwrap_or(Store::Redis))?;
            let Some(url) = store.map(|_| local).or(postgres.clone()) else { return Ok(()) };
            rates[column].push(measure(stores, &url, column).await?);
        }
        let name = store.map_or("PostgreSQL".into(), |store| format!("{store:?}"));
        let [feed, ordered, plain, drain] = rates.map(|rates| quantile(rates, 0.5));
        println!("| {name} | {feed:.0} | {ordered:.0} | {plain:.0} | {drain:.0} |");
    }
    Ok(())
}

async fn measure(stores: &mut Stores, url: &str, column: usize) -> Result<f64> {
    if column == 3 {
        let queue = Ours::open(url).await?;
        fill(&queue, ENTRIES, Duration::ZERO).await?;
        return drain(&queue, ENTRIES as usize, 1).await;
    }
    // As JSON, each takes 100 bytes.
    let mut entries = redis::pipe();
    for n in 0..ENTRIES {
        let (order, text) = (format!("{:04}", n % 10_000), format!("{n:074}"));
        entries.cmd("XADD").arg(("orders", "*", "order", order, "text", text)).ignore();
    }
    entries.exec(&mut stores.server)?;
    let name = std::time::UNIX_EPOCH.elapsed()?.as_micros().to_string();
    let (queue, stream) =
        (Queue::open(url, &name).await?, Stream::new(&stores.redis, "orders", "g"));

    let start = Instant::now();
    match column {
        0 => queue.feed(stream).until_empty().run(pending::<()>()).await?,
        1 => queue.feed(stream.order_field("order")).until_empty().run(pending::<()>()).await?,
        _ => plain_loop(&mut stores.server, &queue).await?,
    }
    let rate = f64::from(ENTRIES) / start.elapsed().as_secs_f64();
    ensure!(queue.stats().await?.waiting() == u64::from(ENTRIES), "entries were lost");
    Ok(rate)
}

/// Reads a thousand, pushes them and acknowledges them, as a user would by hand.
async fn plain_loop(server: &mut redis::Connection, queue: &Queue<Fields>) -> Result<()> {
    let () = server.xgroup_create("orders", "g", 0)?;
    let options = StreamReadOptions::default().group("g", "plain").count(1000);
    loop {
        let reply: StreamReadReply = server.xread_options(&["orders"], &[">"], &options)?;
        let Some(stream) = reply.keys.into_iter().next() else { return Ok(()) };
        let (mut ids, mut jobs) = (Vec::new(), Vec::new());
        for entry in stream.ids {
            let text = |(name, value)| Ok((name, redis::from_redis_value(value)?));
            let fields: Fields = entry.map.into_iter().map(text).collect::<Result<_>>()?;
            jobs.push(NewJob::new(fields).id(format!("orders:{}", entry.id)));
            ids.push(entry.id);
        }
        queue.push_many(jobs).await?;
        let () = server.xack("orders", "g", &ids)?;
    }
}
