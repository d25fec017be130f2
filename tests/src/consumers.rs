//! What each consumer checks as it starts, before it needs a broker.

use std::future::{Ready, ready};
use std::net::TcpListener;

use backoff_core::{Policies, Policy};
use backoff_kafka::rdkafka::ClientConfig;
use backoff_queue::Queue;

fn done<M>(_: M) -> Ready<Result<(), String>> {
    ready(Ok(()))
}

/// Starts each consumer under this name, and stops it at once. Gives their refusals.
async fn start_each(name: &str) -> [Option<String>; 3] {
    macro_rules! refusal {
        ($krate:ident, $consumer:expr) => {{
            let error = $consumer.run(ready(())).await.err();
            error
                .filter(|error| error.kind() == $krate::ErrorKind::InvalidInput)
                .map(|error| error.to_string())
        }};
    }
    let silent_broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, folder) = (silent_broker.local_addr().unwrap(), tempfile::tempdir().unwrap());
    let database = format!("sqlite://{}/jobs.db", folder.path().display());
    let queue = Queue::<u8>::open(&database, "orders").await.unwrap();
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address.to_string()).set("group.id", "shipping");
    let url = format!("amqp://{address}");
    [
        refusal!(backoff_queue, queue.worker(name, done)),
        refusal!(backoff_kafka, backoff_kafka::Consumer::new(config, ["orders"], name, done)),
        refusal!(
            backoff_rabbitmq,
            backoff_rabbitmq::Consumer::new(url.as_str(), "orders", name, done)
        ),
    ]
}

#[tokio::test]
async fn a_mistyped_name_is_refused() {
    let mut policies = Policies::new();
    policies.insert("shipping", Policy::default());
    policies.install().unwrap();

    let refusal = "no policy named `shiping` is installed; did you mean `shipping`?";
    assert_eq!(start_each("shiping").await, [refusal; 3].map(|text| Some(text.into())));
    assert_eq!(start_each("Shipping").await, [None, None, None]);
}
