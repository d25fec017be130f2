//! A context of the user's, and the logins that need TLS or tokens.

use backoff_kafka::rdkafka::{ClientContext, Statistics};

use crate::harness::*;

/// Notes the kind of each client whose statistics it is given.
struct Counting(Notes<String>);

impl ClientContext for Counting {
    fn stats(&self, statistics: Statistics) {
        self.0.writer()(statistics.client_type);
    }
}

pub(crate) async fn a_context_hears_from_both_clients(site: &mut Site) {
    site.keep_statistics();
    site.fill(&["a"]).await;
    let heard = Notes::new();
    let consumer = site.consumer(retries(0), succeed).0.client_context(Counting(heard.clone()));
    let running = Running::start(consumer.dead_letter_topic(site.dead_letter_topic()));
    let has_heard = |kind: &str| heard.all().contains(&kind.into());
    eventually("statistics", async || has_heard("consumer") && has_heard("producer")).await;
    running.stop().await;
}

#[cfg(feature = "tls")]
pub(crate) use tls::*;

#[cfg(feature = "tls")]
mod tls {
    use std::time::UNIX_EPOCH;

    use backoff_kafka::DeadLetters;
    use backoff_kafka::rdkafka::client::OAuthToken;
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

    use super::*;
    use crate::site::variable;

    async fn over_tls(site: &mut Site, mechanism: &str) {
        site.fill(&["bad"]).await;
        site.create(&site.dead_letter_topic(), 1, &[]).await;
        site.config.set("bootstrap.servers", variable("KAFKA_TLS_BROKERS"));
        site.config.set("security.protocol", "sasl_ssl").set("sasl.mechanism", mechanism);
        site.config.set("ssl.ca.location", variable("TLS_FOLDER") + "/ca.pem");
    }

    pub(crate) async fn tls_serves_every_client_and_a_stranger_is_not_trusted(site: &mut Site) {
        over_tls(site, "PLAIN").await;
        site.config.set("sasl.username", "tester").set("sasl.password", "open-sesame");
        let (consumer, _) = site.consumer(retries(0), fail_bad(ALWAYS));
        let running = Running::start(consumer.dead_letter_topic(site.dead_letter_topic()));
        site.commits(0, 1).await;
        running.stop().await;

        let letters = |config| DeadLetters::new(config, site.dead_letter_topic());
        let wrong = site.config.clone().set("sasl.password", "wrong-sesame").clone();
        assert_eq!(letters(wrong).list().await.unwrap_err().kind(), ErrorKind::Denied);
        let untrusting = site.config.clone().remove("ssl.ca.location").clone();
        let error = letters(untrusting).list().await.unwrap_err().to_string();
        assert!(error.contains("certificate verify failed"), "{error}");
        assert_eq!(letters(site.config.clone()).redrive().await.unwrap()[&site.name], 1);
    }

    /// Gives unsigned tokens that last for three seconds.
    #[derive(Clone)]
    struct Issuer(Notes<()>);

    impl ClientContext for Issuer {
        const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

        fn generate_oauth_token(
            &self,
            _: Option<&str>,
        ) -> Result<OAuthToken, Box<dyn std::error::Error>> {
            self.0.writer()(());
            let now = UNIX_EPOCH.elapsed()?.as_secs_f64();
            let claims = serde_json::json!({ "sub": "tester", "iat": now - 1.0, "exp": now + 3.0 });
            let [head, claims] = [r#"{"alg":"none"}"#.into(), claims.to_string()]
                .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
            let (token, lifetime_ms) = (format!("{head}.{claims}."), ((now + 3.0) * 1000.0) as i64);
            Ok(OAuthToken { token, principal_name: "tester".into(), lifetime_ms })
        }
    }

    pub(crate) async fn oauthbearer_tokens_come_from_the_context_and_are_refreshed(
        site: &mut Site,
    ) {
        over_tls(site, "OAUTHBEARER").await;
        let without = site.start(retries(0), succeed).0;
        without.fails(ErrorKind::Denied).await;

        let issuer = Issuer(Notes::new());
        let consumer = site.consumer(retries(0), fail_bad(ALWAYS)).0.client_context(issuer.clone());
        let running = Running::start(consumer.dead_letter_topic(site.dead_letter_topic()));
        site.commits(0, 1).await;
        // Both clients' first tokens have expired by then.
        issuer.0.reach(7).await;
        site.append(0, "bad").await;
        site.commits(0, 2).await;
        running.stop().await;
        let letters = DeadLetters::new(site.config.clone(), site.dead_letter_topic());
        let issuer = SlowForProducers(issuer, std::sync::Once::new());
        assert_eq!(letters.client_context(issuer).redrive().await.unwrap()[&site.name], 2);
    }

    /// So a redrive's reader has to commit after its token has expired.
    struct SlowForProducers(Issuer, std::sync::Once);

    impl ClientContext for SlowForProducers {
        const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

        fn generate_oauth_token(
            &self,
            config: Option<&str>,
        ) -> Result<OAuthToken, Box<dyn std::error::Error>> {
            if std::thread::current().name().is_some_and(|name| name.starts_with("producer")) {
                self.1.call_once(|| std::thread::sleep(ms(5000)));
            }
            self.0.generate_oauth_token(config)
        }
    }
}
