//! One attempt through reqwest can be several requests: redirects, and those of later middleware.

use backoff_http::RetryMiddleware;
use futures_util::future::BoxFuture;
use reqwest_middleware::{ClientBuilder, Next};

use crate::clients::{VERSIONS, plain_reqwest, wrap};
use crate::server::{Act, Server};
use crate::{QUICK, in_time, policy};

#[tokio::test]
async fn a_post_that_is_redirected_to_a_dead_server_is_not_sent_again() {
    for (version, status) in
        VERSIONS.into_iter().flat_map(|version| [(version, 303), (version, 307)])
    {
        let client = wrap(plain_reqwest(version), RetryMiddleware::new(policy(QUICK)));
        let dead = Server::refusing([]);
        let server = Server::new([Act::Header(status, "location", dead.url())]);
        let error = in_time(client.post(server.url()).body("order").send()).await.unwrap_err();
        // The error is just what it would be if the first server were down.
        assert!(error.is_connect() && error.url().unwrap().as_str() == server.url());
        assert_eq!(server.count(), 1);
    }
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

    let plain = plain_reqwest(VERSIONS[0]).redirect(reqwest::redirect::Policy::none());
    let retry = RetryMiddleware::new(policy(QUICK)).client_follows_no_redirects();
    let client = ClientBuilder::new(plain.build().unwrap()).with(retry).with(audit).build();
    let (server, auditor) = (Server::of_statuses(&[200]), Server::refusing([]));
    let request = client.post(server.url()).with_extension(Auditor(auditor.url()));
    assert!(in_time(request.send()).await.unwrap_err().is_connect());
    assert_eq!(server.count(), 1);
}
