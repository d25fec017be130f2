//! One attempt through reqwest can be several requests: redirects, and those of later middleware.

use backoff_http::{BreakerOpen, RetryMiddleware};
use futures_util::future::{BoxFuture, join_all};
use futures_util::stream;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Next};

use crate::clients::{Client, VERSIONS, Version, is, plain_reqwest, told, wrap};
use crate::server::{Act, Server};
use crate::{QUICK, in_time, policy};

const FAILS_FAST: &str = r#"max = 0, breaker(after = 2, probe = "1h", wait = "0s")"#;

/// A client that we have built, and one that shows us nothing of its redirects.
fn both(version: Version, text: &str) -> [ClientWithMiddleware; 2] {
    let retry = || RetryMiddleware::new(policy(text));
    [retry().client(plain_reqwest(version)).unwrap(), wrap(plain_reqwest(version), retry())]
}

fn to(status: u16, target: &Server) -> Act {
    Act::Header(status, "location", target.url())
}

#[tokio::test]
async fn a_post_that_is_redirected_to_a_dead_or_busy_server_is_not_sent_again() {
    for client in VERSIONS.into_iter().flat_map(|version| both(version, QUICK)) {
        let (dead, busy) = (Server::refusing([]), Server::of_statuses(&[429]));
        for act in [to(303, &dead), to(307, &dead), to(303, &busy)] {
            let stream = reqwest::Body::wrap_stream(stream::iter([std::io::Result::Ok("order")]));
            for body in ["order".into(), stream] {
                let server = Server::new([act.clone()]);
                let _ = in_time(client.post(server.url()).body(body).send()).await;
                assert_eq!(server.count(), 1, "{act:?}");
            }
        }
    }
}

/// hyper asks nothing of a body that it knows to be empty, though it sends the request.
#[tokio::test]
async fn nor_is_one_whose_stream_is_empty() {
    let dead = Server::refusing([]);
    for client in both(Version::Http1, QUICK) {
        let post = |server: &Server| {
            let nothing = stream::empty::<std::io::Result<&str>>();
            client.post(server.url()).body(reqwest::Body::wrap_stream(nothing))
        };
        let server = Server::new([to(303, &dead)]);
        in_time(post(&server).header("content-length", 0).send()).await.unwrap_err();
        let refuses_first = Server::new([Act::Status(429), to(303, &dead)]);
        in_time(post(&refuses_first).send()).await.unwrap_err();
        assert_eq!((server.count(), refuses_first.count()), (1, 2));
    }
}

#[tokio::test]
async fn nor_is_one_that_is_redirected_to_its_own_url() {
    let [client, _] = both(Version::Http1, QUICK);
    let server = Server::new([Act::Header(303, "location", "/".into()), Act::Status(429)]);
    assert_eq!(
        in_time(client.post(server.url()).body("order").send()).await.unwrap().status(),
        429
    );
    assert_eq!(server.count(), 2);
}

#[tokio::test]
async fn the_builders_own_redirect_policy_stays() {
    let plain = plain_reqwest(Version::Http1).redirect(reqwest::redirect::Policy::none());
    let client = RetryMiddleware::new(policy(QUICK)).client(plain).unwrap();
    let target = Server::of_statuses(&[200]);
    let response = in_time(client.get(Server::new([to(302, &target)]).url()).send()).await.unwrap();
    assert_eq!((response.status().as_u16(), target.count()), (302, 0));
}

#[tokio::test]
async fn a_failure_after_a_redirect_is_the_other_hosts() {
    let [built, plain] = both(Version::Http1, FAILS_FAST);
    for (client, down) in [
        (&built, Server::refusing([])),
        (&built, Server::of_statuses(&[503])),
        (&plain, Server::of_statuses(&[503])),
    ] {
        let (client, healthy) = (Client::Reqwest(client.clone()), Server::new([to(302, &down)]));
        for _ in 0..5 {
            assert!(!is::<BreakerOpen>(&client.get(&healthy).await));
        }
        healthy.follow(Act::Status(200));
        assert_eq!(told(client.get(&healthy).await).await, "200 reply 6");
        assert!(is::<BreakerOpen>(&client.get(&down).await));
    }
}

