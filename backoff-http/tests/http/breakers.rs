//! Each host and port has its own breaker and budget.

use std::future::ready;

use backoff_core::Caller;
use backoff_http::{BreakerOpen, RequestBody, RetryLayer, TimedOut};
use futures_util::future::join_all;
use http::{Request, Response};
use tower::{Layer, ServiceExt, service_fn};

use crate::clients::{Client, STACKS, client, is, told};
use crate::server::{Act, Server};
use crate::{eventually, ms, policy};

const FAILS_FAST: &str = r#"max = 0, breaker(after = 2, probe = "1h", wait = "0s")"#;

#[tokio::test]
async fn what_opens_a_breaker_does_not_depend_on_the_method() {
    let down = [502, 503, 504].map(Act::Status).into_iter().chain([Act::Reset]);
    let up = [200, 404, 408, 429, 500].map(Act::Status);
    for (act, opens) in down.map(|act| (act, true)).chain(up.map(|act| (act, false))) {
        for stack in STACKS {
            let client = Client::new(stack, policy(FAILS_FAST));
            let (server, healthy) = (Server::new([act.clone()]), Server::of_statuses(&[200]));
            let _ =
                (client.post(&server).await, client.get(&healthy).await, client.get(&server).await);
            assert_eq!(is::<BreakerOpen>(&client.get(&server).await), opens, "{stack:?} {act:?}");
            assert_eq!(told(client.get(&healthy).await).await, "200 reply 2");
        }
    }
}

#[tokio::test]
async fn an_answer_ends_a_run_of_failures_and_down_when_can_be_replaced() {
    for stack in STACKS {
        let (client, server) =
            (Client::new(stack, policy(FAILS_FAST)), Server::of_statuses(&[503, 404, 503, 200]));
        for _ in 0..4 {
            client.get(&server).await.unwrap();
        }
        let client =
            client!(stack, policy(FAILS_FAST), down_when(|outcome| outcome.error().is_none()));
        let _ = (client.get(&server).await, client.get(&server).await);
        assert!(is::<BreakerOpen>(&client.get(&server).await), "{stack:?}");
    }
}

