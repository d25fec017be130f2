use std::collections::BTreeSet;

use backoff_rabbitmq::lapin::options::QueueDeclareOptions;
use backoff_rabbitmq::lapin::types::{AMQPValue, FieldTable};
use backoff_rabbitmq::lapin::{BasicProperties, Channel, Connection};
use serde_json::json;

use crate::commands;
use crate::shell::{Ran, Shell, finish};

struct Site {
    shell: Shell,
    url: String,
    queue: String,
    dead: String,
    channel: Channel,
    _connection: Connection,
}

impl Site {
    /// With this many letters, as the release wrote them.
    async fn with_letters(count: usize) -> Self {
        let (url, queue) =
            (std::env::var("RABBITMQ_URL").unwrap(), uuid::Uuid::new_v4().to_string());
        let connection = Connection::connect(&url, Default::default()).await.unwrap();
        let (channel, dead) = (connection.create_channel().await.unwrap(), format!("{queue}-dead"));
        channel.confirm_select(Default::default()).await.unwrap();
        for name in [&*queue, &dead] {
            let durable = QueueDeclareOptions::durable();
            channel.queue_declare(name.into(), durable, Default::default()).await.unwrap();
        }
        for id in (0..count).map(|id| id.to_string()) {
            let mut headers = FieldTable::default();
            for (name, value) in [
                ("backoff-id", &*id),
                ("backoff-state", "v1"),
                ("backoff-queue", &queue),
                ("backoff-reason", "not_retryable"),
                ("backoff-attempts", "1"),
                ("backoff-error", "no"),
            ] {
                headers.insert(name.into(), AMQPValue::LongString(value.into()));
            }
            let (to, properties) =
                (dead.as_str().into(), BasicProperties::default().with_headers(headers));
            channel
                .basic_publish("".into(), to, Default::default(), b"[1]", properties)
                .await
                .unwrap();
        }
        channel.wait_for_confirms().await.unwrap();
        Self { shell: Shell::new(), url, queue, dead, channel, _connection: connection }
    }

    fn run(&self, verb: &str, options: &[&str]) -> Ran {
        self.shell.ran(&[&["rabbitmq", verb, &self.url, &self.dead], options].concat())
    }

    async fn redriven(&self) -> u32 {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let declared =
            self.channel.queue_declare(self.queue.as_str().into(), passive, Default::default());
        declared.await.unwrap().message_count()
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers rabbitmq"]
async fn rabbitmq_letters_are_listed_and_redriven() {
    let site = Site::with_letters(60).await;
    let ran = site.run("dead", &[]).ok();
    assert!(ran.out.lines().count() == 51 && ran.err.contains("there may be more"), "{ran:?}");
    let first = json!([{
        "id": "0", "source": site.queue, "died_at": null, "attempts": 1, "reason": "not_retryable",
        "error": "no", "exchange": "", "routing_key": site.dead, "payload": [1],
    }]);
    assert_eq!(site.run("dead", &["--json", "--limit", "1"]).json(), first);
    let planned = site.run("redrive", &["--dry-run"]).ok().out;
    assert_eq!(planned, format!("60 dead letters would be redriven to `{}`\n", site.queue));
    let done = site.run("redrive", &["--limit", "2", "--json"]).json();
    assert_eq!(
        (done, site.redriven().await),
        (json!({ "redriven": 2, "to": { &site.queue: 2 } }), 2)
    );

    let wrong = site.url.replace("guest:guest", "guest:wrong-sesame");
    let ran = site.shell.ran(&["rabbitmq", "dead", &wrong, &site.dead]).fails(1, "ACCESS_REFUSED");
    assert!(!ran.err.contains("sesame"), "{ran:?}");
    let tls = std::env::var("RABBITMQ_TLS_URL").unwrap();
    let mut listing = site.shell.backoff(&["rabbitmq", "dead", &tls, &site.dead, "--json"]);
    listing.env("SSL_CERT_FILE", std::env::var("TLS_FOLDER").unwrap() + "/ca.pem");
    assert_eq!(finish(listing.spawn().unwrap()).json().as_array().unwrap().len(), 58);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers rabbitmq"]
async fn a_rabbitmq_redrive_that_is_killed_loses_nothing() {
    // Enough that the redrive lasts for seconds.
    const LETTERS: usize = 6000;
    let site = Site::with_letters(LETTERS).await;
    let mut redrive =
        site.shell.backoff(&["rabbitmq", "redrive", &site.url, &site.dead]).spawn().unwrap();
    while site.redriven().await < 10 {
        assert!(redrive.try_wait().unwrap().is_none());
    }
    redrive.kill().unwrap();
    redrive.wait().unwrap();
    assert!(site.redriven().await < LETTERS as u32);
    // The broker takes a moment to see that the letters in hand are free.
    crate::shell::eventually(|| {
        site.run("redrive", &[]).ok();
        let copies = site.shell.ran(&["rabbitmq", "dead", &site.url, &site.queue, "--json"]).json();
        let ids = copies.as_array().unwrap().iter().map(|copy| copy["id"].as_str());
        ids.collect::<BTreeSet<_>>().len() == LETTERS
    });
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers rabbitmq"]
async fn the_manuals_commands_run() {
    let site = Site::with_letters(2).await;
    let names = [("amqp://localhost", &*site.url), ("orders-dead", &site.dead)];
    commands::run(&site.shell, "docs/dead-letters.md", "backoff rabbitmq", &names);
    assert_eq!(site.redriven().await, 2);
}
