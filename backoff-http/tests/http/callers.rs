//! What a client tells a server of its caller, and what an axum server makes of it.

use std::time::Duration;

use axum::Router;
use axum::routing::get;
use backoff_core::testing::Scope;
use backoff_core::{Backoff, Caller, retry_async};
use backoff_http::CallerLayer;
use http::Request;
use tokio::net::TcpListener;
use tower::{Layer, ServiceExt, service_fn};

use crate::clients::{Client, STACKS, client, told};
use crate::server::Server;
use crate::{QUICK, policy};

const ENVOY: &str = "x-envoy-expected-rq-timeout-ms";
const INNER: &str = "backoff-inner-retries";
const HOUR: Duration = Duration::from_secs(3600);

async fn serve(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes.layer(CallerLayer::new())).into_future());
    url
}

fn minutes(time: Duration) -> u64 {
    (time.as_secs_f64() / 60.0).round() as u64
}

fn may_retry() -> bool {
    Backoff::new(policy(QUICK)).next_wait().is_ok()
}

#[tokio::test]
async fn nothing_is_sent_unless_it_is_asked_for() {
    for stack in STACKS {
        let server = Server::of_statuses(&[503]);
        let text = format!(r#"{QUICK}, timeout = "1m", inner_retries = false"#);
        let client = Client::new(stack, policy(&text));
        Caller::new().deadline(HOUR).run_async(client.get(&server)).await.unwrap();
        assert_eq!([server.header(ENVOY), server.header(INNER)].concat(), vec![None; 6]);
    }
}

#[tokio::test]
async fn each_attempt_says_how_long_is_left() {
    for stack in STACKS {
        let sent = async |text: &str, head: http::request::Builder| -> Vec<_> {
            let (server, client) =
                (Server::of_statuses(&[503]), client!(stack, policy(text), tell_server()));
            let call =
                Caller::new().deadline(HOUR).run_async(client.send(head.uri(server.url()), ""));
            Scope::new().run_async(call).await.unwrap();
            let read =
                |millis: Option<String>| minutes(crate::ms(millis.unwrap().parse().unwrap()));
            server.header(ENVOY).into_iter().map(read).collect()
        };
        let (slow, plain) = (r#"fixed(delay = "25m")"#, Request::builder);
        assert_eq!(sent(slow, plain()).await, [60, 35, 10]);
        assert_eq!(sent(&format!(r#"{slow}, timeout = "20m""#), plain()).await, [20, 20, 10]);
        assert_eq!(sent(slow, plain().header(ENVOY, "1800000")).await, [30, 30, 10]);
    }
}

#[tokio::test]
async fn a_retry_says_so_and_so_does_a_request_inside_one() {
    let forbidding = format!("{QUICK}, inner_retries = false");
    let expected = [None, Some("false".into()), Some("false".into())];
    for stack in STACKS {
        let server = Server::of_statuses(&[503]);
        client!(stack, policy(&forbidding), tell_server()).get(&server).await.unwrap();
        assert_eq!(server.header(INNER), expected);

        let (server, client) =
            (Server::of_statuses(&[200]), client!(stack, policy(QUICK), tell_server()));
        let _ =
            retry_async(policy(&forbidding), || async { Err::<(), _>(client.get(&server).await) })
                .await;
        assert_eq!(server.header(INNER), expected);
    }
}

#[tokio::test]
async fn a_header_only_shortens_and_one_that_cannot_be_read_is_ignored() {
    let handler =
        async || format!("{:?} {}", Caller::current().time_left().map(minutes), may_retry());
    let url = serve(Router::new().route("/", get(handler))).await;
    let (client, huge) = (Client::new(STACKS[0], policy("max = 0")), "9".repeat(9000));
    for (headers, seen) in [
        (&[][..], "None true"),
        (&[("grpc-timeout", "2H")], "Some(120) true"),
        (&[(ENVOY, "600000")], "Some(10) true"),
        (&[(ENVOY, "600000"), ("grpc-timeout", "9H"), ("grpc-timeout", "5M")], "Some(5) true"),
        (&[("grpc-timeout", "0n")], "Some(0) false"),
        (&[(ENVOY, "0"), (ENVOY, "-1"), (ENVOY, "soon"), ("grpc-timeout", &huge)], "None true"),
        (&[(ENVOY, &huge), (ENVOY, "60000")], "Some(1) true"),
        (&[(INNER, "false")], "None false"),
        (&[(INNER, "true"), (INNER, "no")], "None true"),
    ] {
        let head = headers
            .iter()
            .fold(Request::get(&url), |head, &(name, value)| head.header(name, value));
        assert_eq!(
            told(client.send(head, "").await).await,
            format!("200 {seen}"),
            "{headers:.20?}"
        );
    }
    assert!(client.send(Request::get(&url).header(ENVOY, huge), "").await.is_ok());

    let service =
        CallerLayer::new().layer(service_fn(async |_| Ok::<_, ()>(Caller::current().time_left())));
    let request = Request::builder().header("grpc-timeout", "9H").body(()).unwrap();
    let left = Caller::new().deadline(HOUR).run_async(service.oneshot(request)).await;
    assert_eq!(left.unwrap().map(minutes), Some(60));
}

#[tokio::test]
async fn a_task_that_outlives_the_request_may_retry_again() {
    let service = service_fn(async |_| Ok::<_, ()>((Caller::current(), may_retry())));
    let request = Request::builder().header(INNER, "false").body(()).unwrap();
    let (caller, could) = CallerLayer::new().layer(service).oneshot(request).await.unwrap();
    assert!(!could && caller.run(may_retry) && may_retry());
}

#[tokio::test]
async fn three_services_in_a_row_send_ten_requests_and_not_sixty_four() {
    for (more, expected) in [("", 64), (", inner_retries = false", 10)] {
        let dead = Server::of_statuses(&[503]);
        let mut url = dead.url();
        for stack in &STACKS[1..] {
            let text = format!(r#"fixed(delay = "1ms"), max = 3{more}"#);
            let (client, next) = (client!(*stack, policy(&text), tell_server()), url);
            let handler =
                move || async move { client.send(Request::get(next), "").await.unwrap().status() };
            url = serve(Router::new().route("/", get(handler))).await;
        }
        Client::new(STACKS[0], policy("max = 0")).send(Request::get(url), "").await.unwrap();
        assert_eq!(dead.count(), expected);
    }
}
