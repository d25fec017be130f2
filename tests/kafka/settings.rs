//! The user's configuration: what is refused, and what reaches the broker.

use backoff_tests::logs;

use crate::harness::*;
use crate::site::variable;

pub(crate) async fn settings_that_would_lose_records_are_refused_by_name(site: &mut Site) {
    site.config.set("enable.idempotence", "false");
    for (key, value) in [
        ("enable.auto.commit", "true"),
        ("enable.auto.offset.store", "true"),
        ("acks", "1"),
        ("topic.acks", "0"),
        ("topic.request.required.acks", "1"),
        ("transactional.id", "t"),
        ("no.such.setting", "1"),
    ] {
        site.config.set(key, value);
        let error = site.start(retries(0), succeed).0.fails(ErrorKind::InvalidInput).await;
        assert!(error.contains(key), "{error}");
        site.config.remove(key);
    }
}

pub(crate) async fn a_session_timeout_that_the_broker_refuses_is_an_error(site: &mut Site) {
    site.config.set("session.timeout.ms", "900");
    site.fill(&["a"]).await;
    if let Some(mock) = site.as_mock() {
        mock.request_errors(
            Api::JoinGroup,
            &[Code::RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT; 500],
        );
    }
    let error = site.start(retries(0), succeed).0.fails(ErrorKind::InvalidInput).await;
    assert!(error.contains("session.timeout.ms"), "{error}");
}

pub(crate) async fn a_topic_that_may_not_be_read_is_denied(site: &mut Site) {
    site.fill(&["a"]).await;
    let denied = Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    site.as_mock().unwrap().request_errors(Api::Fetch, &[denied; 500]);
    site.start(retries(0), succeed).0.fails(ErrorKind::Denied).await;
}

pub(crate) async fn a_static_member_that_is_fenced_stops(site: &mut Site) {
    site.config.set("group.instance.id", "twin");
    site.fill(&["a"]).await;
    let (first, _) = site.start(retries(0), succeed);
    site.commits(0, 1).await;
    let (second, _) = site.start(retries(0), succeed);
    let error = first.fails(ErrorKind::Other).await;
    assert!(error.contains("fenced"), "{error}");
    second.stop().await;
}

pub(crate) async fn sasl_serves_both_clients_and_a_wrong_password_is_denied(site: &mut Site) {
    logs();
    site.fill(&["bad"]).await;
    site.create(&site.dead_letter_topic(), 1, &[]).await;
    site.config.set("bootstrap.servers", variable("KAFKA_SASL_BROKERS"));
    site.config.set("security.protocol", "sasl_plaintext").set("sasl.mechanism", "PLAIN");
    site.config.set("sasl.username", "tester").set("sasl.password", "wrong-sesame");
    let (consumer, _) = site.consumer(retries(0), succeed);
    let shown = format!("{consumer:?}") + &Running::start(consumer).fails(ErrorKind::Denied).await;

    site.config.set("sasl.password", "open-sesame");
    let (consumer, _) = site.consumer(retries(0), fail_bad(ALWAYS));
    let running = Running::start(consumer.dead_letter_topic(site.dead_letter_topic()));
    site.commits(0, 1).await;
    running.stop().await;
    assert!(!(shown + &logs()).contains("sesame"));
}
