//! `HttpError`, from plain reqwest.

use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_http::{HttpError, Outcome, rules};
use backoff_macros::retry;

use crate::clients::{Version, plain_reqwest};
use crate::in_time;
use crate::server::{Act, Server};

fn client() -> reqwest::Client {
    plain_reqwest(Version::Http1).build().unwrap()
}

async fn error_of(server: &Server) -> HttpError {
    let url = format!("{}hooks/SECRET?token=SECRET", server.url());
    in_time(HttpError::send(client().post(url))).await.unwrap_err()
}

#[tokio::test]
async fn each_reply_is_judged_as_the_table_says() {
    let with = |status, name, value: &str| Act::Header(status, name, value.into());
    for (act, judged, hint) in [
        (Act::Reset, "retried down", None),
        (Act::Status(500), "retried down", None),
        (Act::Status(522), "retried down", None),
        (with(503, "retry-after", "7"), "retried down busy", Some(7)),
        (with(429, "retry-after", "7"), "retried busy", Some(7)),
        (with(403, "retry-after", "7"), "retried busy", Some(7)),
        (Act::Status(408), "retried", None),
        (Act::Status(409), "retried", None),
        (with(400, "x-should-retry", "true"), "retried", None),
        (with(500, "x-should-retry", "false"), "down", None),
        (Act::Status(403), "", None),
        (Act::Status(410), "", None),
    ] {
        let error = error_of(&Server::new([act.clone()])).await;
        let words = [
            ("retried", error.is_retryable()),
            ("down", error.is_down()),
            ("busy", error.is_busy()),
        ];
        let words = Vec::from_iter(words.into_iter().filter_map(|(word, is)| is.then_some(word)));
        assert_eq!(words.join(" "), judged, "{act:?}");
        assert_eq!(error.retry_after(), hint.map(Duration::from_secs), "{act:?}");
    }
}

#[tokio::test]
async fn the_text_has_the_causes_and_no_url_or_header() {
    let gone = error_of(&Server::new([Act::Header(410, "set-cookie", "SECRET".into())])).await;
    assert_eq!(format!("{gone} {gone:?}"), "HTTP 410 Gone HttpError(HTTP 410 Gone)");

    let error = error_of(&Server::refusing([])).await;
    assert_eq!(error.to_string(), "error sending request");
    assert!(format!("{error:#}").contains("refused"), "{error:#}");
    assert!(!format!("{error:#} {error:?}").contains("SECRET"), "{error:?}");
    assert!(rules::was_never_sent(error.outcome()));
}

#[tokio::test]
async fn a_malformed_url_and_a_loop_of_redirects_are_final() {
    let looping = Server::new(vec![Act::Header(307, "location", "/".into()); 20]);
    for url in ["merchant.example/paid".into(), looping.url()] {
        let error = in_time(HttpError::send(client().post(url))).await.unwrap_err();
        assert!(!error.is_retryable() && !error.is_down(), "{error:?}");
    }
}

#[tokio::test]
async fn a_redirect_is_final_for_a_post_and_followed_for_a_get() {
    let moved = || Server::new([Act::Header(301, "location", "/moved".into()), Act::Status(200)]);
    let error = error_of(&moved()).await;
    assert_eq!(error.to_string(), "redirected, and then HTTP 200 OK");
    assert!(!error.is_retryable() && !error.is_down());

    let server = moved();
    assert!(in_time(HttpError::send(client().get(server.url()))).await.is_ok());
    let server = Server::new([Act::Status(200)]);
    let url = server.url().replace("//", "//user:password@") + "a b/é?c=d e#fragment";
    assert!(in_time(HttpError::send(client().post(url))).await.is_ok());
}

#[tokio::test]
async fn an_outcome_finds_the_response_among_an_errors_causes() {
    let busy = error_of(&Server::new([Act::Header(429, "retry-after", "7".into())])).await;
    let outer = std::io::Error::other(busy);
    let outcome = Outcome::from_error(&outer);
    assert_eq!(outcome.to_string(), "429 Too Many Requests");
    assert_eq!(rules::retry_after(outcome), Some(Duration::from_secs(7)));
}

#[tokio::test]
async fn the_attribute_takes_its_methods() {
    #[retry(
        fixed(delay = "1s"),
        max = 9,
        when = HttpError::is_retryable,
        retry_after = HttpError::retry_after,
    )]
    async fn get(url: &str) -> Result<String, HttpError> {
        Ok(HttpError::send(client().get(url)).await?.text().await?)
    }

    let hint = Act::Header(429, "retry-after", "7".into());
    let (server, scope) = (Server::new([hint, Act::Status(500), Act::Status(200)]), Scope::new());
    assert_eq!(scope.run_async(get(&server.url())).await.unwrap(), "reply 3");
    assert_eq!(scope.waits(), [7, 1].map(Duration::from_secs));
}

#[tokio::test]
async fn the_attribute_makes_one_of_a_timeout_and_of_a_refusal() {
    #[retry(
        max = 0,
        timeout = "1ms",
        breaker(after = 1, probe = "1h", wait = "0s"),
        down_when = HttpError::is_down
    )]
    async fn hang() -> Result<(), HttpError> {
        std::future::pending().await
    }

    assert!(hang().await.unwrap_err().outcome().is_timeout());
    let refusal = hang().await.unwrap_err();
    assert!(refusal.to_string().contains("breaker"), "{refusal}");
    assert_eq!(refusal.outcome().to_string(), refusal.to_string());
}
