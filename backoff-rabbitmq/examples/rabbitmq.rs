//! Ships three orders: one at once, one on its third attempt, and one never.
//!
//! ```text
//! tests/with-servers rabbitmq -- cargo run -p backoff-rabbitmq --example rabbitmq
//! ```

use std::time::Duration;

use backoff_rabbitmq::lapin::options::{BasicGetOptions, QueueDeclareOptions};
use backoff_rabbitmq::lapin::{BasicProperties, Connection};
use backoff_rabbitmq::{Consumer, Message, Policy};
use tokio::sync::mpsc;

fn ship(order: &Message) -> Result<(), &'static str> {
    match order.payload() {
        b"piano" if order.attempt() < 3 => Err("the van is busy"),
        b"unicorn" => Err("out of stock"),
        _ => Ok(()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url =
        std::env::var("RABBITMQ_URL").or(Err("run this through tests/with-servers rabbitmq"))?;
    let connection = Connection::connect(&url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    let (queue, dead) = ("example-orders", "example-orders-dead");
    channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), Default::default()).await?;
    for order in ["piano", "unicorn", "book"] {
        let (options, body) = (Default::default(), order.as_bytes());
        let properties = BasicProperties::default().with_message_id(order.into());
        channel.basic_publish("".into(), queue.into(), options, body, properties).await?;
    }

    let (shipped, mut endings) = mpsc::unbounded_channel();
    let given_up = shipped.clone();
    let handler = move |order: Message| {
        let outcome = ship(&order).inspect(|()| {
            let _ = shipped.send(format!("{} shipped on attempt {}", order.id(), order.attempt()));
        });
        async move { outcome }
    };
    let mut ended = Vec::new();
    let all_ended = tokio::time::timeout(Duration::from_secs(120), async {
        while ended.len() < 3 {
            ended.extend(endings.recv().await.inspect(|ending| println!("{ending}")));
        }
    });

    let policy: Policy = r#"exponential(base = "100ms"), max = 3, jitter"#.parse()?;
    Consumer::new(url, queue, policy, handler)
        .dead_letter_queue(dead)
        .on_retry(|error, event| {
            let order = event.message_id().unwrap_or_default();
            println!("{order}: {error}; it waits {:.0?} in the broker", event.wait());
        })
        .on_give_up(move |error, event| {
            let order = event.message_id().unwrap_or_default();
            let _ = given_up.send(format!("{order} given up: {error}"));
        })
        .run(all_ended)
        .await?;

    ended.sort();
    assert_eq!(
        ended,
        [
            "book shipped on attempt 1",
            "piano shipped on attempt 3",
            "unicorn given up: out of stock"
        ]
    );
    let letter = channel.basic_get(dead.into(), BasicGetOptions { no_ack: true }).await?;
    assert_eq!(letter.ok_or("there is no dead letter")?.data, b"unicorn");
    Ok(connection.close(200, "OK".into()).await?)
}
