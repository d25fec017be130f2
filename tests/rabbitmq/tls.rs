//! TLS, with a password and with SASL's EXTERNAL.

use backoff_rabbitmq::lapin::DefaultConnectionBuilder;
use backoff_rabbitmq::lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use backoff_rabbitmq::{Broker, DeadLetters};

use crate::harness::*;

pub(crate) async fn a_certificate_logs_in_and_a_stranger_is_not_trusted() {
    let (site, seen) = (Site::new().await, Seen::default());
    let [url, folder] = ["RABBITMQ_TLS_URL", "TLS_FOLDER"].map(|name| std::env::var(name).unwrap());
    let read = |name| std::fs::read_to_string(format!("{folder}/{name}.pem")).unwrap();
    let broker = |url: &str, identity| {
        let config = OwnedTLSConfig { identity, cert_chain: Some(read("ca")) };
        let builder = DefaultConnectionBuilder::new().unwrap().with_uri_str(url.into());
        Broker::from(builder.with_tls_config(config))
    };
    site.push("a").await;
    let consumer = Consumer::new(broker(&url, None), &site.queue, retries(1), seen.failing(2));
    let running = start(consumer.dead_letter_queue(&site.dead));
    site.holds(&site.dead, 1).await;
    running.stop().await;

    let error = DeadLetters::new(&url, &site.dead).list().await.unwrap_err().to_string();
    assert!(error.contains("UnknownIssuer"), "{error}");
    let external = url.replace("guest:guest@", "") + "/%2f?auth_mechanism=external";
    let error =
        failure(Consumer::new(broker(&external, None), &site.queue, retries(0), seen.failing(0)))
            .await;
    assert_eq!(error.kind(), ErrorKind::Denied, "{error}");

    let identity = OwnedIdentity::PKCS8 { pem: read("cert").into(), key: read("key").into() };
    let certified = broker(&external, Some(identity));
    DeadLetters::new(certified.clone(), &site.dead).redrive().await.unwrap();
    let running = start(Consumer::new(certified, &site.queue, retries(0), seen.failing(0)));
    seen.reaches(3).await;
    running.stop().await;
    assert_eq!(seen.attempts("a"), [1, 2, 1]);
}
