//! Which requests are sent again, through each client. The server does the counting.

use std::future::pending;
use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_http::{Outcome, Repeat, RetryLayer, RetryMiddleware, TimedOut, rules};
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::time::Instant;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::clients::{Client, STACKS, Stack, Version, client, is, plain_reqwest, told, wrap};
use crate::server::{Act, Server};
use crate::{QUICK, eventually, in_time, ms, policy};

#[tokio::test]
async fn only_some_statuses_are_retried_and_the_last_response_comes_back() {
    for stack in STACKS {
        let client = Client::new(stack, policy(QUICK));
        for status in
            [200, 302, 400, 401, 404, 408, 409, 425, 429, 500, 501, 502, 503, 504, 505, 529]
        {
            let server = Server::of_statuses(&[status]);
            let count = if [408, 429, 502, 503, 504, 529].contains(&status) { 3 } else { 1 };
            assert_eq!(told(client.get(&server).await).await, format!("{status} reply {count}"));
            assert_eq!(server.count(), count, "{stack:?}");
        }
    }
}

#[tokio::test]
async fn a_request_is_repeated_only_if_that_is_safe() {
    for stack in STACKS {
        let client = Client::new(stack, policy(QUICK));
        let of = |method: &str| Request::builder().method(method);
        let safe =
            ["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"].map(of).into_iter().chain([
                of("POST").header("Idempotency-Key", "7"),
                of("PATCH").extension(Repeat::Safe),
            ]);
        let not_safe = ["POST", "PATCH", "PURGE"].map(of).into_iter().chain([
            of("POST").header("Idempotency-Key", ""),
            of("GET").extension(Repeat::Unsafe),
            of("POST").header("Idempotency-Key", "7").extension(Repeat::Unsafe),
        ]);
        for (request, count) in safe.map(|head| (head, 2)).chain(not_safe.map(|head| (head, 1))) {
            let (server, case) =
                (Server::of_statuses(&[503, 200]), format!("{stack:?} {request:?}"));
            client.send(request.uri(server.url()), "").await.unwrap();
            assert_eq!(server.count(), count, "{case}");
        }
    }
}

