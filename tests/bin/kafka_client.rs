//! A consumer for a test to kill: `kafka-client TOPIC KEY=VALUE...`. It fails the record `stuck`
//! once, and never returns from the second attempt, nor from the first at `hang`. It dies
//! at `fatal`, and takes its time over `linger`.

use std::future::pending;
use std::time::Duration;

use backoff_kafka::{Consumer, Policy, Record, rdkafka::ClientConfig};

async fn handle(record: Record) -> Result<(), &'static str> {
    match (record.payload(), record.attempt()) {
        (Some(b"stuck"), 1) => Err("no"),
        (Some(b"stuck" | b"hang"), _) => {
            println!("in the handler");
            pending().await
        }
        (Some(b"fatal"), _) => {
            println!("dying");
            std::process::exit(70)
        }
        (Some(b"linger"), _) => {
            tokio::time::sleep(Duration::from_secs(3)).await;
            Ok(())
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
    let consumer = Consumer::new(config, [name], policy, handle);
    Ok(consumer.dead_letter_topic(format!("{name}-dead")).run(pending::<()>()).await?)
}
