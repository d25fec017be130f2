//! A consumer for a test to kill: `kafka-client TOPIC KEY=VALUE...`. It fails the record `stuck`
//! once, and never returns from the second attempt, nor from the first at `hang`.

use std::future::pending;

use backoff_kafka::{Consumer, Policy, Record, rdkafka::ClientConfig};

async fn handle(record: Record) -> Result<(), &'static str> {
    match (record.payload(), record.attempt()) {
        (Some(b"stuck"), 1) => Err("no"),
        (Some(b"stuck" | b"hang"), _) => {
            println!("in the handler");
            pending().await
        }
        _ => Ok(()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let [_, name, settings @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: kafka-client TOPIC KEY=VALUE...");
    };
    let mut config = ClientConfig::new();
    for (key, value) in settings.iter().filter_map(|setting| setting.split_once('=')) {
        config.set(key, value);
    }
    let policy: Policy = r#"fixed(delay = "1ms"), max = 5"#.parse()?;
    Ok(Consumer::new(config, [name], policy, handle).run(pending::<()>()).await?)
}