#[tokio::test]
async fn a_post_that_may_have_been_served_arrives_only_once() {
    let acts =
        [408, 409, 502, 503, 504].map(Act::Status).into_iter().chain([Act::Reset, Act::Hang]);
    for (act, stack) in acts.flat_map(|act| STACKS.map(|stack| (act.clone(), stack))) {
        let timeout = if matches!(act, Act::Hang) { "300ms" } else { "1m" };
        let client = Client::new(stack, policy(&format!(r#"{QUICK}, timeout = "{timeout}""#)));
        let server = Server::new([act.clone(), Act::Status(200)]);
        assert!(!told(client.post(&server).await).await.starts_with("200"), "{stack:?} {act:?}");
        assert!(server.count() <= 1, "{stack:?} {act:?}");
    }
}

#[tokio::test]
async fn a_post_that_the_server_turned_away_is_sent_again_unless_it_is_marked() {
    let header = |status, name, value: &str| Act::Header(status, name, value.into());
    for (act, is_refusal) in [
        (Act::Status(429), true),
        (Act::Status(529), true),
        (header(500, "x-should-retry", "true"), true),
        (header(403, "x-ratelimit-remaining", "0"), true),
        (header(403, "retry-after", "0"), true),
        (header(403, "x-ratelimit-remaining", "4999"), false),
        (header(429, "x-should-retry", "false"), false),
        (header(201, "x-should-retry", "true"), false),
    ] {
        let plain = wrap(plain_reqwest(Version::Http1), RetryMiddleware::new(policy(QUICK)));
        let clients = STACKS.map(|stack| Client::new(stack, policy(QUICK)));
        for client in clients.into_iter().chain([Client::Reqwest(plain)]) {
            let server = Server::new([act.clone(), Act::Status(200)]);
            client.post(&server).await.unwrap();
            assert_eq!(server.count(), 1 + usize::from(is_refusal), "{act:?}");

            let server = Server::new([act.clone(), Act::Status(200)]);
            client.send(Request::post(server.url()).extension(Repeat::Unsafe), "").await.unwrap();
            assert_eq!(server.count(), 1, "{act:?}");
        }
    }
}

#[tokio::test]
async fn a_409_is_retried_only_while_our_own_keyed_attempt_may_be_running() {
    let [conflict, done] = [409, 200].map(Act::Status);
    for stack in STACKS {
        let client =
            Client::new(stack, policy(r#"fixed(delay = "1ms"), max = 5, timeout = "500ms""#));
        for (first, key, reply) in [
            (Act::Hang, "7", "200 reply 4"),
            (Act::Reset, "7", "200 reply 4"),
            (conflict.clone(), "7", "409 reply 1"),
            (Act::Status(429), "7", "409 reply 2"),
            (Act::Reset, "", "409 reply 2"),
        ] {
            let server = Server::new([first, conflict.clone(), conflict.clone(), done.clone()]);
            let request = Request::put(server.url()).header("idempotency-key", key);
            assert_eq!(told(client.send(request, "charge").await).await, reply, "{stack:?}");
        }
    }
}

#[tokio::test]
async fn hooks_are_told_of_each_retry_each_give_up_and_a_refusal() {
    for stack in STACKS {
        let (tell, lines) = std::sync::mpsc::channel();
        let tell_too = tell.clone();
        let client = client!(
            stack,
            policy(
                r#"fixed(delay = "1ms"), max = 1, breaker(after = 2, probe = "1h", wait = "0s")"#
            ),
            on_retry(move |outcome, event| tell
                .send(format!("{outcome}, {:?}", event.wait()))
                .unwrap())
            .on_give_up(move |outcome, event| {
                tell_too.send(format!("{outcome}, {}", event.reason())).unwrap();
            })
        );
        let server = Server::of_statuses(&[200, 503]);
        for _ in 0..4 {
            let _ = client.get(&server).await;
        }
        assert_eq!(
            lines.try_iter().collect::<Vec<_>>(),
            [
                "503 Service Unavailable, 1ms",
                "503 Service Unavailable, retries_exhausted",
                "503 Service Unavailable, breaker_open",
                "the destination is down, so its breaker refused the call, breaker_open",
            ],
        );
    }
}

#[tokio::test]
async fn a_post_is_retried_after_a_refused_connection() {
    for stack in STACKS {
        let server = Server::refusing([Act::Status(200)]);
        let starting = server.clone();
        let when = move |outcome: Outcome<'_>| {
            starting.start();
            rules::is_retryable(outcome)
        };
        let client = client!(stack, policy(QUICK), when(when));
        assert_eq!(told(client.post(&server).await).await, "200 reply 1", "{stack:?}");
        assert_eq!(server.arrivals()[0].body.as_deref(), Some(&b"order"[..]));
    }
}

#[tokio::test]
async fn a_post_is_retried_after_its_stream_was_declined() {
    for stack in [Stack::Reqwest(Version::Http2), Stack::Hyper(Version::Http2)] {
        let server = Server::new([Act::Decline, Act::Status(200)]);
        assert_eq!(
            told(Client::new(stack, policy(QUICK)).post(&server).await).await,
            "200 reply 2"
        );
    }
}

#[tokio::test]
async fn reqwest_itself_sends_a_declined_stream_twice_more_unless_we_build_the_client() {
    let client = wrap(plain_reqwest(Version::Http2), RetryMiddleware::new(policy("max = 0")));
    let server = Server::new([Act::Decline]);
    assert!(in_time(client.get(server.url()).send()).await.is_err());
    assert_eq!(server.count(), 3);

    let client = Client::new(Stack::Reqwest(Version::Http2), policy("max = 0"));
    assert!(client.get(&server).await.is_err());
    assert_eq!(server.count(), 4);
}

#[tokio::test]
async fn a_reset_before_the_response_is_retried_and_one_in_the_middle_is_the_readers() {
    for stack in STACKS {
        let client = Client::new(stack, policy(QUICK));
        let server = Server::new([Act::Reset, Act::ResetMidway, Act::Status(200)]);
        let response = client.get(&server).await.unwrap();
        server.client_has_the_head();
        let error = in_time(response.into_body().collect()).await.unwrap_err();
        assert_eq!(server.count(), 2, "{stack:?}");
        assert!(rules::is_retryable(backoff_http::Outcome::from_error(&error)), "{error:?}");

        let server = Server::new([Act::Reset]);
        assert_eq!(told(client.get(&server).await).await, "the connection failed", "{stack:?}");
    }
}

#[tokio::test]
async fn the_policys_timeout_ends_an_attempt_that_hangs() {
    for stack in STACKS {
        let client =
            Client::new(stack, policy(r#"fixed(delay = "1ms"), max = 1, timeout = "200ms""#));
        let server = Server::new([Act::Hang]);
        assert!(is::<TimedOut>(&client.get(&server).await), "{stack:?}");
        eventually(|| server.count() == 2 && server.is_idle()).await;
    }
}

#[tokio::test]
async fn an_error_comes_back_unchanged() {
    let client = wrap(plain_reqwest(Version::Http1), RetryMiddleware::new(policy(QUICK)));
    let (hanging, refusing) = (Server::new([Act::Hang]), Server::refusing([]));
    let error = in_time(client.get(hanging.url()).timeout(ms(100)).send()).await.unwrap_err();
    assert!(error.is_timeout(), "{error:?}");
    eventually(|| hanging.count() == 3).await;
    assert!(client.get(refusing.url()).send().await.unwrap_err().is_connect());

    let reply = Client::new(Stack::Hyper(Version::Http1), policy(QUICK)).get(&refusing).await;
    assert!(is::<hyper_util::client::legacy::Error>(&reply));
}

#[tokio::test]
async fn every_attempt_is_the_same_request() {
    for stack in STACKS {
        let server = Server::of_statuses(&[503]);
        let head = Request::put(format!("{}a%20b?c=d", server.url())).header("x-one", "1");
        let head = head.header("authorization", "Bearer x").header("x-one", &b"caf\xe9"[..]);
        Client::new(stack, policy(QUICK)).send(head, "body").await.unwrap();
        let [first, later @ ..] = &server.arrivals()[..] else { panic!("nothing arrived") };
        assert_eq!(
            (&*first.line, first.headers.get_all("x-one").iter().count()),
            ("PUT /a%20b?c=d", 2)
        );
        assert_eq!((&first.headers["content-length"], later.len()), (&4.into(), 2));
        for again in later {
            assert_eq!(
                (&again.line, &again.headers, &again.body),
                (&first.line, &first.headers, &first.body)
            );
        }
    }
}

#[tokio::test]
async fn hints_lengthen_the_wait_or_stop_the_call() {
    let date = |seconds| {
        httpdate::fmt_http_date(std::time::SystemTime::now() + Duration::from_secs(seconds))
    };
    for stack in STACKS {
        for (name, value, waits) in [
            ("retry-after", "7".into(), &[ms(7000)][..]),
            ("retry-after-ms", "1500".into(), &[ms(1500)]),
            ("retry-after", "soon".into(), &[ms(1)]),
            ("retry-after", "9".repeat(5000), &[ms(1)]),
            ("retry-after", "0m2s".into(), &[ms(2000)]),
            ("x-ratelimit-reset", "7".into(), &[ms(7000)]),
            ("x-ratelimit-reset", "86400".into(), &[ms(1)]),
            ("retry-after", date(86_400), &[]),
            ("x-should-retry", "false".into(), &[]),
            ("x-should-retry", "true".into(), &[ms(1)]),
        ] {
            let (scope, client) = (Scope::new(), Client::new(stack, policy(QUICK)));
            let server = Server::new([Act::Header(429, name, value), Act::Status(200)]);
            scope.run_async(client.get(&server)).await.unwrap();
            assert_eq!((&scope.waits()[..], server.count()), (waits, waits.len() + 1), "{name}");
        }
    }
}

#[tokio::test]
async fn a_response_is_dropped_before_the_wait_and_the_last_is_left_unread() {
    for stack in STACKS {
        let server = Server::new([Act::Endless(503)]);
        let client = Client::new(stack, policy(r#"fixed(delay = "1h")"#));
        tokio::select! {
            _ = client.get(&server) => panic!("it did not wait"),
            () = eventually(|| server.count() == 1 && server.arrivals()[0].body.is_some() && server.is_idle()) => {}
        }
        let mut last = Client::new(stack, policy(QUICK)).get(&server).await.unwrap().into_body();
        assert_eq!(last.frame().await.unwrap().unwrap().into_data().unwrap(), "start");
    }
}

#[tokio::test]
async fn a_deadline_stops_it() {
    for stack in STACKS {
        let client =
            Client::new(stack, policy(r#"fixed(delay = "1h"), max = 99, deadline = "150m""#));
        let reply = Scope::new().run_async(client.get(&Server::of_statuses(&[503]))).await;
        assert_eq!(told(reply).await, "503 reply 3");
    }
}

#[tokio::test]
async fn each_rule_can_be_replaced() {
    for stack in STACKS {
        let client = client!(
            stack,
            policy(QUICK),
            when(|outcome| outcome.status().is_some_and(|status| status == 202))
                .repeatable(|_, path, _| path == "/search")
                .retry_after(|outcome| Some(ms(outcome.headers()?.get("x-wait")?.len() as u64)))
        );
        let count = async |path: &str, act| {
            let (server, scope) = (Server::new([act, Act::Status(200)]), Scope::new());
            let request = Request::post(format!("{}{path}", server.url()));
            scope.run_async(client.send(request, "")).await.unwrap();
            (server.count(), scope.waits())
        };
        assert_eq!(
            count("search", Act::Header(202, "x-wait", "five.".into())).await,
            (2, vec![ms(5)])
        );
        assert_eq!(count("search", Act::Status(503)).await, (1, vec![]));
        assert_eq!(count("order", Act::Status(202)).await, (1, vec![]));
    }
}

#[tokio::test]
async fn a_server_can_forbid_what_the_users_own_rule_would_retry() {
    for stack in STACKS {
        let forbidding = Act::Header(500, "x-should-retry", "false".into());
        let server = Server::new([Act::Status(500), forbidding]);
        client!(stack, policy(QUICK), when(|_| true)).get(&server).await.unwrap();
        assert_eq!(server.count(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn towers_own_timeout_is_retried() {
    let (start, hangs) = (Instant::now(), |_| pending::<Result<Response<()>, BoxError>>());
    let layers = ServiceBuilder::new().layer(RetryLayer::new(policy(QUICK))).timeout(ms(1000));
    let error = layers.service_fn(hangs).oneshot(Request::new(String::new())).await.unwrap_err();
    assert!(Outcome::from_error(&*error).is_timeout());
    assert_eq!(start.elapsed().as_secs(), 3);
}