#[tokio::test]
async fn a_timeout_opens_it_unless_the_caller_was_in_a_hurry() {
    for stack in STACKS {
        let client = Client::new(stack, policy(&format!(r#"{FAILS_FAST}, timeout = "80ms""#)));
        let server = Server::new([Act::Hang]);
        for _ in 0..3 {
            let hurried = Caller::new().deadline(ms(5)).run_async(client.post(&server));
            assert!(is::<TimedOut>(&hurried.await));
        }
        let _ = (client.post(&server).await, client.post(&server).await);
        assert!(is::<BreakerOpen>(&client.get(&server).await), "{stack:?}");
    }
}

#[tokio::test]
async fn posts_wait_out_an_outage_and_each_arrives_once() {
    for stack in STACKS {
        let text =
            r#"fixed(delay = "1ms"), max = 99, breaker(after = 1, probe = "50ms", wait = "1m")"#;
        let (client, server) =
            (Client::new(stack, policy(text)), Server::refusing([Act::Status(200)]));
        let recovery = async {
            tokio::time::sleep(ms(150)).await;
            server.start();
        };
        let (replies, ()) = tokio::join!(join_all((0..30).map(|_| client.post(&server))), recovery);
        assert!(replies.iter().all(Result::is_ok), "{stack:?}");
        assert_eq!(server.count(), 30);
    }
}

#[tokio::test]
async fn an_open_breaker_sends_only_probes() {
    for stack in STACKS {
        let text =
            r#"fixed(delay = "1ms"), max = 99, breaker(after = 1, probe = "200ms", wait = "1m")"#;
        let (client, server) = (Client::new(stack, policy(text)), Server::of_statuses(&[503]));
        client.post(&server).await.unwrap();
        let recovery = async {
            eventually(|| server.count() == 2).await;
            server.follow(Act::Status(200));
        };
        let (replies, ()) = tokio::join!(join_all((0..30).map(|_| client.get(&server))), recovery);
        assert!(replies.into_iter().all(|reply| reply.unwrap().status() == 200));
        assert_eq!(server.count(), 32, "{stack:?}");
    }
}

#[tokio::test]
async fn each_host_has_a_budget_that_its_successes_refill() {
    for stack in STACKS {
        let text =
            r#"fixed(delay = "1ms"), max = 9, budget(ratio = "50%", per_second = 0, burst = 2)"#;
        let client = Client::new(stack, policy(text));
        let [one, other] = [(); 2].map(|()| Server::of_statuses(&[503]));
        assert_eq!(told(client.get(&one).await).await, "503 reply 3");
        assert_eq!(told(client.get(&other).await).await, "503 reply 3");
        one.follow(Act::Status(200));
        for _ in 0..4 {
            client.get(&one).await.unwrap();
        }
        one.follow(Act::Status(503));
        assert_eq!(told(client.get(&one).await).await, "503 reply 10", "{stack:?}");
    }
}

#[tokio::test]
async fn a_key_is_the_host_and_port_however_they_are_written() {
    let down =
        service_fn(|_: Request<RequestBody>| ready(Response::builder().status(503).body(())));
    let shares = async |layer: RetryLayer, first: &str, second: http::request::Builder| {
        let client = layer.layer(down);
        let send = |head: http::request::Builder| {
            client.clone().oneshot(head.body(String::new()).unwrap())
        };
        let _ = (send(Request::get(first)).await, send(Request::get(first)).await);
        send(second).await.is_err_and(|error| error.is::<BreakerOpen>())
    };
    let (layer, long) = (|| RetryLayer::new(policy(FAILS_FAST)), "a".repeat(200));
    for (first, second, expected) in [
        ("http://a.test/x", "http://user:secret@A.TEST:80/y", true),
        ("https://a.test/", "https://a.test:443/", true),
        ("https://a.test/", "http://a.test/", false),
        ("http://[::1]:8/", "http://[::1]:9/", false),
        (&format!("http://{long}.x/"), &format!("http://{long}.y/"), false),
        ("/x", "/y", true),
    ] {
        assert_eq!(shares(layer(), first, Request::get(second)).await, expected, "{second}");
    }
    assert!(shares(layer(), "http://a.test/", Request::get("/").header("host", "a.test")).await);
    assert!(shares(layer().key("pool"), "http://a.test/", Request::get("http://b.test/")).await);

    let (layer, request) = (layer(), || Request::new(String::new()));
    let [one, other] = [layer.layer(down), layer.layer(down)];
    let _ = (one.clone().oneshot(request()).await, one.clone().oneshot(request()).await);
    assert!(one.oneshot(request()).await.is_err() && other.oneshot(request()).await.is_ok());
}

#[tokio::test]
async fn an_error_of_our_own_side_does_not_hide_an_outage() {
    let service = service_fn(|request: Request<RequestBody>| {
        let status = if request.uri().path() == "/bad" { 0 } else { 503 };
        ready(Response::builder().status(status).body(()))
    });
    let client = RetryLayer::new(policy(FAILS_FAST)).layer(service);
    let send = |path| client.clone().oneshot(Request::get(path).body(String::new()).unwrap());
    let _ = (send("/").await, send("/bad").await.unwrap_err(), send("/").await);
    assert!(send("/").await.unwrap_err().is::<BreakerOpen>());
}

#[tokio::test]
async fn key_by_gives_each_tenant_of_one_host_its_own_breaker() {
    for stack in STACKS {
        let client = client!(
            stack,
            policy(FAILS_FAST),
            key_by(|uri, headers| format!("{:?} {}", headers["tenant"], uri.path()))
        );
        let server = Server::of_statuses(&[503]);
        let is_refused = async |tenant: &str, path: &str| {
            let request = Request::get(server.url() + path).header("tenant", tenant);
            is::<BreakerOpen>(&client.send(request, "").await)
        };
        for (tenant, path, expected) in [
            ("a", "x", false),
            ("a", "x", false),
            ("a", "x", true),
            ("b", "x", false),
            ("a", "y", false),
        ] {
            assert_eq!(is_refused(tenant, path).await, expected, "{stack:?}");
        }
    }
}
