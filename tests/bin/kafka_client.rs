//! A consumer for a test to kill: `kafka-client BROKERS NAME`, where the name is the topic's and the
//! group's. It fails the record `stuck` once, and never returns from the second attempt.

use std::future::pending;

use backoff_kafka::{Consumer, Policy, Record, rdkafka::ClientConfig};

async fn handle(record: Record) -> Result<(), &'static str> {
    match (record.payload(), record.attempt()) {
        (Some(b"stuck"), 1) => Err("no"),
        (Some(b"stuck"), _) => {
            println!("in the handler");
            pending().await
        }
        _ => Ok(()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let [_, brokers, name] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: kafka-client BROKERS NAME");
    };
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("group.id", name);
    config.set("session.timeout.ms", "6000").set("heartbeat.interval.ms", "200");
    let policy: Policy = r#"fixed(delay = "1ms"), max = 5"#.parse()?;
    Ok(Consumer::new(config, [name], policy, handle).run(pending::<()>()).await?)
}