#[tokio::test]
async fn a_host_that_hangs_after_a_redirect_does_not_open_the_first_hosts_breaker() {
    let [client, _] = both(Version::Http1, &format!(r#"{FAILS_FAST}, timeout = "300ms""#));
    let (client, healthy) =
        (Client::Reqwest(client), Server::new([to(302, &Server::new([Act::Hang]))]));
    for _ in 0..3 {
        assert!(is::<backoff_http::TimedOut>(&client.get(&healthy).await));
    }
}

#[tokio::test]
async fn a_success_after_a_redirect_is_the_other_hosts_too() {
    for client in both(Version::Http1, FAILS_FAST).map(Client::Reqwest) {
        let flaky = Server::of_statuses(&[503, 200, 503, 200]);
        let healthy = Server::new([to(302, &flaky)]);
        for _ in 0..3 {
            client.get(&healthy).await.unwrap();
        }
        assert_eq!(told(client.get(&flaky).await).await, "200 reply 4");
    }
}

#[tokio::test]
async fn redirected_requests_wait_out_the_other_hosts_outage() {
    let text = r#"fixed(delay = "1ms"), max = 3, breaker(after = 1, probe = "100ms", wait = "1m")"#;
    let ([client, _], down) = (both(Version::Http1, text), Server::refusing([Act::Status(200)]));
    let (client, healthy) = (Client::Reqwest(client), Server::new([to(302, &down)]));
    let recovery = async {
        crate::eventually(|| healthy.count() >= 10).await;
        tokio::time::sleep(crate::ms(100)).await;
        down.start();
    };
    let (replies, ()) = tokio::join!(join_all((0..10).map(|_| client.get(&healthy))), recovery);
    assert!(replies.iter().all(Result::is_ok));
    assert_eq!(down.count(), 10);
}

#[tokio::test]
async fn a_retry_starts_again_from_the_first_url_with_its_body() {
    for version in VERSIONS {
        let client = wrap(plain_reqwest(version), RetryMiddleware::new(policy(QUICK)));
        let target = Server::of_statuses(&[503, 200]);
        let server = Server::new([Act::Header(307, "location", target.url())]);
        let response = in_time(client.put(server.url()).body("text").send()).await.unwrap();
        assert_eq!((response.status().as_u16(), server.count()), (200, 2));
        let bodies: Vec<_> =
            target.arrivals().into_iter().map(|arrival| arrival.body.unwrap()).collect();
        assert_eq!(bodies, ["text"; 2]);
    }
}

#[tokio::test]
async fn a_loop_of_redirects_is_not_retried() {
    let plain = plain_reqwest(VERSIONS[0]).redirect(reqwest::redirect::Policy::limited(1));
    let client = wrap(plain, RetryMiddleware::new(policy(QUICK)));
    let server = Server::new([Act::Header(302, "location", "/again".into())]);
    assert!(in_time(client.get(server.url()).send()).await.unwrap_err().is_redirect());
    assert_eq!(server.count(), 2);
}

#[tokio::test]
async fn a_connection_that_later_middleware_fails_to_make_proves_nothing() {
    #[derive(Clone)]
    struct Auditor(String);

    fn audit<'a>(
        request: reqwest::Request,
        extensions: &'a mut http::Extensions,
        next: Next<'a>,
    ) -> BoxFuture<'a, reqwest_middleware::Result<reqwest::Response>> {
        Box::pin(async move {
            let Auditor(url) = extensions.get().cloned().unwrap();
            let response = next.run(request, extensions).await?;
            plain_reqwest(VERSIONS[0]).build()?.get(url).send().await?;
            Ok(response)
        })
    }

    let client = RetryMiddleware::new(policy(QUICK)).client(plain_reqwest(VERSIONS[0])).unwrap();
    let client = ClientBuilder::from_client(client).with(audit).build();
    let (server, auditor) = (Server::of_statuses(&[200]), Server::refusing([]));
    let request = client.post(server.url()).with_extension(Auditor(auditor.url()));
    assert!(in_time(request.send()).await.unwrap_err().is_connect());
    assert_eq!(server.count(), 1);
}

#[tokio::test]
async fn a_response_that_later_middleware_makes_is_no_redirect() {
    fn unavailable<'a>(
        _: reqwest::Request,
        _: &'a mut http::Extensions,
        _: Next<'a>,
    ) -> BoxFuture<'a, reqwest_middleware::Result<reqwest::Response>> {
        Box::pin(async { Ok(http::Response::builder().status(503).body("").unwrap().into()) })
    }
    let [client, _] = both(Version::Http1, FAILS_FAST);
    let client = Client::Reqwest(ClientBuilder::from_client(client).with(unavailable).build());
    let server = Server::refusing([]);
    let _ = (client.get(&server).await, client.get(&server).await);
    assert!(is::<BreakerOpen>(&client.get(&server).await));
}

#[tokio::test]
async fn a_retry_after_a_redirect_keeps_to_its_own_hosts_throttle() {
    let [client, _] =
        both(Version::Http1, r#"fixed(delay = "0s"), max = 1, throttle(rate = "1/m")"#);
    let server = Server::new([to(302, &Server::of_statuses(&[502, 200]))]);
    let scope = backoff_core::testing::Scope::new();
    assert_eq!(scope.run_async(client.get(server.url()).send()).await.unwrap().status(), 200);
    let waited: std::time::Duration = scope.waits().iter().sum();
    assert!((55..=60).contains(&waited.as_secs()), "{waited:?}");
}
