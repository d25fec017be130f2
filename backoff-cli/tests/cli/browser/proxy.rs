//! The page behind a proxy that serves it under a path, and rewrites `Host`, as nginx does by default.

use axum::Router;
use axum::extract::Request;
use axum::routing::any;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;

use super::{WIDE, in_browser};
use crate::looking::with_trouble;
use crate::server::Server;
use crate::shell::Shell;

/// Returns the URL at which it serves the page.
async fn proxy(host: String) -> String {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let pass_on = any(async move |mut request: Request| {
        *request.uri_mut() = format!("http://{host}{}", request.uri()).parse().unwrap();
        request.headers_mut().remove("host");
        client.request(request).await.unwrap()
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/ops/queues/", listener.local_addr().unwrap());
    let router = Router::new().nest_service("/ops/queues/", pass_on);
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

#[test]
#[ignore = "needs a browser: tests/with-servers chromium"]
fn a_colleague_follows_a_link_through_a_proxy_gives_the_token_and_makes_a_change() {
    in_browser(WIDE, async |tab| {
        let shell = with_trouble(Shell::new());
        let server = Server::start(&shell, &["--allow-changes"]);
        let root = proxy(server.host.clone()).await;
        let link = format!("{root}job?queue=mail&id=a-503");
        tab.go_to(&link).await;
        tab.enter("token", "a guess", "That is not this server's token.").await;
        let printed = format!("http://{}/?token={}", server.host, server.token);
        tab.enter("token", &printed, "status 503").await;
        assert_eq!(tab.evaluate("location.href").await, link);

        tab.follow("Purge", "Purge 1 dead letter?").await;
        tab.follow("Purge 1", "1 dead letter purged.").await;
        tab.follow("backoff", "Oldest due").await;
        assert_eq!(tab.evaluate("location.href").await, root);
        tab.until(
            "performance.getEntriesByType('resource').some(it => it.initiatorType == 'fetch')",
        )
        .await;
        let failed = "performance.getEntriesByType('resource').filter(it => it.responseStatus != 200).length";
        assert_eq!(tab.evaluate(failed).await, 0);
        assert_eq!(shell.stats(), [3, 0, 2]);
    });
}
