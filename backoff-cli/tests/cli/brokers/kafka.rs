use std::collections::BTreeSet;
use std::time::Duration;

use backoff_kafka::rdkafka::ClientConfig;
use backoff_kafka::rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use backoff_kafka::rdkafka::message::{Header, OwnedHeaders};
use backoff_kafka::rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use serde_json::json;

use crate::commands;
use crate::shell::{Ran, Shell, eventually};

const PATIENCE: Duration = Duration::from_secs(60);

struct Site {
    shell: Shell,
    brokers: String,
    topic: String,
    dead: String,
    producer: FutureProducer,
}

impl Site {
    /// With a letter for each payload, as the release wrote them.
    async fn with_letters(payloads: &[&[u8]]) -> Self {
        let (brokers, topic) =
            (std::env::var("KAFKA_BROKERS").unwrap(), uuid::Uuid::new_v4().to_string());
        let (mut config, dead) = (ClientConfig::new(), format!("{topic}-dlt"));
        let admin: AdminClient<_> = config.set("bootstrap.servers", &brokers).create().unwrap();
        let new = [&topic, &dead].map(|name| NewTopic::new(name, 1, TopicReplication::Fixed(1)));
        admin.create_topics(&new, &AdminOptions::new()).await.unwrap();
        let producer: FutureProducer = config.set("enable.idempotence", "true").create().unwrap();
        for (offset, payload) in (0i64..).zip(payloads) {
            let headers: [(_, &[u8]); 7] = [
                ("kafka_dlt-original-topic", topic.as_bytes()),
                ("kafka_dlt-original-partition", &[0; 4]),
                ("kafka_dlt-original-offset", &offset.to_be_bytes()),
                ("kafka_dlt-original-consumer-group", b"shipping"),
                ("kafka_dlt-exception-message", b"no\x1b[2J"),
                ("backoff-reason", b"retries_exhausted"),
                ("backoff-attempts", b"4"),
            ];
            let add =
                |all: OwnedHeaders, (key, value)| all.insert(Header { key, value: Some(value) });
            let record =
                FutureRecord::to(&dead).headers(headers.into_iter().fold(OwnedHeaders::new(), add));
            producer.send_result(record.key("k").payload(*payload)).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
        Self { shell: Shell::new(), brokers, topic, dead, producer }
    }

    fn run(&self, verb: &str, options: &[&str]) -> Ran {
        self.shell.ran(&[&["kafka", verb, &self.brokers, &self.dead], options].concat())
    }
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers kafka"]
async fn kafka_letters_are_listed_and_redriven() {
    let site = Site::with_letters(&[b"{\"n\":\n1}", b"text", b"\xff\0"]).await;
    let table = site.run("dead", &[]).ok().out;
    assert!(
        table.contains(&format!("{}/0/2", site.topic)) && table.contains(r"no\u{1b}[2J"),
        "{table}"
    );
    let mut letters = site.run("dead", &["--json"]).json();
    assert!(letters[0]["died_at"].take().is_string());
    let first = json!({
        "id": format!("{}/0/0", site.topic), "source": site.topic, "died_at": null, "attempts": 4,
        "reason": "retries_exhausted", "error": "no\x1b[2J", "key": "k", "group": "shipping",
        "partition": 0, "offset": 0, "tombstone": false, "payload": { "n": 1 },
    });
    assert_eq!(letters[0], first);
    assert_eq!([&letters[1]["payload_text"], &letters[2]["payload_base64"]], ["text", "/wA="]);

    let planned = site.run("redrive", &["--dry-run", "--limit", "2", "--json"]).json();
    assert_eq!(planned, json!({ "redriven": 2, "to": { &site.topic: 2 }, "dry_run": true }));
    let ran = site.run("redrive", &[]).ok();
    assert_eq!(ran.out, format!("3 dead letters redriven to `{}`\n", site.topic));
    assert!(ran.err.contains("every consumer group"), "{ran:?}");
    assert_eq!(site.run("dead", &[]).ok().out, "no dead letters\n");
    let ran = site.run("redrive", &["--group", "again", "--all-groups"]).ok();
    assert!(ran.out.starts_with("3 dead letters") && ran.err.is_empty(), "{ran:?}");
    site.run("redrive", &["--group", "other", "--to", "misspelt"]).fails(2, "no topic `misspelt`");
    site.run("dead", &["-X", "group.id=other"]).fails(2, "use `--group`");

    let tombstone = FutureRecord::<_, ()>::to(&site.dead).key(b"\xff\0");
    site.producer.send(tombstone, PATIENCE).await.unwrap();
    let letter = &site.run("dead", &["--json"]).json()[0];
    let fields = ["key", "key_base64", "tombstone"].map(|name| &letter[name]);
    assert_eq!(json!(fields), json!([null, "/wA=", true]));
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers kafka"]
async fn a_kafka_redrive_that_is_killed_loses_nothing() {
    const LETTERS: usize = 10_000;
    let site = Site::with_letters(&[&b"x"[..]; LETTERS]).await;
    let sent = || site.producer.client().fetch_watermarks(&site.topic, 0, PATIENCE).unwrap().1;
    // Each batch waits for a second, so that there is time to kill it.
    let slowly = ["kafka", "redrive", &site.brokers, &site.dead, "-X", "linger.ms=1000"];
    let mut redrive = site.shell.backoff(&slowly).spawn().unwrap();
    eventually(|| sent() > 600);
    redrive.kill().unwrap();
    redrive.wait().unwrap();
    let rest = site.run("redrive", &["--json"]).json()["redriven"].as_u64().unwrap();
    assert!((1..LETTERS as u64).contains(&rest), "{rest}");

    let copies = site.shell.ran(&["kafka", "dead", &site.brokers, &site.topic, "--json"]).json();
    let ids: Vec<_> = copies.as_array().unwrap().iter().map(|copy| copy["id"].as_str()).collect();
    assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), LETTERS);
    assert!(ids.len() <= LETTERS + 500);
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers kafka"]
async fn kafka_settings_come_from_a_file_as_it_is_saved_and_no_password_is_shown() {
    let mut site = Site::with_letters(&[b"a"]).await;
    site.brokers = std::env::var("KAFKA_TLS_BROKERS").unwrap();
    let file = format!(
        "\u{feff}security.protocol = sasl_ssl\r\n\r\n  # the login\r\nsasl.mechanism=PLAIN\r\n\
         sasl.username=tester\r\nsasl.password=open-sesame \r\nssl.ca.location={}/ca.pem",
        std::env::var("TLS_FOLDER").unwrap(),
    );
    std::fs::write(site.shell.path("client.conf"), file).unwrap();
    assert_eq!(site.run("dead", &["-F", "client.conf", "--json"]).json()[0]["payload_text"], "a");
    for (setting, code, complaint) in [
        ("sasl.password=wrong-sesame", 1, "Invalid username or password"),
        ("sasl.pasword=wrong-sesame", 2, "sasl.pasword"),
        ("sasl.password wrong-sesame", 2, "is not KEY=VALUE"),
    ] {
        let ran = site.run("dead", &["-F", "client.conf", "-X", setting]).fails(code, complaint);
        assert!(!ran.err.contains("sesame"), "{ran:?}");
    }
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers kafka"]
async fn the_manuals_commands_run() {
    let site = Site::with_letters(&[b"1", b"2"]).await;
    let names = [("localhost:9092", &*site.brokers), ("orders-dlt", &site.dead)];
    let ran = commands::run(&site.shell, "docs/dead-letters.md", "backoff kafka", &names);
    assert!(ran.last().unwrap().out.starts_with("2 dead letters would be redriven"), "{ran:?}");
}
